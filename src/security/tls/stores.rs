//! Reading the key store and the trust store.
//!
//! A file's content says what it is. `ssl.keystore.type` does not: its default in Kafka is JKS,
//! under which Java also reads the PKCS#12 that keytool has written since version 9.

use std::io::Read;
use std::sync::Arc;

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::sign::CertifiedKey;

use super::{Certificate, Lookup, TlsError, given, pem};

/// A larger file is refused: it is something else.
const MAX_STORE_BYTES: u64 = 4 << 20;

/// How JKS and JCEKS files begin.
const JAVA_MAGICS: [[u8; 4]; 2] = [[0xfe, 0xed, 0xfe, 0xed], [0xce; 4]];

pub(super) const KEY_STORE: &str = "ssl.keystore.location";
pub(super) const TRUST_STORE: &str = "ssl.truststore.location";
const KEY: &str = "ssl.keystore.key";
const CHAIN: &str = "ssl.keystore.certificate.chain";
const TRUSTED: &str = "ssl.truststore.certificates";

/// What the `ssl.keystore.*` and `ssl.truststore.*` settings name.
pub struct Stores {
    pub(super) own: Option<Own>,
    pub(super) trusted: Option<Vec<CertificateDer<'static>>>,
}

/// A key with its certificates, all of which were valid when it was read.
pub(super) struct Own {
    pub key: Arc<CertifiedKey>,
    /// The key's own comes first.
    pub chain: Vec<Certificate>,
}

#[derive(Default)]
struct Contents {
    keys: Vec<PrivateKeyDer<'static>>,
    certificates: Vec<CertificateDer<'static>>,
}

impl Stores {
    /// This blocks.
    pub fn load(get: &Lookup) -> Result<Self, TlsError> {
        Ok(Self {
            own: load_own(get)?,
            trusted: load_trusted(get)?,
        })
    }
}

fn load_own(get: &Lookup) -> Result<Option<Own>, TlsError> {
    let key_password = given(get, "ssl.key.password");
    let key_password = key_password.as_deref();
    match (given(get, KEY_STORE), given(get, KEY), given(get, CHAIN)) {
        (None, None, None) => Ok(None),
        (Some(path), None, None) => {
            let contents = read(&path, get, "ssl.keystore.password", |text| {
                pem::keys(text, key_password)
            });
            let own = contents.and_then(Own::new).map(Some);
            own.map_err(|problem| TlsError::new(KEY_STORE, format!("{path:?}: {problem}")))
        }
        (None, Some(key), Some(chain)) => {
            let contents = Contents {
                keys: pem::keys(&key, key_password).map_err(|why| TlsError::new(KEY, why))?,
                certificates: pem::certificates(&chain).map_err(|why| TlsError::new(CHAIN, why))?,
            };
            (Own::new(contents).map(Some)).map_err(|problem| TlsError::new(KEY, problem))
        }
        _ => Err(TlsError::new(
            KEY,
            format!("set it together with {CHAIN}, or else only {KEY_STORE}"),
        )),
    }
}

fn load_trusted(get: &Lookup) -> Result<Option<Vec<CertificateDer<'static>>>, TlsError> {
    let (key, place, found) = match (given(get, TRUST_STORE), given(get, TRUSTED)) {
        (None, None) => return Ok(None),
        (Some(path), None) => {
            let contents = read(&path, get, "ssl.truststore.password", |_| Ok(Vec::new()));
            let found = contents.map(|contents| contents.certificates);
            (TRUST_STORE, format!("{path:?}: "), found)
        }
        (None, Some(text)) => (TRUSTED, String::new(), pem::certificates(&text)),
        (Some(_), Some(_)) => {
            let problem = format!("set either it or {TRUST_STORE}");
            return Err(TlsError::new(TRUSTED, problem));
        }
    };
    let problem = match found {
        Ok(found) if !found.is_empty() => return Ok(Some(found)),
        Ok(_) => "it holds no certificate".into(),
        Err(problem) => problem,
    };
    Err(TlsError::new(key, place + &problem))
}

