//! Topics with a `compression.type`. Two encoders need not give the same bytes, so what is
//! compared is each batch's codec and records.

use bobbin::batch::{self, Builder, Codec};
use kafka_protocol::messages::FetchRequest;

use super::{fetch, produce};
use crate::rig::{compare, time, versions};

#[test]
fn batches_are_stored_in_the_topics_codec() {
    compare("compression", |s| {
        for target in ["uncompressed", "gzip", "snappy", "lz4", "zstd"] {
            let topic = s.create_topic(target, 1, &[("compression.type", target)]);
            let many = Vec::from_iter(0..3000);
            for codec in Codec::ALL {
                for times in [&[1, 3, 2][..], &many] {
                    let batch = produce::builder(codec, times).finish();
                    s.step(target, 9, &produce::request(&topic, 0, batch));
                }
            }
            let mut reply = s.call(12, &fetch::request(&topic, &[(0, 0)]));
            let records = reply.responses[0].partitions[0].records.take().unwrap();
            for item in batch::split(&records) {
                let (header, bytes) = item.unwrap();
                batch::verify(bytes).unwrap();
                let mut content = String::new();
                batch::for_each_record(bytes, |record| content += &format!("{record:?}")).unwrap();
                let content = batch::crc32c(content.as_bytes());
                let (last, latest) = (header.last_offset(), header.max_timestamp());
                s.note(
                    target,
                    format!("{} {last} {latest} {content}", header.codec()),
                );
            }
        }
    });
}

#[test]
fn the_size_limit_holds_after_recompression_too() {
    compare("compression-size", |s| {
        let settings = [
            ("compression.type", "uncompressed"),
            ("max.message.bytes", "1000"),
        ];
        let topic = s.create_topic("t", 1, &settings);
        for size in [900, 1000, 100_000] {
            let mut builder = Builder::new(Codec::Zstd);
            let batch = builder.record(time(1), None, Some(&vec![0; size])).finish();
            s.step(
                &format!("{size} zeros"),
                9,
                &produce::request(&topic, 0, batch),
            );
        }
    });
}

#[test]
fn a_zstd_topic_serves_versions_from_before_zstd() {
    compare("compression-zstd", |s| {
        let topic = s.create_topic("t", 1, &[("compression.type", "zstd")]);
        s.step(
            "an old producer",
            3,
            &produce::request(&topic, 0, produce::batch(&[1])),
        );
        for v in versions::<FetchRequest>() {
            let mut reply = s.call(v, &fetch::request(&topic, &[(0, 0)]));
            let records = reply.responses[0].partitions[0].records.take().unwrap();
            s.record("an old consumer", v, Some(reply));
            s.note(
                "its codec",
                batch::Header::parse(&records).map(|h| h.codec()),
            );
        }
    });
}
