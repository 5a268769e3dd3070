"""The results as Markdown: a line for each row in two tables, the higher aims, and notes."""

from collections.abc import Iterator, Sequence
from statistics import median

from ..table import MET, grid, number
from . import verdicts
from .pool import is_level
from .results import BOBBIN, FLUSHING, GOAL, KAFKAS, SHARES, Result, Results
from .verdicts import PERCENTILES, Cost, middle, values

_LOST, _BEHIND = "▼", "†"

# A broker that takes less of a steady load has a growing queue.
_KEPT_UP = 0.95

# In a run with fewer requests, p99.9 is just the slowest.
_MIN_SAMPLES = 1000

_KINDS = {"produce": "Produce", "e2e": "End to end"}
_ERROR_CHARACTERS = 200

_TOP_TITLES = [
    "Load",
    "Kafka:",
    "tuned:",
    "flushing:",
    "Bobbin:",
    "bare:",
    "Ratio:",
    "Disk, loopback:",
    "Met",
]
_TOP_TITLES += ["CPU: Kafka:", "Bobbin:", "bare:", "Met", "Device:"]
_TOP_LEGEND = (
    "Top rates in MB/s, and CPU seconds per GB: medians, ± half their range. The ratio is to the"
    " better of Kafka as shipped and tuned, and the shares are of the disk's and loopback's limits."
    " *Device* is the bytes that Bobbin writes there for each byte produced. *Met* names the"
    f" alternatives that are, and {_LOST} marks a figure in which Kafka is ahead."
)
_LATENCY_LEGEND = (
    "p99 / p99.9 in ms, Kafka → Bobbin, at shares of Kafka's top rate. Bold figures miss the"
    f" target, and {_BEHIND} marks a broker that did not keep up. *Spread* is the largest factor"
    " between two runs' p99."
)


def render(results: Results, rows: Sequence[Result]) -> str:
    parts = [f"Kafka {results.kafka}; {results.machine}.", _TOP_LEGEND]
    parts.append(grid(_TOP_TITLES, map(_top_line, rows)))
    if timed := [each for each in rows if each.capacity]:
        titles = ["Load", "Top, records/s:"]
        titles += [f"{kind}, {share}:" for kind in _KINDS.values() for share in SHARES]
        lines = map(_latency_line, timed)
        parts += [_LATENCY_LEGEND, grid([*titles, "Bare:", "Spread:", "Met"], lines)]
    if aims := [line for each in rows for line in _aims(each)]:
        parts.append(grid(["Load", "Figure", "Bobbin:", "Aim", "Met"], aims))
    if notes := [*_jvm_notes(results), *(note for each in rows for note in _notes(each))]:
        parts.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(parts)


def _with_spread(runs: Sequence[float]) -> str:
    if not runs:
        return ""
    centre = median(runs)
    spread = f" ±{(max(runs) - min(runs)) / 2 / centre:.0%}" if runs[1:] and centre > 0 else ""
    return number(centre) + spread


def _top_line(result: Result) -> list[str]:
    def rate(column: str) -> str:
        failure = "failed" if column in result.errors else "skipped" if result.skipped else ""
        return _with_spread(values(result.top.get(column), "mb_per_s")) or failure

    speed, cpu = verdicts.throughput(result), verdicts.cpu(result)
    shares = [speed.shares.get(limit) for limit in ("disk", "loopback")]
    device = middle(result.top.get(BOBBIN), "device_bytes_per_byte")
    return [
        result.row.title,
        *map(rate, (*KAFKAS, FLUSHING, BOBBIN)),
        number(bare) if (bare := middle(result.limits, "bare_mb_per_s")) else "",
        f"{speed.ratio:.2f}{_LOST * (speed.ratio < 1)}" if speed.ratio else "",
        ", ".join(f"{each:.0%}" if each else "-" for each in shares) if speed.shares else "",
        ", ".join(speed.met) or (_speed_missed(result) if speed.ratio else ""),
        _with_spread(cpu.kafka),
        _with_spread(cpu.bobbin) + _LOST * cpu.is_lost,
        number(cpu.bare) if cpu.bare else "",
        MET[False] if cpu.is_missed else ", ".join(cpu.met),
        number(device) if device else "",
    ]


def _speed_missed(result: Result) -> str:
    busy = middle(result.top.get(BOBBIN), "client_cpu_percent") or 0
    if busy < verdicts.BUSY_CLIENT_PERCENT:
        return MET[False]
    return "client-bound" if result.row.load.client else f"{MET[False]}; client at {busy:.0f}%"


