//! Both ends of a login against each other, from a node's settings.

use std::time::Duration;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair};
use base64::prelude::*;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::{Exchange, Failure, Login, Logins, Step};
use crate::config::Config;
use crate::controller::Decider;
use crate::controller::UserChange;
use crate::metadata::Image;
use crate::model::Timestamp;
use crate::security::sasl::scram::Hash;
use crate::security::sasl::{ClientLogin, Credentials, Mechanism};
use crate::security::{Identity, Principal};

const NOW: i64 = 1_800_000_000;
const SCRAM: &str = "SCRAM-SHA-512";

struct Node {
    config: Config,
    logins: Logins,
    image: Image,
}

fn jaas(options: &str) -> String {
    let module = Mechanism::Plain.login_module();
    format!("sasl.jaas.config={module} required {options};")
}

fn start(settings: &[&str]) -> Result<Node, String> {
    let usual = [
        "listeners=SASL_PLAINTEXT://127.0.0.1:1",
        "sasl.enabled.mechanisms=SCRAM-SHA-512",
    ];
    let pairs = (usual.iter().chain(settings)).map(|pair| pair.split_once('=').unwrap());
    let config = Config::from_pairs(pairs).map_err(|error| error.to_string())?;
    let logins = Logins::new(&config).map_err(|error| error.to_string())?;
    let image = Image::default();
    let mut node = Node {
        config,
        logins,
        image,
    };
    node.offer_first_users();
    Ok(node)
}

impl Node {
    fn decide<T>(
        &mut self,
        decide: impl FnOnce(&Decider, &Logins) -> crate::controller::Decision<T>,
    ) {
        let (image, config) = (&self.image, &self.config);
        for record in decide(&Decider { image, config }, &self.logins).records {
            self.image.apply(record).unwrap();
        }
    }

    fn offer_first_users(&mut self) {
        self.decide(|decider, logins| decider.add_first_users(logins.first_users.clone()));
    }

    fn exchange(&self, mechanism: &str) -> Exchange<'_> {
        let realm = self.logins.realm("SASL_PLAINTEXT").unwrap();
        Exchange::new(realm.offer(mechanism).unwrap())
    }

    fn log_in(&self, credentials: &Credentials) -> Result<Login, Failure> {
        let mut client = ClientLogin::new(credentials);
        let mut server = self.exchange(credentials.mechanism().name());
        let mut token = client.first();
        loop {
            match server.step(&token, self.image.users(), Timestamp(NOW * 1000))? {
                Step::Challenge(challenge) => token = client.step(&challenge).unwrap().unwrap(),
                Step::Done(last, login) => {
                    assert_eq!(client.step(&last), Ok(None));
                    return Ok(login);
                }
            }
        }
    }

    fn with_password(&self, mechanism: &str, name: &str, password: &str) -> Result<Login, Failure> {
        let get = |key: &str| match key {
            "sasl.username" => Some(name.into()),
            "sasl.password" => Some(password.into()),
            _ => None,
        };
        self.log_in(&Credentials::from_properties(mechanism, &get).unwrap())
    }

    /// The salt and the iterations.
    fn challenge(&self, name: &str) -> (Vec<u8>, String) {
        let first = format!("n,,n={name},r=1");
        let step = (self.exchange(SCRAM)).step(first.as_bytes(), self.image.users(), Timestamp(0));
        let Ok(Step::Challenge(challenge)) = step else {
            panic!("{name} gets no challenge");
        };
        let parts = Vec::from_iter(str::from_utf8(&challenge).unwrap().split(','));
        let salt = BASE64_STANDARD.decode(&parts[1][2..]).unwrap();
        (salt, parts[2].into())
    }
}

#[test]
fn a_wrong_password_and_an_unknown_user_are_told_the_same() {
    let node = start(&[
        "sasl.enabled.mechanisms=plain, SCRAM-SHA-256,SCRAM-SHA-512",
        &jaas("\"user_a,b=c\"=\"p ],ä\""),
        "sasl.scram.initial.users=SCRAM-SHA-256=[name=\"a,b=c\",password=\"p ],ä\"], \
         scram-sha-512 = [ name = \"a,b=c\" , password=\"p ],ä\" , iterations=5000 ]",
    ]);
    let node = node.unwrap();
    for mechanism in ["PLAIN", "SCRAM-SHA-256", SCRAM] {
        let login = node.with_password(mechanism, "a,b=c", "p ],ä").unwrap();
        assert_eq!(login.principal, Principal::user("a,b=c"));
        assert_eq!(login.lifetime, None);
        let wrong = node.with_password(mechanism, "a,b=c", "p").unwrap_err();
        let unknown = node.with_password(mechanism, "eve", "p ],ä").unwrap_err();
        assert_eq!(wrong.told, unknown.told);
        assert_ne!(wrong.cause, unknown.cause);
    }
}