fn read(
    path: &str,
    get: &Lookup,
    password_key: &str,
    pem_keys: impl FnOnce(&str) -> Result<Vec<PrivateKeyDer<'static>>, String>,
) -> Result<Contents, String> {
    let bytes = read_file(path).map_err(|error| format!("cannot read it: {error}"))?;
    if JAVA_MAGICS.iter().any(|magic| bytes.starts_with(magic)) {
        let path = path.escape_debug().to_string().replace("\\'", "'\\''");
        return Err(format!(
            "it is a JKS store, and only PKCS#12 and PEM are read. Convert it with: \
             keytool -importkeystore -srckeystore '{path}' -destkeystore '{path}.p12' \
             -deststoretype PKCS12"
        ));
    }
    if pem::is_pem(&bytes) {
        let text = String::from_utf8_lossy(&bytes);
        return Ok(Contents {
            keys: pem_keys(&text)?,
            certificates: pem::certificates(&text)?,
        });
    }
    let password = given(get, password_key);
    let archive = Pkcs12Archive::from_pkcs12(&bytes, password.as_deref().unwrap_or(""));
    let archive = archive.map_err(|error| match error {
        Pkcs12Error::MacError(_) if password.is_none() => format!("it needs {password_key}"),
        Pkcs12Error::MacError(_) => format!("{password_key} does not open it"),
        Pkcs12Error::UnpadError | Pkcs12Error::Pkcs5Error(_) => {
            format!("a part of it has another password than {password_key}")
        }
        _ => format!("it is neither PEM nor a PKCS#12 store that can be read ({error})"),
    })?;
    let keys = archive.keys.iter().map(|bag| bag.key.as_der().to_vec());
    let certificates = archive.certs.iter().map(|bag| bag.cert.as_der().to_vec());
    Ok(Contents {
        keys: keys.map(|der| PrivateKeyDer::Pkcs8(der.into())).collect(),
        certificates: certificates.map(Into::into).collect(),
    })
}

pub(super) fn read_file(path: &str) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would wait for its writer.
    if !std::fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    (std::fs::File::open(path)?.take(MAX_STORE_BYTES + 1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_STORE_BYTES {
        let problem = format!("a store has at most {MAX_STORE_BYTES} bytes");
        return Err(std::io::Error::other(problem));
    }
    Ok(bytes)
}

impl Own {
    /// Stores have their certificates in any order, and among others that they only trust.
    fn new(contents: Contents) -> Result<Self, String> {
        let key = match &contents.keys[..] {
            [key] => any_supported_type(key).map_err(|_| {
                "the key is none of RSA with 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, \
                 and Ed25519. Without -keyalg, older keytools make DSA keys"
            })?,
            [] => return Err("it holds no private key".into()),
            keys => return Err(format!("it holds {} private keys; keep one", keys.len())),
        };
        let parse = |der: CertificateDer<'static>| Ok((Certificate::parse(&der)?, der));
        let others: Result<Vec<_>, String> = contents.certificates.into_iter().map(parse).collect();
        let mut others = others?;
        if others.is_empty() {
            return Err("it holds no certificate".into());
        }
        // Of a certificate and its renewal, one that is valid counts.
        let now = UnixTime::now();
        others.sort_by_key(|(certificate, _)| certificate.check_dates(now).is_err());
        let public = key.public_key().expect("these kinds of keys have one");
        let mut next = (others.iter()).position(|(other, _)| other.has_public_key(&public));
        let (mut chain, mut ders) = (Vec::new(), Vec::new());
        while let Some((certificate, der)) = next.map(|place| others.remove(place)) {
            let is_root = certificate.is_issued_by(&certificate);
            next =
                (others.iter()).position(|(other, _)| !is_root && certificate.is_issued_by(other));
            // The other end must have the root already.
            if chain.is_empty() || !is_root {
                certificate.check_dates(now)?;
                chain.push(certificate);
                ders.push(der);
            }
        }
        if chain.is_empty() {
            return Err("the private key does not match any of the certificates".into());
        }
        let key = Arc::new(CertifiedKey::new(ders, key));
        Ok(Self { key, chain })
    }
}
