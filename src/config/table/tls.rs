//! The settings of TLS. Each can be given for one listener, after `listener.name.NAME.`.

use super::Fallback::{self, Derived, Value};
use super::Kind::{self, Bool, OneOf, Password, Text};
use super::Setting;

const NONE: Fallback = Derived("none");
const STORE_TYPE: Kind = OneOf(&["JKS", "PKCS12", "PEM"]);
const BY_CONTENT: &str = "A store's content says what it is.";

const fn fixed(name: &'static str, kind: Kind, default: Fallback, doc: &'static str) -> Setting {
    Setting::active(name, kind, default, doc).per_listener()
}

/// Clients can change it for one listener of one node.
const fn store(name: &'static str, kind: Kind, doc: &'static str) -> Setting {
    fixed(name, kind, NONE, doc).dynamic()
}

const fn store_type(name: &'static str) -> Setting {
    let setting = Setting::inactive(name, STORE_TYPE, Value("JKS"), BY_CONTENT);
    setting.per_listener().dynamic()
}

#[rustfmt::skip]
pub const TLS: &[Setting] = &[
    fixed("ssl.client.auth", OneOf(&["required", "requested", "none"]), Value("none"),
        "Whether [TLS](tls.md) clients show a certificate. A `SASL_SSL` listener heeds it only \
         under its own prefix."),
    fixed("ssl.principal.mapping.rules", Text("rules"), Value("DEFAULT"),
        "How a certificate's subject becomes a [user's name](tls.md#principals)."),
    fixed("ssl.enabled.protocols", Text("list"), Value("TLSv1.2,TLSv1.3"),
        "Older versions in the list are passed over."),
    fixed("ssl.protocol", Text("name"), Value("TLSv1.3"),
        "`TLSv1.2` keeps connections to other nodes at that version."),
    fixed("ssl.cipher.suites", Text("list"), Derived("all"),
        "Which of the [offered suites](tls.md#protocols-and-cipher-suites) may be used."),
    fixed("ssl.endpoint.identification.algorithm", OneOf(&["https", ""]), Value("https"),
        "If empty, another node's certificate need not have the host name that was dialled."),
    fixed("ssl.allow.dn.changes", Bool, Value("false"),
        "Whether a reload may change the certificate's subject."),
    fixed("ssl.allow.san.changes", Bool, Value("false"),
        "Whether a reload may drop one of the certificate's alternative names."),

    store("ssl.keystore.location", Text("path"),
        "A PKCS#12 or PEM file with the node's key and certificates. Like all `ssl.` keys here, \
         it is dynamic only for one node, with a listener's prefix."),
    store("ssl.keystore.password", Password, "Opens a PKCS#12 key store."),
    store("ssl.key.password", Password, "Opens an encrypted PEM key."),
    store("ssl.keystore.key", Password, "The key as PEM text, in place of a file."),
    store("ssl.keystore.certificate.chain", Password, "That key's certificates as PEM text."),
    store("ssl.truststore.location", Text("path"),
        "A PKCS#12 or PEM file with the certificates that clients' and other nodes' must lead to."),
    store("ssl.truststore.password", Password, "Opens a PKCS#12 trust store."),
    store("ssl.truststore.certificates", Password, "Those as PEM text, in place of a file."),
    store_type("ssl.keystore.type"),
    store_type("ssl.truststore.type"),

    Setting::inactive("ssl.engine.factory.class", Text("class"), NONE, "").only(
        &["", "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"],
        "Java plug-ins cannot run here. Remove it, and name the stores with ssl.keystore.location \
         and ssl.truststore.location"),
];
