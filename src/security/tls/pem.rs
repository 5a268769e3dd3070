//! Keys and certificates in PEM text.
//!
//! A value in a properties file has lost its line breaks, so blocks are found by their markers
//! alone, which parsers of RFC 7468 do not allow.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const BEGIN: &str = "-----BEGIN";
const END: &str = "-----END";
const DASHES: &str = "-----";

const TO_PKCS8: &str = "Convert it with: openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD -out NEW";

pub fn is_pem(bytes: &[u8]) -> bool {
    (bytes.windows(BEGIN.len())).any(|window| window == BEGIN.as_bytes())
}

/// Each block's label and body. Text between the blocks is passed over.
fn blocks(text: &str) -> Result<Vec<(&str, &str)>, String> {
    let block = |rest| {
        let (label, rest) = str::split_once(rest, DASHES)?;
        Some((label.trim(), rest.split_once(END)?.0))
    };
    let blocks: Option<_> = text.split(BEGIN).skip(1).map(block).collect();
    blocks.ok_or_else(|| "a PEM block has no END line, so it was cut short".into())
}

fn decode(body: &str) -> Result<Vec<u8>, String> {
    let digits: String = body.split_whitespace().collect();
    // The decoder's own message would quote a part of the key.
    (BASE64_STANDARD.decode(digits)).map_err(|_| "a PEM block is not valid base64".into())
}

pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let blocks = blocks(text)?.into_iter();
    let bodies = blocks.filter(|(label, _)| matches!(*label, "CERTIFICATE" | "X509 CERTIFICATE"));
    bodies.map(|(_, body)| Ok(decode(body)?.into())).collect()
}

pub fn keys(text: &str, password: Option<&str>) -> Result<Vec<PrivateKeyDer<'static>>, String> {
    let key = |(label, body): (&str, &str)| match label {
        _ if body.contains("Proc-Type:") => Err(format!(
            "the key is encrypted in OpenSSL's traditional format. {TO_PKCS8}"
        )),
        "ENCRYPTED PRIVATE KEY" => decrypt(&decode(body)?, password),
        "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(decode(body)?.into())),
        "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(decode(body)?.into())),
        _ => Ok(PrivateKeyDer::Pkcs8(decode(body)?.into())),
    };
    let blocks = blocks(text)?.into_iter();
    let keys = blocks.filter(|(label, _)| label.ends_with("PRIVATE KEY"));
    keys.map(key).collect()
}

fn decrypt(der: &[u8], password: Option<&str>) -> Result<PrivateKeyDer<'static>, String> {
    let password = password.ok_or("the key is encrypted, and ssl.key.password is not set")?;
    let encrypted = EncryptedPrivateKeyInfoRef::try_from(der).ok();
    let encrypted = (encrypted.filter(|key| key.encryption_algorithm.pbes2().is_some()))
        .ok_or_else(|| format!("the key is not encrypted with PBES2. {TO_PKCS8}"))?;
    let key =
        (encrypted.decrypt(password)).map_err(|_| "ssl.key.password does not open the key")?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}
