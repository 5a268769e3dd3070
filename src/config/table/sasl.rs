//! The settings of SASL, and of who may pass for a node.

use super::Fallback::{self, Derived, Value};
use super::Kind::{self, Bool, Int, Long, Password, Text};
use super::Setting;

const MAX: i32 = i32::MAX;
const NONE: Fallback = Derived("none");

const NO_CLASSES: &str = "Java classes cannot run here. Remove it, and Bobbin does what Kafka's \
    own classes do, but for accepting unsigned tokens";
const NO_NEED: &str = "Kafka's own classes are built in.";

const SERVER_HANDLERS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
];
const LOGIN_HANDLERS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
];
const CLIENT_HANDLERS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.authenticator.SaslClientCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.internals.OAuthBearerSaslClientCallbackHandler",
];
const LOGINS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.authenticator.DefaultLogin",
];
const VALIDATORS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
    "org.apache.kafka.common.security.oauthbearer.BrokerJwtValidator",
];
const RETRIEVERS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
    "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
];
const PRINCIPAL_BUILDERS: &[&str] = &[
    "",
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
];

const fn class(name: &'static str, known: &'static [&'static str]) -> Setting {
    Setting::inactive(name, Text("class"), Value(""), NO_NEED).only(known, NO_CLASSES)
}

/// It may also follow `listener.name.NAME.`, or that and a mechanism.
const fn scoped(name: &'static str, kind: Kind, default: Fallback, doc: &'static str) -> Setting {
    Setting::active(name, kind, default, doc).per_listener()
}

#[rustfmt::skip]
pub const SASL: &[Setting] = &[
    Setting::active("sasl.mechanism.inter.broker.protocol", Text("mechanism"), Value("GSSAPI"),
        "How a node [logs in](sasl.md#nodes) on an inter-broker listener that uses SASL."),
    Setting::active("sasl.mechanism.controller.protocol", Text("mechanism"), Value("GSSAPI"),
        "Likewise on the controller listener."),
    Setting::active("sasl.scram.initial.users", Password, NONE,
        "[The first users](sasl.md#the-first-users), as in \
         `SCRAM-SHA-512=[name=admin,password=...]`. Each name counts once in a cluster's life."),
    Setting::active("peer.principals", Text("principals"), NONE,
        "Who may [pass for a node](security.md#nodes) besides the node's own SASL user, with \
         semicolons between them: `User:CN=node1;User:CN=node2`."),
    Setting::active("allow.unauthenticated.peers", Bool, Value("false"),
        "Start although clients must authenticate and [other nodes need not](security.md#nodes)."),

    scoped("sasl.enabled.mechanisms", Text("list"), Value("GSSAPI"),
        "What a [SASL listener](sasl.md) offers, of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512` and \
         `OAUTHBEARER`. Such a listener does not start with the default."),
    scoped("sasl.jaas.config", Password, NONE,
        "A login module with the users of PLAIN, and with what the node itself logs in."),
    scoped("connections.max.reauth.ms", Long(0), Value("0"),
        "A client has to log in again after this long; 0 means never."),
    scoped("connection.failed.authentication.delay.ms", Int(0, MAX), Value("100"),
        "How long the answer to a failed login is held back."),
    scoped("sasl.server.max.receive.size", Int(4096, MAX), Value("65536"),
        "The longest request with a bearer token. Others before a login have 4 KiB. Kafka's \
         default is 524288."),
    scoped("sasl.oauthbearer.jwks.endpoint.url", Text("URL"), NONE,
        "Where the keys that sign tokens are: `https:`, `http:` or `file:`."),
    scoped("sasl.oauthbearer.jwks.endpoint.refresh.ms", Long(1), Value("3600000"),
        "How often they are read again."),
    scoped("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", Long(1), Value("100"),
        "The first pause after that has failed."),
    scoped("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", Long(1), Value("10000"),
        "The longest pause. A token with an unknown key has them read again at most this often."),
    scoped("sasl.oauthbearer.expected.issuer", Text("text"), NONE,
        "A token's `iss`."),
    scoped("sasl.oauthbearer.expected.audience", Text("list"), NONE,
        "A token's `aud` must have one of these."),
    scoped("sasl.oauthbearer.allow.unverified.issuer", Bool, Value("false"),
        "Start without an expected issuer, and accept any."),
    scoped("sasl.oauthbearer.allow.unverified.audience", Bool, Value("false"),
        "Start without an expected audience, and accept any."),
    scoped("sasl.oauthbearer.clock.skew.seconds", Int(0, MAX), Value("30"),
        "How long before its `nbf` and after its `exp` a token is accepted."),
    scoped("sasl.oauthbearer.sub.claim.name", Text("text"), Value("sub"),
        "The claim that has the user's name."),
    scoped("sasl.oauthbearer.token.endpoint.url", Text("URL"), NONE,
        "Where a node gets its own token, if nodes log in with OAUTHBEARER."),
    scoped("sasl.oauthbearer.client.credentials.client.id", Text("text"), NONE,
        "Its client id there."),
    scoped("sasl.oauthbearer.client.credentials.client.secret", Password, NONE,
        "Its secret there."),
    scoped("sasl.oauthbearer.scope", Text("text"), NONE,
        "The scope that it asks for."),

    class("sasl.server.callback.handler.class", SERVER_HANDLERS),
    class("sasl.login.callback.handler.class", LOGIN_HANDLERS),
    class("sasl.client.callback.handler.class", CLIENT_HANDLERS),
    class("principal.builder.class", PRINCIPAL_BUILDERS),
    class("sasl.login.class", LOGINS),
    class("sasl.oauthbearer.jwt.validator.class", VALIDATORS),
    class("sasl.oauthbearer.jwt.retriever.class", RETRIEVERS),
];
