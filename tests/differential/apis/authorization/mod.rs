//! The stories that need an authorizer, and are therefore ignored unless asked for.
//!
//! They use the SASL listeners, whose PLAIN users have their names as passwords:
//! the super user `admin`, `ann`, `bob`, and `u0` to `u63`.

mod acls;
mod admin;
mod clients;
mod matrix;
mod rules;

use bobbin::model::acl::{Operation, PatternType, Permission, ResourceType};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::{
    CreateAclsRequest, DescribeAclsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
};

use crate::rig::{Session, compare_on, eventually, text};

/// In a filter's fields.
const ANY: i8 = 1;

/// The story begins as `admin`.
fn compare_secured(name: &str, story: impl Fn(&mut Session) + Sync) {
    compare_on("SASL_", name, |s| {
        s.become_user("admin");
        story(s);
    });
}

/// For a literal name, from any host.
fn allow(user: &str, operation: Operation, kind: ResourceType, name: &str) -> AclCreation {
    AclCreation::default()
        .with_resource_type(kind as i8)
        .with_resource_pattern_type(PatternType::Literal as i8)
        .with_resource_name(text(name))
        .with_principal(text(&format!("User:{user}")))
        .with_host(text("*"))
        .with_operation(operation as i8)
        .with_permission_type(Permission::Allow as i8)
}

fn prefixed(acl: AclCreation) -> AclCreation {
    acl.with_resource_pattern_type(PatternType::Prefixed as i8)
}

fn denied(acl: AclCreation) -> AclCreation {
    acl.with_permission_type(Permission::Deny as i8)
}

fn exactly(acl: &AclCreation) -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(acl.resource_type)
        .with_pattern_type_filter(acl.resource_pattern_type)
        .with_resource_name_filter(Some(acl.resource_name.clone()))
        .with_principal_filter(Some(acl.principal.clone()))
        .with_host_filter(Some(acl.host.clone()))
        .with_operation(acl.operation)
        .with_permission_type(acl.permission_type)
}

impl Session {
    fn become_user(&mut self, user: &str) {
        self.reconnect();
        self.log_in(user);
    }

    fn log_in(&mut self, user: &str) {
        self.call(
            1,
            &SaslHandshakeRequest::default().with_mechanism(text("PLAIN")),
        );
        let token = format!("\0{user}\0{user}");
        let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
        assert_eq!(self.call(2, &request).error_code, 0);
    }

    /// Returns once they hold.
    fn grant(&mut self, acls: &[AclCreation]) {
        let reply = self.call(3, &CreateAclsRequest::default().with_creations(acls.into()));
        assert!(reply.results.iter().all(|r| r.error_code == 0), "{reply:?}");
        acls.iter().for_each(|acl| self.until_listed(acl, true));
    }

    fn revoke(&mut self, acls: &[AclCreation]) {
        self.call(3, &acls::deletion(acls.iter().map(exactly)));
        acls.iter().for_each(|acl| self.until_listed(acl, false));
    }

    fn until_listed(&mut self, acl: &AclCreation, wanted: bool) {
        eventually("the broker has the change of the ACLs", || {
            (self.call(3, &exactly(acl)).resources.is_empty() != wanted).then_some(())
        });
    }
}
