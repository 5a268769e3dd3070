//! DeleteGroups.

use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::describe_groups::describe;
use super::groups::{commit, join};
use super::offset_fetch::fetch;
use crate::rig::{Aliases, Normalise, compare, versions};

impl Normalise for DeleteGroupsResponse {
    fn normalise(&mut self, _: &mut Aliases) {
        self.results.sort_by_key(|result| result.group_id.clone());
    }
}

fn delete(groups: &[&GroupId]) -> DeleteGroupsRequest {
    DeleteGroupsRequest::default().with_groups_names(groups.iter().copied().cloned().collect())
}

#[test]
fn only_empty_groups_are_deleted() {
    compare("delete-groups", |s| {
        let topic = s.create_topic("t", 1, &[]);
        let [classic, simple, missing] = ["classic", "simple", "missing"].map(|name| s.group(name));
        let member = s.sole_member(&join(&classic), "");
        let consumer = s.sole_consumer("modern", &topic, 1);
        let all = [&classic, &simple, &missing, &consumer.group];
        for v in versions::<DeleteGroupsRequest>() {
            s.call(8, &commit(&simple, &topic, &[(0, 1)]));
            s.step("with members, simple and missing", v, &delete(&all));
            s.step("the deleted offsets", 8, &fetch(8, &simple, None));
            s.step("no groups", v, &delete(&[]));
        }
        s.call(2, &member.leave());
        s.call(1, &consumer.at(-1).beat());
        s.step("once they are empty", 2, &delete(&all));
        s.step("afterwards", 6, &describe(&all));
    });
}