#[test]
fn an_unknown_user_has_a_lasting_salt_and_the_usual_iterations() {
    let users = "sasl.scram.initial.users=SCRAM-SHA-512=[name=a,password=a] \
        SCRAM-SHA-512=[name=b,password=b,iterations=4100] \
        SCRAM-SHA-512=[name=c,password=c,iterations=4100]";
    let (node, other_cluster) = (start(&[users]).unwrap(), start(&[users]).unwrap());
    let eve = node.challenge("eve");
    assert_eq!(eve.1, "i=4100");
    assert!(eve.0.len() <= 26 && eve.0.iter().all(u8::is_ascii_alphanumeric));
    assert_ne!(eve.0, node.challenge("mallory").0);
    assert_ne!(eve.0, other_cluster.challenge("eve").0);

    let mut restarted = start(&[]).unwrap();
    for record in node.image.to_records() {
        restarted.image.apply(record).unwrap();
    }
    assert_eq!(restarted.challenge("eve"), eve);
}

#[test]
fn a_file_brings_back_neither_a_deleted_user_nor_an_old_password() {
    let mut node = start(&[
        "sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512",
        &jaas("username=node password=old"),
        "sasl.scram.initial.users=SCRAM-SHA-512=[name=admin,password=old]",
    ])
    .unwrap();
    let works = |node: &Node| {
        [("node", "old"), ("node", "new"), ("admin", "old")]
            .map(|(name, password)| node.with_password(SCRAM, name, password).is_ok())
    };
    assert_eq!(works(&node), [true, false, true]);
    let change = |name: &str, credential| UserChange {
        name: name.into(),
        mechanism: Hash::Sha512 as i8,
        credential,
    };
    let new = super::users::from_password(Hash::Sha512, "new");
    let changes = vec![change("node", Some(new)), change("admin", None)];
    node.decide(|decider, _| decider.alter_users(changes));
    node.offer_first_users();
    assert_eq!(works(&node), [false, true, false]);
}

fn signing_key() -> EncodingKey {
    let pair = EcdsaKeyPair::generate(&P256).unwrap();
    EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref())
}

#[test]
fn a_token_counts_only_if_signed_meant_for_us_and_in_force() {
    let (key, file) = (signing_key(), tempfile::NamedTempFile::new().unwrap());
    let public = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
    let shared = json!({"kty": "oct", "k": BASE64_URL_SAFE_NO_PAD.encode("shared")});
    let set = json!({"keys": [{"kty": "new"}, shared, public]});
    std::fs::write(&file, format!("\u{feff}{set}\r\n")).unwrap();
    let path = file.path().display();
    let node = start(&[
        "sasl.enabled.mechanisms=OAUTHBEARER",
        &format!("listener.name.sasl_plaintext.sasl.oauthbearer.jwks.endpoint.url=file:{path}"),
        "sasl.oauthbearer.expected.issuer=us",
        "sasl.oauthbearer.expected.audience=one,two",
        "sasl.oauthbearer.sub.claim.name=name",
        "listener.name.sasl_plaintext.oauthbearer.connections.max.reauth.ms=100000",
    ]);
    let node = node.unwrap();
    let claims = |name: &str, value: Value| {
        let mut claims = json!({"name": "ann", "iss": "us", "aud": "two", "exp": NOW + 60});
        claims[name] = value;
        claims
    };
    let sign = |algorithm, key, claims| jsonwebtoken::encode(&Header::new(algorithm), &claims, key);
    let with = |name, value| sign(Algorithm::ES256, &key, claims(name, value)).unwrap();
    let log_in = |token: String| node.log_in(&Credentials::bearer(&token));

    for (token, seconds) in [
        (with("aud", json!(["other", "one"])), 60),
        (with("nbf", json!(NOW + 29)), 60),
        (with("exp", json!(NOW - 20)), 10),
        (with("exp", json!(1e300)), 100),
    ] {
        let login = log_in(token).unwrap();
        assert_eq!(login.principal, Principal::user("ann"));
        assert_eq!(login.lifetime, Some(Duration::from_secs(seconds)));
    }

    let good = claims("iss", json!("us"));
    let unsigned = [json!({"alg": "none"}), good.clone()];
    let unsigned = unsigned.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let (stranger, shared) = (signing_key(), EncodingKey::from_secret(b"shared").unwrap());
    for (token, cause) in [
        (unsigned.join(".") + ".", "not a JWT"),
        (
            sign(Algorithm::ES256, &stranger, good.clone()).unwrap(),
            "signature",
        ),
        (
            sign(Algorithm::HS256, &shared, good).unwrap(),
            "not in the JWKS",
        ),
        (with("iss", json!("them")), "issuer"),
        (with("iss", Value::Null), "issuer"),
        (with("aud", json!(["three"])), "audience"),
        (with("aud", Value::Null), "audience"),
        (with("exp", json!(NOW - 31)), "expired"),
        (with("exp", Value::Null), "claim exp"),
        (with("nbf", json!(NOW + 31)), "not valid yet"),
        (with("name", json!(" ")), "claim name"),
    ] {
        let failure = log_in(token).unwrap_err();
        assert!(failure.cause.contains(cause), "{cause}: {failure:?}");
    }
}

