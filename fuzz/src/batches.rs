//! One batch in any codec, as a producer sends it and as a log holds it.

use bobbin::batch::{
    self, Builder, Codec, Compression, Damage, HEADER_BYTES, Header, Identity, Marker, Outcome,
    Recompression, Rules, Sieve,
};
use bobbin::model::{Offset, Timestamp};

use crate::tagged;

pub const NOW: Timestamp = Timestamp(1_000_000);
pub const CODECS: [Codec; 5] = [
    Codec::None,
    Codec::Gzip,
    Codec::Snappy,
    Codec::Lz4,
    Codec::Zstd,
];

pub const RULES: Rules = Rules {
    max_bytes: 1 << 20,
    max_decompressed: 1 << 20,
    log_append_time: false,
    before_max_ms: i64::MAX,
    after_max_ms: 3_600_000,
    keys_required: false,
    produce_version: 13,
};

pub fn sample(codec: Codec) -> Vec<u8> {
    Builder::new(codec)
        .record(NOW, Some(b"key"), Some(&[7; 100]))
        .record(Timestamp(NOW.0 + 5), Some(b"gone"), None)
        .finish()
}

pub fn marker(producer: Identity, outcome: Outcome) -> Vec<u8> {
    let marker = Marker {
        producer,
        outcome,
        coordinator_epoch: 1,
    };
    marker.to_batch(NOW)
}

/// Renews the checksums of the batches that follow each other from the first byte on.
pub fn seal(mut bytes: &mut [u8]) {
    while let Ok(header) = Header::parse(bytes)
        && let Some(batch) = bytes.split_off_mut(..header.size())
    {
        let checksum = batch::crc32c(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::from_iter(
        (0..)
            .zip(CODECS)
            .map(|(n, codec)| tagged(n * 9, sample(codec))),
    );
    seeds.push(tagged(0, marker(Identity::new(1, 0), Outcome::Commit)));
    seeds
}

type Contents = Vec<(Offset, Option<Vec<u8>>, Option<Vec<u8>>)>;

fn contents(batch: &[u8]) -> Result<Contents, Damage> {
    let mut all = Vec::new();
    batch::for_each_record(batch, |record| {
        let [key, value] = [record.key, record.value].map(|bytes| bytes.map(<[u8]>::to_vec));
        all.push((record.offset, key, value));
    })?;
    Ok(all)
}

/// The first byte chooses the topic's settings.
pub fn run(input: &[u8]) {
    let Some((&choice, batch)) = input.split_first().filter(|it| it.1.len() >= HEADER_BYTES) else {
        return;
    };
    let mut batch = batch.to_vec();
    let length = batch.len() as i32 - 12;
    batch[8..12].copy_from_slice(&length.to_be_bytes());
    seal(&mut batch);
    let rules = Rules {
        log_append_time: choice & 0x40 != 0,
        keys_required: choice & 0x80 != 0,
        ..RULES
    };
    let valid = match batch::validate(&batch, &rules, NOW) {
        Ok(valid) => valid,
        Err(refusal) if refusal == Damage::Expansion.into() => return,
        Err(_) => return read_stored(&batch),
    };
    let stored = [valid.header.as_bytes(), valid.body].concat();
    batch::verify(&stored).unwrap();
    let records = contents(&stored).unwrap();
    assert_eq!(records.len(), valid.header.record_count() as usize);
    read_stored(&stored);

    let codec = CODECS[usize::from(choice) % CODECS.len()];
    let target = Compression { codec, level: 1 };
    let work = Recompression::new(valid.header, valid.body, target, 8 << 20).unwrap();
    let (header, body) = work.run(valid.body).unwrap();
    let recompressed = [header.as_bytes(), &body[..]].concat();
    batch::verify(&recompressed).unwrap();
    assert_eq!(contents(&recompressed).unwrap(), records);
}

/// A disk or a leader may hold what no producer could have sent.
fn read_stored(batch: &[u8]) {
    let Ok(header) = batch::verify(batch) else {
        return;
    };
    Marker::read(&header, &batch[HEADER_BYTES..]);
    let _ = batch::find_by_time(batch, Offset(1), NOW);
    let mut sieve = Sieve::default();
    if let Ok(kept) = sieve.sift(batch, |record| record.offset.0 % 2 == 1, Some(NOW)) {
        batch::verify(kept.batch).unwrap();
        assert_eq!(contents(kept.batch).unwrap().len(), kept.records as usize);
    }
}
