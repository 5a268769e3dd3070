//! ListGroups.

use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::groups::{commit, join};
use crate::rig::{Aliases, Normalise, compare, text, versions};

impl Normalise for ListGroupsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.groups.sort_by_key(|group| group.group_id.clone());
    }
}

#[test]
fn groups_are_listed_by_state_and_type() {
    compare("list-groups", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let (classic, simple) = (s.group("classic"), s.group("simple"));
        s.sole_member(&join(&classic), "");
        s.call(8, &commit(&simple, &topic, &[(0, 1)]));
        s.sole_consumer("modern", &topic, 1);
        let prefix = s.name("");
        let mut list = |label, v, states: &[&str], types: &[&str]| {
            let request = ListGroupsRequest::default()
                .with_states_filter(states.iter().map(|state| text(state)).collect())
                .with_types_filter(types.iter().map(|kind| text(kind)).collect());
            let mut reply = s.call(v, &request);
            reply
                .groups
                .retain(|group| group.group_id.starts_with(prefix.as_str()));
            s.record(label, v, Some(reply));
        };
        for v in versions::<ListGroupsRequest>() {
            list("all", v, &[], &[]);
        }
        list("a state in other letters", 4, &[" sTABLE "], &[]);
        list("an unknown state", 4, &["asleep"], &[]);
        list("a type", 5, &[], &["Consumer"]);
        list("both", 5, &["Empty", "Dead"], &["classic", "share"]);
        list("an unknown type", 5, &[], &["odd"]);
    });
}
