//! The arithmetic and the spelling of SCRAM (RFC 5802), for both ends.
//!
//! As in Kafka, a password is taken as its UTF-8 bytes, without SASLprep.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use aws_lc_rs::{constant_time, digest, hmac, pbkdf2};
use base64::prelude::*;

/// The iterations that a stored credential may have. The least is the default.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

/// `as i8` gives Kafka's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i8)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub fn from_code(code: i8) -> Option<Self> {
        ([Self::Sha256, Self::Sha512].into_iter()).find(|&hash| hash as i8 == code)
    }

    /// Of a salted password, and of each key.
    pub fn length(self) -> usize {
        self.algorithm().tag_len()
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    pub(super) fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        let key = hmac::Key::new(self.algorithm(), key);
        hmac::sign(&key, message).as_ref().to_vec()
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Vec<u8> {
        let algorithm = self.algorithm().digest_algorithm();
        digest::digest(algorithm, bytes).as_ref().to_vec()
    }
}

/// Takes milliseconds, by design. No iterations count as one.
pub fn salted_password(hash: Hash, password: &[u8], salt: &[u8], iterations: u32) -> Vec<u8> {
    let algorithm = match hash {
        Hash::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
        Hash::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
    };
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    let mut salted = vec![0; hash.length()];
    pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
    salted
}

/// What follows from a salted password. A server keeps all but `client`.
#[derive(Clone)]
pub struct Keys {
    pub client: Vec<u8>,
    pub stored: Vec<u8>,
    pub server: Vec<u8>,
}

impl Keys {
    pub fn new(hash: Hash, salted_password: &[u8]) -> Self {
        let client = hash.sign(salted_password, b"Client Key");
        Self {
            stored: hash.digest(&client),
            server: hash.sign(salted_password, b"Server Key"),
            client,
        }
    }
}

pub fn random_bytes() -> [u8; 32] {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

pub fn new_salt() -> Vec<u8> {
    salt_from(&random_bytes())
}

/// The first 130 bits or so, in base 36. Kafka's tools make salts of this form, and anybody can ask
/// for a user's salt, so its form must not tell who made it.
pub(super) fn salt_from(entropy: &[u8]) -> Vec<u8> {
    let mut number = entropy[..17].to_vec();
    number[0] &= 0b11;
    let mut digits = Vec::new();
    while number.iter().any(|&byte| byte != 0) {
        let mut rest = 0;
        for byte in &mut number {
            let part = rest << 8 | u32::from(*byte);
            (*byte, rest) = ((part / 36) as u8, part % 36);
        }
        digits.push(char::from_digit(rest, 36).expect("a remainder") as u8);
    }
    digits.reverse();
    digits
}

pub(super) fn new_nonce() -> String {
    BASE64_STANDARD.encode(&random_bytes()[..24])
}

/// Its time depends only on the lengths.
pub(super) fn are_equal(one: &[u8], other: &[u8]) -> bool {
    constant_time::verify_slices_are_equal(one, other).is_ok()
}

pub(super) fn xor(one: &[u8], other: &[u8]) -> Vec<u8> {
    one.iter().zip(other).map(|(a, b)| a ^ b).collect()
}

pub(super) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

/// The values of a message's first attributes, if they have these names.
pub(super) fn attributes<const N: usize>(message: &str, names: [char; N]) -> Option<[&str; N]> {
    let (mut parts, mut values) = (message.split(','), [""; N]);
    for (value, name) in values.iter_mut().zip(names) {
        *value = parts.next()?.strip_prefix(name)?.strip_prefix('=')?;
    }
    Some(values)
}
