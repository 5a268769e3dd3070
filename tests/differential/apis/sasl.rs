//! SaslHandshake and SaslAuthenticate. Both brokers have a listener `SASL` beside the usual one,
//! with PLAIN and SCRAM-SHA-256, the PLAIN users `ann` and `bob` whose passwords are their names,
//! and sessions of an hour.

use bobbin::security::sasl::scram::Hash;
use bobbin::security::sasl::{ClientLogin, Credentials};
use kafka_protocol::messages::{
    MetadataRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};

use super::user_scram_credentials::{alter, upsertion};
use crate::rig::{Aliases, Normalise, Session, compare, compare_on, eventually, text, versions};

const SCRAM: &str = "SCRAM-SHA-256";

impl Normalise for SaslHandshakeResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.mechanisms.sort();
    }
}

impl Normalise for SaslAuthenticateResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.error_message = None;
        // Nonces and signatures follow.
        self.auth_bytes.truncate(2);
    }
}

fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

fn token(bytes: impl Into<Vec<u8>>) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(bytes.into().into())
}

fn note_if_served(s: &mut Session, label: &str) {
    let reply = s.exchange(4, &MetadataRequest::default().with_topics(Some(vec![])));
    s.note(label, reply.is_some());
}

fn log_in(s: &mut Session) {
    s.reconnect();
    s.call(1, &handshake("PLAIN"));
    assert_eq!(s.call(2, &token("\0ann\0ann")).error_code, 0);
}

#[test]
fn a_listener_without_sasl_has_no_login() {
    compare("sasl-plaintext", |s| {
        for v in versions::<SaslHandshakeRequest>() {
            s.step("a handshake", v, &handshake("PLAIN"));
        }
        for v in versions::<SaslAuthenticateRequest>() {
            s.step("a token", v, &token("\0ann\0ann"));
        }
    });
}

#[test]
fn nothing_is_served_without_a_login() {
    compare_on("SASL_", "sasl-first", |s| {
        note_if_served(s, "at once");
        s.step("a token without a handshake", 1, &token("\0ann\0ann"));
        s.step("versions", 3, &super::api_versions::request());
        note_if_served(s, "after the versions");
        for v in versions::<SaslHandshakeRequest>() {
            for mechanism in ["GSSAPI", "SCRAM-SHA-512", "plain", ""] {
                s.step(mechanism, v, &handshake(mechanism));
                note_if_served(s, "after a mechanism that is not offered");
            }
        }
    });
}

#[test]
fn plain_takes_only_the_right_password() {
    compare_on("SASL_", "sasl-plain", |s| {
        let good = ["\0ann\0ann", "ann\0ann\0ann"];
        let bad = ["\0ann\0bob", "\0eve\0eve", "bob\0ann\0ann", "\0ann\0"];
        for text in [&good[..], &bad, &["", "ann", "\0ann\0ann\0"]].concat() {
            for v in versions::<SaslAuthenticateRequest>() {
                s.reconnect();
                s.step("a handshake", 1, &handshake("PLAIN"));
                s.step(&format!("{text:?}"), v, &token(text));
                note_if_served(s, "afterwards");
            }
            s.reconnect();
            s.step("a handshake", 0, &handshake("PLAIN"));
            let answer = s.exchange_raw(text.as_bytes());
            s.note(&format!("{text:?} by itself"), answer);
            note_if_served(s, "afterwards");
        }
    });
}

#[test]
fn scram_takes_only_the_right_password() {
    compare_on("SASL_", "sasl-scram", |s| {
        let name = s.name("a,b=c").to_string();
        let login = |user: &str, password: &str| {
            let get = |key: &str| match key {
                "sasl.username" => Some(user.into()),
                "sasl.password" => Some(password.into()),
                _ => None,
            };
            ClientLogin::new(&Credentials::from_properties(SCRAM, &get).unwrap())
        };
        let begin = |s: &mut Session, version| {
            s.reconnect();
            s.call(version, &handshake(SCRAM));
        };
        log_in(s);
        s.call(0, &alter(vec![], vec![upsertion(&name, Hash::Sha256)]));
        eventually("the user can log in", || {
            begin(s, 0);
            let mut client = login(&name, &name);
            let proof = client.step(&s.exchange_raw(&client.first())?).unwrap()?;
            assert_eq!(client.step(&s.exchange_raw(&proof)?), Ok(None));
            Some(())
        });
        for password in [&name, "wrong"] {
            begin(s, 1);
            let mut client = login(&name, password);
            let challenge = s.step("the name", 2, &token(client.first())).unwrap();
            let proof = client.step(&challenge.auth_bytes).unwrap().unwrap();
            s.step("the proof", 2, &token(proof));
            note_if_served(s, "afterwards");
        }
        for first in ["", "n,,n=ann", "p=tls-unique,,n=ann,r=1"] {
            begin(s, 1);
            s.step(&format!("{first:?}"), 2, &token(first));
        }
        begin(s, 1);
        let first = token(login("eve", "eve").first());
        s.step("the name of nobody", 2, &first);
    });
}

#[test]
fn a_session_is_renewed_by_its_own_user() {
    compare_on("SASL_", "sasl-renewal", |s| {
        log_in(s);
        s.step("a token out of turn", 2, &token("\0ann\0ann"));
        for text in ["\0ann\0ann", "\0bob\0bob", "\0ann\0bob"] {
            log_in(s);
            s.step("a renewal", 1, &handshake("PLAIN"));
            s.step(&format!("{text:?}"), 2, &token(text));
            note_if_served(s, "afterwards");
        }
    });
}
