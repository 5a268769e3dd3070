//! What a certificate says: its subject as Java prints it, its host names and its dates.

use std::fmt::Write;

use rustls::pki_types::UnixTime;
use x509_cert::Version;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::certificate::{CertificateInner, TbsCertificate};
use x509_cert::der::{Decode, Encode, Tag, Tagged};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};

const COMMON_NAME: &str = "2.5.4.3";

/// RFC 2253 has these keywords, and gives any other attribute as its number and encoded value.
const KEYWORDS: [(&str, &str); 9] = [
    (COMMON_NAME, "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

#[derive(Clone, Debug)]
pub struct Certificate(CertificateInner);

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Self, String> {
        let parsed = CertificateInner::from_der(der).map(Self);
        parsed.map_err(|error| format!("a certificate is malformed ({error})"))
    }

    pub(super) fn fields(&self) -> &TbsCertificate {
        self.0.tbs_certificate()
    }

    /// As `X500Principal.getName()` has it, which is what Kafka's ACLs and mapping rules see.
    pub fn subject(&self) -> String {
        let parts = self.fields().subject().iter_rdn();
        let parts = parts.map(|part| Vec::from_iter(part.iter().map(print)).join("+"));
        let mut parts = Vec::from_iter(parts);
        parts.reverse();
        parts.join(",")
    }

    pub(super) fn is_issued_by(&self, other: &Self) -> bool {
        self.fields().issuer() == other.fields().subject()
    }

    /// Whether it may sign others. One of version 1 cannot say so, and counts if it is a root.
    pub(super) fn is_authority(&self) -> bool {
        match self.fields().get_extension::<BasicConstraints>() {
            Ok(Some((_, constraints))) => constraints.ca,
            _ => self.fields().version() == Version::V1 && self.is_issued_by(self),
        }
    }

    pub(super) fn signature(&self) -> &[u8] {
        self.0.signature().raw_bytes()
    }

    pub(super) fn has_public_key(&self, der: &[u8]) -> bool {
        (self.fields().subject_public_key_info().to_der()).is_ok_and(|own| own == der)
    }

    pub(super) fn alternative_names(&self) -> Vec<GeneralName> {
        let extension = self.fields().get_extension::<SubjectAltName>();
        (extension.ok().flatten()).map_or_else(Vec::new, |(_, names)| names.0)
    }

    /// Like Java, takes the common name for the host's where no alternative name is one of DNS.
    pub(super) fn has_only_the_common_name(&self, host: &str) -> bool {
        let Ok(names) = self.fields().get_extension::<SubjectAltName>() else {
            return false;
        };
        let is_dns = |name: &GeneralName| matches!(name, GeneralName::DnsName(_));
        if names.is_some_and(|(_, names)| names.0.iter().any(is_dns)) {
            return false;
        }
        let attributes = self.fields().subject().iter();
        let common = attributes.filter(|attribute| attribute.oid.to_string() == COMMON_NAME);
        common.last().and_then(text).is_some_and(|name| {
            match name.strip_prefix("*.").zip(host.split_once('.')) {
                Some((domain, (_, own))) => domain.eq_ignore_ascii_case(own),
                None => name.eq_ignore_ascii_case(host),
            }
        })
    }

    /// In seconds since 1970.
    pub fn expiry(&self) -> u64 {
        let end = self.fields().validity().not_after;
        end.to_unix_duration().as_secs()
    }

    /// Such as `2031-05-17T08:00:00Z`.
    pub fn expiry_date(&self) -> String {
        (self.fields().validity().not_after.to_date_time()).to_string()
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), String> {
        let start = self.fields().validity().not_before;
        let problem = if now.as_secs() > self.expiry() {
            format!("expired on {}", self.expiry_date())
        } else if now.as_secs() < start.to_unix_duration().as_secs() {
            format!("is not valid before {}", start.to_date_time())
        } else {
            return Ok(());
        };
        Err(format!("the certificate of {:?} {problem}", self.subject()))
    }
}

fn print(attribute: &AttributeTypeAndValue) -> String {
    let number = attribute.oid.to_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number);
    let keyword = keyword.map(|(_, keyword)| *keyword);
    let mut out = format!("{}=", keyword.unwrap_or(&number));
    let Some(value) = keyword.and_then(|_| text(attribute)) else {
        out.push('#');
        for byte in attribute.value.to_der().unwrap_or_default() {
            write!(out, "{byte:02x}").expect("writing to a string cannot fail");
        }
        return out;
    };
    let blanks = [' ', '\r'];
    let inner =
        value.len() - value.trim_start_matches(blanks).len()..value.trim_end_matches(blanks).len();
    for (at, c) in value.char_indices() {
        match c {
            '\0' => out.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => out.extend(['\\', c]),
            _ => out.push(c),
        }
    }
    out
}

/// `None` also for text that is malformed, so that two such names never print alike.
fn text(attribute: &AttributeTypeAndValue) -> Option<String> {
    let bytes = attribute.value.value();
    match attribute.value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String => {
            String::from_utf8(bytes.into()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().copied().map(char::from).collect()),
        Tag::BmpString => {
            let (units, []) = bytes.as_chunks() else {
                return None;
            };
            let units = units.iter().copied().map(u16::from_be_bytes);
            char::decode_utf16(units).map(Result::ok).collect()
        }
        _ => None,
    }
}
