//! A data directory on the fake disk with one file changed: it is recovered, and then used.

pub mod checkpoint;
pub mod journal;
pub mod segment;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin::batch::{self, Builder, Codec, HEADER_BYTES, Header, Identity, Outcome};
use bobbin::model::{LeaderEpoch, Offset, PartitionId, Timestamp, TopicId};
use bobbin::runtime::{Access, FileSystem, Pool};
use bobbin::storage::{
    AppendPolicy, CompactionPolicy, Durability, Environment, KeyMemory, Limits, Log, Recovery,
    Reserve, RetentionPolicy, RollPolicy, Scrub, Store, Unavailable, Want, recover,
};

use crate::batches::{NOW, marker, sample};
use crate::fake_disk::{Executor, FakeDisk, FakeFs};

const NAME: &str = "t-0";

/// Enough for the cleaner to run. A file that is to grow further is refused.
const DISK_BYTES: u64 = 80 << 20;

const POLICY: AppendPolicy = AppendPolicy {
    roll: RollPolicy {
        bytes: 600,
        index_bytes: 1 << 20,
        age_ms: i64::MAX,
    },
    index_interval: 100,
    durability: Durability::Flush,
    producer_expiry_ms: i64::MAX,
    is_essential: false,
};

const COMPACTION: CompactionPolicy = CompactionPolicy {
    min_dirty_ratio: 0.0,
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    tombstone_ms: 0,
    tombstones_before: Offset::MAX,
    segment_bytes: 2000,
};

thread_local! {
    static POOL: Pool = Pool::new(64 << 20);
}

type Files = BTreeMap<PathBuf, Vec<u8>>;

fn partition() -> PartitionId {
    let topic = TopicId(Default::default());
    PartitionId { topic, index: 0 }
}

/// Renews the length and the checksum of a small file or a state.
fn seal_envelope(bytes: &mut [u8]) {
    if bytes.len() >= 8 {
        let length = bytes.len() as u32;
        bytes[4..8].copy_from_slice(&length.to_le_bytes());
        seal_front(bytes);
    }
}

/// The first four bytes become the checksum of the others.
fn seal_front(bytes: &mut [u8]) {
    let checksum = batch::crc32c(&bytes[4..]);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
}

/// Starts on `files`, and gives the partition to `work` if it opens. Returns the disk.
fn start(
    files: &Files,
    work: impl AsyncFnOnce(Rc<Store>, Rc<Log>) -> Result<(), Unavailable> + 'static,
) -> FakeFs {
    let (fs, root) = (FakeFs::new(0), Path::new("/"));
    for (path, bytes) in files {
        fs.create_dir(path.parent().unwrap()).unwrap();
        fs.open(path, Access::Write).unwrap();
        fs.damage(path, |content| content.clone_from(bytes));
    }
    fs.set_capacity(DISK_BYTES);
    let reserve = Reserve::open(Arc::new(fs.clone()), root).unwrap();
    let recovered = recover(&Recovery {
        fs: &reserve,
        root,
        dir_name: &|id| (id == partition()).then(|| NAME.into()),
        // The next start's is another.
        salts: &[files.len() as u64],
        journal_bytes: 64 << 10,
        accept_loss: false,
        now: NOW,
        deferral: None,
    });
    let Ok(mut journals) = recovered else {
        return fs;
    };
    let executor = Executor::new(0);
    let environment = Environment {
        root: root.into(),
        reserve,
        backlog: Default::default(),
        disk: Rc::new(FakeDisk(executor.clone())),
        pool: POOL.with(Pool::clone),
        metrics: Arc::default(),
    };
    let store = Store::start(environment, Limits::new(2 << 20, 8, 1), journals.remove(0));
    let is_done = Rc::new(Cell::new(false));
    let done = is_done.clone();
    executor.spawn(async move {
        if let Ok(log) = store.open(partition(), NAME, NOW).await {
            log.bound_high_watermark(Offset::MAX);
            let _ = work(store, log).await;
        }
        done.set(true);
    });
    while !is_done.get() {
        assert!(
            executor.step() && executor.now() < Duration::from_secs(600),
            "it hangs"
        );
    }
    executor.clear();
    fs
}

async fn append(store: &Rc<Store>, log: &Rc<Log>, batch: Vec<u8>) -> Result<(), Unavailable> {
    store.admit(log, batch.len(), &POLICY).await?;
    let mut header = Header::parse(&batch).unwrap();
    let end = log.end_offset();
    header.stamp(end, LeaderEpoch((end.0 / 8).min(9) as i32));
    let ticket = store.append(log, (&header, &batch[HEADER_BYTES..]), &POLICY, NOW);
    log.commit(ticket).await
}

/// Three segments with plain batches, an aborted transaction and an open one. Unless it `is_closed`,
/// the journal has them.
fn specimen(is_closed: bool) -> Files {
    let fs = start(&Files::new(), async move |store, log| {
        let producer = Identity::new(7, 0);
        for round in 0..3 {
            let transactional = Builder::new(Codec::None)
                .transactional(producer, round)
                .record(NOW, Some(b"k"), Some(b"v"))
                .finish();
            let mut batches = vec![sample(Codec::None), sample(Codec::Lz4), transactional];
            batches.extend((round < 2).then(|| marker(producer, Outcome::commit_if(round == 0))));
            for batch in batches {
                append(&store, &log, batch).await.unwrap();
            }
        }
        if is_closed {
            store.close().await.unwrap();
        }
        Ok(())
    });
    let mut files = Files::new();
    for dir in ["/", "/roster", "/t-0"].map(Path::new) {
        for path in fs
            .list(dir)
            .unwrap_or_default()
            .iter()
            .map(|name| dir.join(name))
        {
            if fs.open(&path, Access::Read).is_ok() && !path.ends_with("reserve") {
                let bytes = fs.bytes(&path);
                files.insert(path, bytes);
            }
        }
    }
    files
}

/// Does all that a broker does with a partition. Any step may be refused.
fn exercise(files: &Files) {
    start(files, async |store, log| {
        let (start, end) = (log.start_offset(), log.end_offset());
        let middle = Offset(start.0.midpoint(end.0));
        for (offset, before) in [(start, Offset::MAX), (start, middle), (middle, Offset::MAX)] {
            let want = Want {
                offset,
                before,
                max_bytes: 300,
                at_least_one: true,
                files: false,
            };
            let _ = store.read(&log, want, &mut Vec::new()).await;
            let _ = store.read_committed(&log, want, &mut Vec::new()).await;
        }
        let _ = store.find_by_time(&log, Timestamp(NOW.0 + 1)).await;
        let _ = store.find_latest_time(&log).await;
        if let Some(mut scrub) = Scrub::of(&log, start) {
            store.scrub(&log, &mut scrub).await?;
        }
        append(&store, &log, sample(Codec::None)).await?;
        append(&store, &log, marker(Identity::new(7, 0), Outcome::Abort)).await?;
        let _ = store.truncate(&log, middle, NOW).await;
        log.bound_high_watermark(Offset::MAX);
        let memory = KeyMemory {
            bytes: 4096,
            secret: [0; 16],
        };
        store.compact(&log, &COMPACTION, memory, NOW).await?;
        let retention = RetentionPolicy {
            age_ms: Some(1000),
            bytes: Some(1),
        };
        store.retain(&log, &retention, NOW).await?;
        store.close().await
    });
}
