//! Certificates of X.509 version 1, which rustls does not read.
//!
//! `openssl x509 -req` made them until OpenSSL 3.2, and so do many guides to Kafka. They have no
//! extensions, so there are only dates and a signature to check. A trusted authority must have
//! signed them itself.

use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, Error};
use x509_cert::Version;
use x509_cert::der::{Any, Decode, Encode};
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::spki::AlgorithmIdentifierOwned;

use super::Certificate;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub struct VersionOne(Certificate);

impl VersionOne {
    /// `None` for any other certificate.
    pub fn parse(der: &[u8]) -> Option<Self> {
        let certificate = Certificate::parse(der).ok()?;
        let fields = certificate.fields();
        (fields.version() == Version::V1 && fields.extensions().is_none())
            .then_some(Self(certificate))
    }

    pub fn check_issuer(
        &self,
        authorities: &[Certificate],
        algorithms: &[Algorithm],
        now: UnixTime,
    ) -> Result<(), Error> {
        let own = &self.0;
        own.check_dates(now)
            .map_err(|_| CertificateError::Expired)?;
        let signed = (own.fields().to_der()).map_err(|_| CertificateError::BadEncoding)?;
        let named = own.fields().signature();
        let fits = |algorithm: &Algorithm| is(named, &algorithm.signature_alg_id());
        let algorithms = Vec::from_iter(algorithms.iter().copied().filter(fits));
        let has_signed = |authority: &Certificate| {
            // Nothing here could hold the name against such limits.
            let limits = authority.fields().get_extension::<NameConstraints>();
            own.is_issued_by(authority)
                && matches!(limits, Ok(None))
                && verifies(authority, &algorithms, &signed, own.signature())
        };
        match authorities.iter().any(has_signed) {
            true => Ok(()),
            false => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        let der = self.0.fields().subject_public_key_info().to_der();
        Ok(der.map_err(|_| CertificateError::BadEncoding)?.into())
    }

    pub fn has_signed(&self, algorithms: &[Algorithm], message: &[u8], signature: &[u8]) -> bool {
        verifies(&self.0, algorithms, message, signature)
    }
}

fn verifies(
    signer: &Certificate,
    algorithms: &[Algorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.fields().subject_public_key_info();
    algorithms.iter().any(|algorithm| {
        let bits = key.subject_public_key.raw_bytes();
        is(&key.algorithm, &algorithm.public_key_alg_id())
            && algorithm.verify_signature(bits, message, signature).is_ok()
    })
}

/// rustls has an identifier without its tag and length.
fn is(identifier: &AlgorithmIdentifierOwned, content: &[u8]) -> bool {
    let parsed = identifier.to_der().and_then(|der| Any::from_der(&der));
    parsed.is_ok_and(|parsed| parsed.value() == content)
}
