"""Turns the runs into rows of medians, ratios and verdicts, and prints those as Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .loads import Figure, Load
from .measure import Figures


@dataclass(frozen=True)
class Row:
    """`runs` and `medians` are by broker. `ratio` is Bobbin's median over Kafka's."""

    load: str
    figure: str
    runs: dict[str, list[float]]
    medians: dict[str, float]
    ratio: float | None
    target: str | None
    met: bool | None


def rows(load: Load, by_broker: Mapping[str, Sequence[Figures]]) -> list[Row]:
    result = []
    for figure in load.figures:
        runs = {name: [run[figure.key] for run in done] for name, done in by_broker.items()}
        medians = {name: median(values) for name, values in runs.items()}
        bobbin, kafka = medians.get("bobbin"), medians.get("kafka")
        ratio = bobbin / kafka if bobbin is not None and kafka else None
        target, met = _verdict(figure, bobbin, ratio)
        result.append(Row(load.title, figure.label, runs, medians, ratio, target, met))
    return result


def markdown(table: Sequence[Row]) -> str:
    lines = [
        "| Load | Figure | Kafka | Bobbin | Bobbin / Kafka | Target | Met |",
        "|---|---|--:|--:|--:|---|---|",
    ]
    previous = None
    for row in table:
        cells = [
            row.load if row.load != previous else "",
            row.figure,
            _median_and_range(row, "kafka"),
            _median_and_range(row, "bobbin"),
            "" if row.ratio is None else f"{row.ratio:.2f}",
            row.target or "",
            {None: "", True: "yes", False: "**no**"}[row.met],
        ]
        lines.append(f"| {' | '.join(cells)} |")
        previous = row.load
    return "\n".join(lines)


def _verdict(
    figure: Figure, bobbin: float | None, ratio: float | None
) -> tuple[str | None, bool | None]:
    if figure.min_ratio is not None:
        met = None if ratio is None else ratio >= figure.min_ratio
        return f"ratio ≥ {figure.min_ratio:.3g}", met
    if figure.max_ratio is not None:
        met = None if ratio is None else ratio <= figure.max_ratio
        return f"ratio ≤ {figure.max_ratio:.3g}", met
    if figure.min_value is not None:
        met = None if bobbin is None else bobbin >= figure.min_value
        return f"≥ {figure.min_value:g}", met
    if figure.max_value is not None:
        met = None if bobbin is None else bobbin <= figure.max_value
        return f"≤ {figure.max_value:g}", met
    return None, None


def _median_and_range(row: Row, name: str) -> str:
    if name not in row.runs:
        return ""
    runs = row.runs[name]
    spread = f" ({_number(min(runs))} to {_number(max(runs))})" if len(runs) > 1 else ""
    return _number(row.medians[name]) + spread


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
