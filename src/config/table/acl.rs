//! The settings of authorization.

use super::Fallback::{Derived, Value};
use super::Kind::{Bool, Text};
use super::Setting;

const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[rustfmt::skip]
pub const ACL: &[Setting] = &[
    Setting::active("authorizer.class.name", Text("class"), Derived("none"),
        "`org.apache.kafka.metadata.authorizer.StandardAuthorizer` turns [ACLs](acls.md) on. \
         Without it, every client may do everything.")
        .only(&["", STANDARD_AUTHORIZER],
            "Java plug-ins cannot run here, so its rules would not be enforced. \
             Name org.apache.kafka.metadata.authorizer.StandardAuthorizer to use ACLs"),
    Setting::active("super.users", Text("principals"), Derived("none"),
        "Those whom no ACL restricts, with semicolons between them: `User:admin;User:node`."),
    Setting::active("allow.everyone.if.no.acl.found", Bool, Value("false"),
        "Whether a resource that no ACL takes in is open to all, and not only to `super.users`."),
];
