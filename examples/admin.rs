//! Creates a topic, changes it, gives a group its offsets there, and removes both again.
//!
//! `cargo run --example admin -- localhost:9092`

use bobbin::client::admin::{ConfigEdit, ConfigResource, NewTopic, Position};
use bobbin::client::{Admin, Config, Error};

const NAME: &str = "admin-example";

fn main() -> Result<(), Error> {
    let servers = std::env::args().nth(1);
    let admin = Admin::new(&Config::new(servers.as_deref().unwrap_or("localhost:9092")))?;

    let topic = NewTopic {
        partitions: Some(3),
        ..NewTopic::named(NAME)
    };
    admin.create_topic(topic).wait()?;
    let a_day = ConfigEdit::Set("retention.ms".into(), "86400000".into());
    let resource = ConfigResource::Topic(NAME.into());
    admin.alter_configs(resource, [a_day]).wait()?;

    let topic = admin.describe_topic(NAME).wait()?;
    let ends = admin
        .offsets(topic.partition_names(), Position::End)
        .wait()?;
    admin.set_group_offsets(NAME, ends).wait()?;
    for (partition, offset) in admin.group_offsets([NAME]).wait()?.remove(0)? {
        println!("the group starts {partition} at offset {offset}");
    }

    admin.delete_group(NAME).wait()?;
    admin.delete_topic(NAME).wait()
}
