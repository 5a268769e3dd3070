"""Turns the runs into rows of medians, ratios and verdicts, and prints those as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from .loads import Figure, Load
from .measure import Figures

MET = {None: "", True: "yes", False: "**no**"}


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
    lines, previous = [], None
    for row in table:
        lines.append(
            [
                row.load if row.load != previous else "",
                row.figure,
                median_and_range(row.runs.get("kafka", [])),
                median_and_range(row.runs.get("bobbin", [])),
                "" if row.ratio is None else f"{row.ratio:.2f}",
                row.target or "",
                MET[row.met],
            ]
        )
        previous = row.load
    return grid(["Load", "Figure", "Kafka:", "Bobbin:", "Bobbin / Kafka:", "Target", "Met"], lines)


def grid(titles: Sequence[str], lines: Iterable[Sequence[str | float]]) -> str:
    """A Markdown table. A colon after a title aligns its column to the right."""

    def line(cells: Iterable[str | float]) -> str:
        return (
            f"| {' | '.join(each if isinstance(each, str) else number(each) for each in cells)} |"
        )

    rule = "".join("|--:" if title.endswith(":") else "|---" for title in titles) + "|"
    return "\n".join([line(title.removesuffix(":") for title in titles), rule, *map(line, lines)])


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


def median_and_range(runs: Sequence[float]) -> str:
    spread = f" ({number(min(runs))} to {number(max(runs))})" if len(runs) > 1 else ""
    return number(median(runs)) + spread if runs else ""


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.3g}"
