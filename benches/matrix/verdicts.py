"""Holds a row's figures against the targets. Kafka's figure is that of its better settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from ..measure import Figures
from .results import BOBBIN, KAFKAS, SHARES, Result

MIN_RATIO = 2
MIN_SHARE_OF_LIMIT = 0.85
MAX_OVER_BARE_CPU = 1.15
MAX_OVER_BARE_LATENCY = 1.5

# From this share of a core on, a client is what limits the rate.
BUSY_CLIENT_PERCENT = 85

PERCENTILES = ("p99", "p99_9")


def values(runs: Sequence[Figures] | None, key: str) -> list[float]:
    return [run[key] for run in runs or () if key in run]


def middle(runs: Sequence[Figures] | None, key: str) -> float | None:
    return median(found) if (found := values(runs, key)) else None


@dataclass(frozen=True)
class Throughput:
    """The shares are of the disk's and of loopback's limit."""

    ratio: float | None
    shares: Mapping[str, float]

    @property
    def met(self) -> list[str]:
        """The alternatives that are."""
        by_ratio = [f"{MIN_RATIO} times"] if self.ratio and self.ratio >= MIN_RATIO else []
        return by_ratio + [key for key, share in self.shares.items() if share >= MIN_SHARE_OF_LIMIT]


@dataclass(frozen=True)
class Cost:
    """A figure that is to be low. `kafka` and `bobbin` have each run's."""

    kafka: Sequence[float]
    bobbin: Sequence[float]
    bare: float | None
    max_over_bare: float

    @property
    def met(self) -> list[str]:
        bounds = {
            "half": median(self.kafka) / MIN_RATIO if self.kafka else None,
            "bare": self.bare * self.max_over_bare if self.bare else None,
        }
        own = median(self.bobbin) if self.bobbin else float("inf")
        return [name for name, bound in bounds.items() if bound is not None and own <= bound]

    @property
    def is_missed(self) -> bool:
        return bool(self.kafka and self.bobbin and not self.met)

    @property
    def is_lost(self) -> bool:
        return self.is_missed and median(self.bobbin) > median(self.kafka)


def throughput(result: Result) -> Throughput:
    own = middle(result.top.get(BOBBIN), "mb_per_s")
    if own is None:
        return Throughput(None, {})
    kafka = max(middle(result.top.get(column), "mb_per_s") or 0 for column in KAFKAS)
    shares, parts = {}, _parts(result)
    if "write" in parts and (flushed := middle(result.limits, "disk_mb_per_s")):
        shares["disk"] = own * parts["write"] * result.row.load.replicas / flushed
    if read := middle(result.limits, "disk_read_mb_per_s"):
        shares["disk"] = shares.get("disk", 0) + own * parts.get("send", 0) / read
    keys = {"write": "receive_mb_per_s", "send": "send_mb_per_s"}
    limits = [(part, middle(result.limits, keys[way])) for way, part in parts.items()]
    if all(limit for _, limit in limits):
        shares["loopback"] = sum(own * part / limit for part, limit in limits if limit)
    return Throughput(own / kafka if kafka else None, shares)


def cpu(result: Result) -> Cost:
    """A stock producer's cost is taken at the same rate for both brokers."""
    runs = result.top
    if result.row.load.client and BOBBIN in result.steady:
        runs = _at(result, max(SHARES))
    floors = [
        (part, middle(result.limits, f"{way}_cpu_s_per_gb")) for way, part in _parts(result).items()
    ]
    known = [part * floor for part, floor in floors if floor]
    bare = sum(known) if len(known) == len(floors) else None
    return _cost(runs, "cpu_s_per_gb", bare, MAX_OVER_BARE_CPU)


def latency(result: Result, kind: str, share: str, percentile: str) -> Cost:
    bare = middle(result.limits, f"{percentile}_ms")
    return _cost(_at(result, share), f"{kind}_{percentile}_ms", bare, MAX_OVER_BARE_LATENCY)


def _at(result: Result, share: str) -> dict[str, list[Figures]]:
    return {column: by_load.get(share, []) for column, by_load in result.steady.items()}


def _cost(
    runs: Mapping[str, Sequence[Figures]], key: str, bare: float | None, max_over_bare: float
) -> Cost:
    kafkas = [found for column in KAFKAS if (found := values(runs.get(column), key))]
    kafka = min(kafkas, key=median, default=[])
    return Cost(kafka, values(runs.get(BOBBIN), key), bare, max_over_bare)


def _parts(result: Result) -> dict[str, float]:
    """The shares of Bobbin's bytes that were produced, and that were fetched from old records."""
    written = middle(result.top.get(BOBBIN), "written_share")
    written = float(not result.row.load.reads) if written is None else written
    return {way: part for way, part in (("write", written), ("send", 1 - written)) if part}