const CLUSTER: [&str; 5] = [
    "controller.quorum.voters=1@127.0.0.1:2,2@127.0.0.1:3",
    "controller.listener.names=CONTROLLER",
    "listeners=SASL_PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2",
    "listener.security.protocol.map=SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512",
];

#[test]
fn a_setting_that_cannot_work_stops_the_start_with_its_cause_and_no_secret() {
    let (plain, bearer) = (
        "sasl.enabled.mechanisms=PLAIN",
        "sasl.enabled.mechanisms=OAUTHBEARER",
    );
    let url = "sasl.oauthbearer.jwks.endpoint.url=file:/no/such/file";
    let any = ["issuer", "audience"].map(|c| format!("sasl.oauthbearer.allow.unverified.{c}=true"));
    let first = |entry| format!("sasl.scram.initial.users=SCRAM-SHA-256=[name=a,{entry}]");
    let broken = format!(
        "listener.name.sasl_plaintext.plain.{}",
        jaas("user_a=my hunter2")
    );
    let cases: [(&[&str], &str); 12] = [
        (&["sasl.enabled.mechanisms=GSSAPI"], "no Kerberos"),
        (&["sasl.enabled.mechanisms="], "sasl.enabled.mechanisms"),
        (&[plain], "user_NAME"),
        (&[plain, &broken], "sasl_plaintext.plain.sasl.jaas.config"),
        (&[bearer], "Unsigned tokens"),
        (&[bearer, url], "expected.issuer"),
        (&[bearer, url, &any[0]], "expected.audience"),
        (&[bearer, url, &any[0], &any[1]], "/no/such/file"),
        (&[&first("password=a,hunter2")], "entry 1"),
        (&[&first("password=hunter2,iterations=1")], "iterations"),
        (&["sasl.server.callback.handler.class=a.B"], "Java classes"),
        (&CLUSTER, "username="),
    ];
    for (settings, cause) in cases {
        let message = start(settings).err().expect(cause);
        assert!(message.contains(cause), "{cause}: {message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn clients_that_log_in_beside_peers_that_need_not_stop_the_start() {
    let login = jaas("username=node password=node");
    let start = |more: &[&str]| start(&[&CLUSTER[..], &[&login], more].concat()).map(drop);
    let exposed = "listeners=SASL_PLAINTEXT://127.0.0.1:1,CONTROLLER://:2";
    assert_eq!(start(&[]), Ok(()));
    assert!(start(&[exposed]).unwrap_err().contains("CONTROLLER"));
    assert_eq!(
        start(&[exposed, "allow.unauthenticated.peers=true"]),
        Ok(())
    );
    let open_replication = [
        "listeners=SASL_PLAINTEXT://127.0.0.1:1,CONTROLLER://localhost:2,PLAINTEXT://192.0.2.1:4",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT",
    ];
    let message = start(&open_replication).unwrap_err();
    assert!(message.contains("listener PLAINTEXT"), "{message}");
    let only_a_broker = [
        "process.roles=broker",
        "listeners=SASL_PLAINTEXT://127.0.0.1:1",
        "controller.quorum.voters=2@192.0.2.1:3",
    ];
    let message = start(&only_a_broker).unwrap_err();
    assert!(message.contains("listener CONTROLLER"), "{message}");
}

#[test]
fn only_the_nodes_own_user_and_those_that_are_named_pass_for_a_node() {
    let login = jaas("username=node password=node");
    let passing = |more: &[&str]| {
        let node = start(&[&CLUSTER[..], &[&login], more].concat()).unwrap();
        let passes = |name: &&str| {
            let (principal, host) = (Principal::user(name), [127, 0, 0, 1].into());
            let (peers, identity) = (&node.logins.replication, Identity { principal, host });
            peers.check(&node.config, &node.image, &identity).is_ok()
        };
        Vec::from_iter(["node", "admin", "ann"].into_iter().filter(passes))
    };
    let acls = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let supers = "super.users=User:node;User:admin";
    assert_eq!(passing(&[]), ["node"]);
    assert_eq!(passing(&["peer.principals=User:ann"]), ["node", "ann"]);
    assert_eq!(passing(&[acls]), [""; 0]);
    assert_eq!(passing(&[acls, supers]), ["node", "admin"]);
    assert_eq!(
        passing(&[acls, supers, "peer.principals=User:node"]),
        ["node"]
    );
    assert_eq!(
        passing(&[acls, "allow.everyone.if.no.acl.found=true"]),
        ["node"]
    );
}