def _latency_line(result: Result) -> list[str | float]:
    cells, costs = [], []
    for kind in _KINDS:
        for share in SHARES:
            pair = [verdicts.latency(result, kind, share, each) for each in PERCENTILES]
            cells.append(_latency_cell(result, share, pair))
            costs += [cost for cost in pair if cost.kafka and cost.bobbin]
    samples = middle(result.steady.get(BOBBIN, {}).get(min(SHARES)), "samples")
    if samples is not None and samples < _MIN_SAMPLES:
        met = f"too few requests: {samples:.0f}"
    elif missed := sum(cost.is_missed for cost in costs):
        met = f"{MET[False]}: {missed} of {len(costs)}"
    else:
        met = ", ".join(sorted({cost.met[0] for cost in costs}, reverse=True))
    bare = [middle(result.limits, f"{each}_ms") for each in PERCENTILES]
    p99s = costs[:: len(PERCENTILES)]
    sides = ([cost.kafka for cost in p99s], [cost.bobbin for cost in p99s])
    factors = [[max(runs) / min(runs) for runs in side if runs[1:] and min(runs)] for side in sides]
    return [
        result.row.title,
        result.capacity,
        *cells,
        " / ".join(_ms(each) for each in bare if each),
        " → ".join(f"{max(each):.1f}" for each in factors if each),
        met,
    ]


def _latency_cell(result: Result, share: str, pair: Sequence[Cost]) -> str:
    def behind(columns: Sequence[str]) -> str:
        measured = [runs for each in columns if (runs := result.steady.get(each, {}).get(share))]
        kept = [median(run["records_per_s"] / run["rate"] for run in runs) for runs in measured]
        return _BEHIND * (max(kept, default=1) < _KEPT_UP)

    def own(cost: Cost) -> str:
        text = _ms(median(cost.bobbin))
        return f"**{text}**{_LOST * cost.is_lost}" if cost.is_missed else text

    kafka = " / ".join(_ms(median(cost.kafka)) for cost in pair if cost.kafka)
    bobbin = " / ".join(own(cost) for cost in pair if cost.bobbin)
    return (
        f"{kafka}{behind(KAFKAS)} → {bobbin}{behind([BOBBIN])}".strip() if kafka or bobbin else ""
    )


def _ms(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _aims(result: Result) -> Iterator[list[str | float]]:
    row = result.row
    if row.aim and (ratio := verdicts.throughput(result).ratio):
        yield [row.title, "ratio to Kafka", ratio, f"≥ {row.aim:g}", MET[ratio >= row.aim]]
    if row.goal and (rate := middle(result.top.get(BOBBIN), "records_per_s")):
        yield [row.title, "records/s", rate, f"≥ {row.goal:,}", MET[rate >= row.goal]]
    kind = "e2e" if row.load.reads else "produce"
    if row.goal and (p99 := middle(result.steady.get(BOBBIN, {}).get(GOAL), f"{kind}_p99_ms")):
        figure = f"{_KINDS[kind].lower()} p99 at {row.goal // 2:,} records/s, ms"
        yield [row.title, figure, p99, f"< {row.goal_p99_ms:g}", MET[p99 < row.goal_p99_ms]]


def _jvm_notes(results: Results) -> Iterator[str]:
    for name, rates in results.warm_ups.items():
        if not is_level(rates):
            course = ", ".join(map(number, rates[-3:]))
            yield f"Kafka ({name}) was still getting faster when its warm-up ended: {course} MB/s."


def _notes(result: Result) -> Iterator[str]:
    title = result.row.title
    if result.skipped:
        yield f"{title}: skipped, since {result.skipped}."
    rates = {"background_mb_per_s": "that work"}
    if result.row.load.background == "backlog":
        rates["written_mb_per_s"] = "the producers"
    for key, what in rates.items():
        found = {column: middle(runs, key) for column, runs in result.top.items()}
        if done := [f"{name} {number(each)}" for name, each in found.items() if each is not None]:
            yield f"{title}: MB/s of {what} at the top rate: {', '.join(done)}."
    for column, error in result.errors.items():
        text = " ".join(error.replace("`", "'").split())
        if len(text) > _ERROR_CHARACTERS:
            text = f"{text[: _ERROR_CHARACTERS // 2]} ... {text[-_ERROR_CHARACTERS // 2 :]}"
        yield f"{title}: **{column} failed**: `{text}`"
