"""The bytes that reach the device for each byte that is produced."""

import argparse

from tests.harness import Bobbin, requests
from tests.harness.protocol import call

from ..client import run_bench, settled_usage
from ..measure import await_deletion, started_bobbin
from ..site import Site
from ..table import MET, grid

_APPEND_KB = (1, 4, 16, 64, 128, 256, 1000)
_LARGE_KB, _MAX_WHEN_LARGE = 256, 1.1

# Several times the journal, so that checkpoints have their share.
_MAX_RECORDS = 2_000_000
_TOPIC = "appends"


def _line(site: Site, node: Bobbin, kilobytes: int, seconds: float) -> list[str | float]:
    """Counts until a clean stop, which writes all that the node had put off."""
    load = f"produce --batch-size {kilobytes * 1024} --no-verify"
    before = settled_usage(node)
    run = run_bench(site, node, _TOPIC, f"{load} --records {_MAX_RECORDS} --duration {seconds}")
    node.stop()
    written = (settled_usage(node) - before).written_bytes
    if not written:
        raise OSError(f"/proc/diskstats has no device for {site.data_dir}")
    node.start()
    call(node.address, requests.delete_topic(_TOPIC))
    await_deletion(node, _TOPIC)
    produced = run.report["produce"]["whole_run"]
    ratio = written / produced["bytes"]
    met = ratio <= _MAX_WHEN_LARGE if kilobytes >= _LARGE_KB else None
    return [produced["bytes"] / produced["batches"], run.figures()["mb_per_s"], ratio, MET[met]]


def measure(site: Site, args: argparse.Namespace) -> str:
    with started_bobbin(site) as node:
        # What a new journal's first lap costs is paid only once.
        _line(site, node, _APPEND_KB[2], args.seconds)
        lines = [_line(site, node, kilobytes, args.seconds) for kilobytes in _APPEND_KB]
    titles = ["Append, B:", "MB/s:", "Device bytes per byte:", f"At most {_MAX_WHEN_LARGE}"]
    return f"Four producers at their top rate, over 16 partitions.\n\n{grid(titles, lines)}"
