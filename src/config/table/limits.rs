//! The settings of quotas, and the limits on connections.

use super::Fallback::Value;
use super::Kind::{AddressCounts, Int, Text};
use super::Setting;

const MAX: i32 = i32::MAX;

#[rustfmt::skip]
pub const LIMITS: &[Setting] = &[
    Setting::active("max.connections", Int(0, MAX), Value("2147483647"),
        "Most [connections](limits.md#connections) of the whole node, or after \
         `listener.name.NAME.` of that listener. Other nodes may go beyond it. Lowering it closes \
         none.")
        .dynamic(),
    Setting::active("max.connection.creation.rate", Int(0, MAX), Value("2147483647"),
        "Most new connections a second of the whole node, or after `listener.name.NAME.` of that \
         listener.")
        .dynamic(),
    Setting::active("max.connections.per.ip", Int(0, MAX), Value("2147483647"),
        "Most connections from one address. A client opens one to each core that it uses.")
        .dynamic(),
    Setting::active("max.connections.per.ip.overrides", AddressCounts, Value(""),
        "Addresses with a limit of their own.")
        .dynamic(),
    Setting::active("connections.max.handshake.ms", Int(1, MAX), Value("10000"),
        "A connection is closed that takes longer for its TLS handshake and its login together."),
    Setting::active("quota.window.num", Int(1, MAX), Value("11"),
        "A client may save up its [quota](limits.md#quotas) for one window less than this, and \
         for at least one."),
    Setting::active("quota.window.size.seconds", Int(1, MAX), Value("1"),
        "The length of a window, and the longest throttle for request time or a new connection."),
    Setting::inactive("client.quota.callback.class", Text("class"), Value(""), "")
        .only(&[""], "Java plug-ins cannot run here, so its quotas would not be enforced. \
            Remove it, and set quotas with kafka-configs"),
];
