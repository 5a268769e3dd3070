//! What the kernel knows of the process and its disks. It is asked at each scrape.

use std::path::PathBuf;
use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

/// Has the data directories.
#[derive(Debug)]
pub(super) struct ProcessCollector(pub Vec<PathBuf>);

impl Collector for ProcessCollector {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let io = fs::read_to_string("/proc/self/io").unwrap_or_default();
        for (name, key, help) in [
            (
                "disk_read_bytes",
                "read_bytes:",
                "Bytes read from disks, and not from the page cache.",
            ),
            (
                "disk_written_bytes",
                "write_bytes:",
                "Bytes written to disks.",
            ),
        ] {
            if let Some(bytes) = field(&io, key) {
                out.encode_descriptor(name, help, None, MetricType::Counter)?
                    .encode_counter::<NoLabelSet, _, u64>(&bytes, None)?;
            }
        }
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        if let Some(kibibytes) = field(&status, "VmRSS:") {
            let help = "The process's resident memory.";
            out.encode_descriptor("resident_bytes", help, None, MetricType::Gauge)?
                .encode_gauge(&(kibibytes << 10))?;
        }
        let spaces = Vec::from_iter(self.0.iter().filter_map(|directory| {
            let space = rustix::fs::statvfs(directory).ok()?;
            let bytes = [space.f_bavail, space.f_blocks].map(|blocks| blocks * space.f_frsize);
            Some((directory.to_string_lossy(), bytes))
        }));
        let series = [
            (
                "disk_free_bytes",
                "Free space of the data directory's file system.",
            ),
            (
                "disk_size_bytes",
                "The size of the data directory's file system.",
            ),
        ];
        for (place, (name, help)) in series.into_iter().enumerate() {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (directory, bytes) in &spaces {
                (family.encode_family(&[("directory", &**directory)])?)
                    .encode_gauge(&bytes[place])?;
            }
        }
        Ok(())
    }
}

fn field(text: &str, key: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}
