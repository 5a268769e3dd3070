//! An authority and its certificates, made when a test runs.

use std::sync::Arc;

use bobbin::security::tls::client_config;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use rustls::ClientConfig;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A key and its certificate, as PEM text.
#[derive(Clone)]
pub struct Credential {
    pub key: String,
    pub certificate: String,
}

/// For the subject `CN=name`, and these host names or addresses.
pub fn request(name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts = Vec::from_iter(hosts.iter().map(|host| host.to_string()));
    let mut request = CertificateParams::new(hosts).unwrap();
    request.distinguished_name = DistinguishedName::new();
    request.distinguished_name.push(DnType::CommonName, name);
    request
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut own = request(name, &[]);
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn delegate(&self, mut own: CertificateParams) -> Self {
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::signed_by(own, KeyPair::generate().unwrap(), &self.0).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str, hosts: &[&str]) -> Credential {
        self.sign(&request(name, hosts))
    }

    pub fn sign(&self, request: &CertificateParams) -> Credential {
        let key = KeyPair::generate().unwrap();
        Credential {
            certificate: request.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Kafka's settings for a node or a client that trusts this authority and shows `own`.
    pub fn settings(&self, own: Option<&Credential>) -> Vec<(&'static str, String)> {
        let mut settings = vec![("ssl.truststore.certificates", self.pem())];
        if let Some(own) = own {
            settings.push(("ssl.keystore.key", own.key.clone()));
            settings.push(("ssl.keystore.certificate.chain", own.certificate.clone()));
        }
        settings
    }

    pub fn client(&self, own: Option<&Credential>) -> Arc<ClientConfig> {
        client_with(&self.settings(own))
    }
}

pub fn client_with(settings: &[(&str, String)]) -> Arc<ClientConfig> {
    let get = |key: &str| Some(settings.iter().find(|(name, _)| *name == key)?.1.clone());
    client_config(&get).unwrap()
}
