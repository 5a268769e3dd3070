//! Checking the other end's certificate: rustls's checks, brought in line with Java's.
//!
//! A certificate that is itself in the trust store needs no issuer, but only an authority there
//! vouches for others. A host's name may be the common name.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};
use x509_cert::der::Encode;

use super::stores::TRUST_STORE;
use super::version_one::VersionOne;
use super::{Certificate, TlsError};

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    /// Their subjects, by which a client chooses its certificate.
    hints: Vec<DistinguishedName>,
    authorities: Vec<Certificate>,
    /// The authorities again, for rustls. Without any, it has no verifier for clients.
    roots: Arc<RootCertStore>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
    /// Whether a server must have the name that was dialled, or a client a certificate.
    is_strict: bool,
}

impl Trust {
    pub fn new(
        certificates: Vec<CertificateDer<'static>>,
        provider: &Arc<CryptoProvider>,
        is_strict: bool,
    ) -> Result<Arc<Self>, TlsError> {
        let (mut roots, mut hints, mut authorities) = (RootCertStore::empty(), vec![], vec![]);
        for der in &certificates {
            let Ok(parsed) = Certificate::parse(der) else {
                continue;
            };
            hints.extend(
                parsed
                    .fields()
                    .subject()
                    .to_der()
                    .map(DistinguishedName::from),
            );
            if parsed.is_authority() && roots.add(der.clone()).is_ok() {
                authorities.push(parsed);
            }
        }
        if hints.is_empty() {
            let problem = "there is no usable certificate to trust";
            return Err(TlsError::new(TRUST_STORE, problem));
        }
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        Ok(Arc::new(Self {
            certificates,
            hints,
            authorities,
            roots,
            clients: clients.build().ok(),
            algorithms: provider.signature_verification_algorithms,
            is_strict,
        }))
    }

    /// The verdict on a certificate that rustls is not asked about.
    fn check_alone(&self, der: &CertificateDer<'_>, now: UnixTime) -> Option<Result<(), Error>> {
        if self.certificates.iter().any(|own| **own == **der) {
            let dates = Certificate::parse(der).ok()?.check_dates(now);
            return Some(dates.map_err(|_| CertificateError::Expired.into()));
        }
        Some(VersionOne::parse(der)?.check_issuer(&self.authorities, self.algorithms.all, now))
    }

    fn check_signature_of_version_one(
        &self,
        signer: &VersionOne,
        message: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let mut known = self.algorithms.mapping.iter();
        let algorithms = known.find(|(scheme, _)| *scheme == signature.scheme);
        match algorithms
            .is_some_and(|(_, all)| signer.has_signed(all, message, signature.signature()))
        {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    pub fn check_server_chain(
        &self,
        der: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        if let Some(verdict) = self.check_alone(der, now) {
            return verdict;
        }
        let (parsed, algorithms) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
        verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, issuers, now, algorithms)
    }
}

/// The methods that the two traits have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            match VersionOne::parse(der) {
                Some(signer) => self.check_signature_of_version_one(&signer, message, signature),
                None => crypto::verify_tls12_signature(message, der, signature, &self.algorithms),
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.algorithms;
            match VersionOne::parse(der) {
                Some(signer) => {
                    let key = signer.public_key()?;
                    crypto::verify_tls13_signature_with_raw_key(
                        message, &key, signature, algorithms,
                    )
                }
                None => crypto::verify_tls13_signature(message, der, signature, algorithms),
            }
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_server_chain(der, issuers, now)?;
        let named = match VersionOne::parse(der) {
            Some(_) => Err(CertificateError::NotValidForName.into()),
            None => verify_server_name(&ParsedCertificate::try_from(der)?, name),
        };
        if self.is_strict
            && let Err(error) = named
        {
            let parsed = Certificate::parse(der).map_err(|_| CertificateError::BadEncoding)?;
            match name {
                ServerName::DnsName(host) if parsed.has_only_the_common_name(host.as_ref()) => {}
                _ => return Err(error),
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Trust {
    fn client_auth_mandatory(&self) -> bool {
        self.is_strict
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.hints
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match (self.check_alone(der, now), &self.clients) {
            (Some(verdict), _) => verdict.map(|()| ClientCertVerified::assertion()),
            (None, Some(clients)) => clients.verify_client_cert(der, issuers, now),
            (None, None) => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    signature_checks!();
}
