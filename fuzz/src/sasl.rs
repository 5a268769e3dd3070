//! The messages of a login, at the server and at the client.
//!
//! The first byte chooses the mechanism and the side, and 0xff separates the messages. In each but
//! the first, `$` stands for the nonce. A token's claims are signed before they are sent.

use std::sync::LazyLock;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair};
use base64::prelude::*;
use bobbin::config::Config;
use bobbin::metadata::Image;
use bobbin::model::Timestamp;
use bobbin::security::sasl::server::{Exchange, Logins, Step};
use bobbin::security::sasl::{ClientLogin, Credentials, Mechanism};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey};

use crate::tagged;

const MECHANISMS: [&str; 4] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"];
const CLAIMS: u8 = 4;
const CLIENT: u8 = 5;

static SERVER: LazyLock<(Logins, EncodingKey)> = LazyLock::new(|| {
    let pair = EcdsaKeyPair::generate(&P256).unwrap();
    let key = EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref());
    let public = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, serde_json::json!({"keys": [public]}).to_string()).unwrap();
    let module = Mechanism::Plain.login_module();
    let config = Config::from_pairs([
        ("listeners", "SASL_PLAINTEXT://127.0.0.1:1"),
        ("sasl.enabled.mechanisms", &MECHANISMS.join(",")),
        (
            "listener.name.sasl_plaintext.plain.sasl.jaas.config",
            &format!("{module} required user_ann=secret;"),
        ),
        (
            "sasl.oauthbearer.jwks.endpoint.url",
            &format!("file:{}", file.path().display()),
        ),
        ("sasl.oauthbearer.expected.issuer", "us"),
        ("sasl.oauthbearer.expected.audience", "kafka"),
    ]);
    (Logins::new(&config.unwrap()).unwrap(), key)
});

pub fn seeds() -> Vec<Vec<u8>> {
    let scram = |tag, proof_bytes| {
        let proof = BASE64_STANDARD.encode(vec![1; proof_bytes]);
        let first = b"n,a=a=2Cb,n=a=2Cb,r=1\xffc=biws,r=$,p=";
        tagged(tag, [first, proof.as_bytes()].concat())
    };
    let claims = r#"{"sub":"ann","iss":"us","aud":["kafka"],"exp":2000,"nbf":1,"iat":1}"#;
    vec![
        tagged(0, "ann\0ann\0secret"),
        scram(1, 32),
        scram(2, 64),
        tagged(
            3,
            "n,,\x01auth=Bearer eyJhbGciOiJFUzI1NiJ9.e30.AAAA\x01\x01",
        ),
        tagged(CLAIMS, claims),
        tagged(CLIENT, b"r=$1,s=c2FsdA==,i=4096\xffv=AAAA"),
    ]
}

pub fn run(input: &[u8]) {
    match input {
        [CLIENT, messages @ ..] => log_in(messages),
        [CLAIMS, claims @ ..] => {
            let parts = [br#"{"alg":"ES256"}"#, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
            let signed = parts.join(".");
            let signature =
                jsonwebtoken::crypto::sign(signed.as_bytes(), &SERVER.1, Algorithm::ES256).unwrap();
            let message = format!("n,,\x01auth=Bearer {signed}.{signature}\x01\x01");
            is_accepted("OAUTHBEARER", message.as_bytes());
        }
        [choice, messages @ ..] => {
            let mechanism = MECHANISMS[usize::from(*choice) % MECHANISMS.len()];
            let has_password = messages.windows(11).any(|it| it == b"\0ann\0secret");
            assert!(!is_accepted(mechanism, messages) || has_password);
        }
        [] => {}
    }
}

fn with_nonce(message: &[u8], earlier: &[u8]) -> Vec<u8> {
    let mut attributes = earlier.split(|&byte| byte == b',');
    let nonce = attributes.find_map(|attribute| attribute.strip_prefix(b"r="));
    Vec::from_iter(message.splitn(2, |&byte| byte == b'$')).join(nonce.unwrap_or(b"$"))
}

fn is_accepted(mechanism: &str, messages: &[u8]) -> bool {
    let realm = SERVER.0.realm("SASL_PLAINTEXT").unwrap();
    let (mut exchange, image) = (
        Exchange::new(realm.offer(mechanism).unwrap()),
        Image::default(),
    );
    let mut challenge = Vec::new();
    for message in messages.split(|&byte| byte == 0xff) {
        let message = with_nonce(message, &challenge);
        match exchange.step(&message, image.users(), Timestamp(1_000_000)) {
            Ok(Step::Challenge(next)) => challenge = next,
            outcome => return outcome.is_ok(),
        }
    }
    false
}

/// No input has the password, so none may pass for the server.
fn log_in(messages: &[u8]) {
    static CREDENTIALS: LazyLock<Credentials> = LazyLock::new(|| {
        let get = |key: &str| matches!(key, "sasl.username" | "sasl.password").then(|| "a".into());
        Credentials::from_properties("SCRAM-SHA-256", &get).unwrap()
    });
    let mut login = ClientLogin::new(&CREDENTIALS);
    for message in messages.split(|&byte| byte == 0xff) {
        match login.step(&with_nonce(message, &login.first())) {
            Ok(next) => assert!(next.is_some()),
            Err(_) => return,
        }
    }
}
