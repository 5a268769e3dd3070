//! Checking the other end's certificate: rustls's checks, and two cases that Java accepts too.
//!
//! A certificate that is itself in the trust store needs no issuer, and a host's name may be the
//! common name.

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

use super::stores::TRUST_STORE;
use super::{Certificate, TlsError};

#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    clients: Arc<dyn ClientCertVerifier>,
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
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let roots = Arc::new(roots);
        let clients = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        let none = |_| TlsError::new(TRUST_STORE, "there is no usable certificate to trust");
        Ok(Arc::new(Self {
            certificates,
            roots,
            clients: clients.build().map_err(none)?,
            algorithms: provider.signature_verification_algorithms,
            is_strict,
        }))
    }

    fn has(&self, der: &CertificateDer<'_>, now: UnixTime) -> bool {
        self.certificates.iter().any(|own| **own == **der)
            && Certificate::parse(der).is_ok_and(|parsed| parsed.check_dates(now).is_ok())
    }

    pub fn check_server_chain(
        &self,
        der: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        if self.has(der, now) {
            return Ok(());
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
            crypto::verify_tls12_signature(message, der, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            crypto::verify_tls13_signature(message, der, signature, &self.algorithms)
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
        if self.is_strict
            && let Err(error) = verify_server_name(&ParsedCertificate::try_from(der)?, name)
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
        self.clients.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        der: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        match self.has(der, now) {
            true => Ok(ClientCertVerified::assertion()),
            false => self.clients.verify_client_cert(der, issuers, now),
        }
    }

    signature_checks!();
}
