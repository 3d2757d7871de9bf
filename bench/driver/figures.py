"""A figure is one cost of one piece of work, for every contender, and gyre's target for it."""

import statistics
from dataclasses import dataclass

from plan import GYRE
from results import Results


@dataclass(frozen=True)
class Figure:
    title: str
    section: str
    case: str
    metric: str
    unit: str
    against: tuple[str, ...] = ()  # gyre's cost is divided by the least of these
    limit: float | None = None  # for that ratio; without `against`, for gyre's own cost
    scale: float = 1  # from the metric to the unit

    def rounds(self, results: Results, contender: str) -> list[float]:
        values = results.values(self.section, self.case, contender, self.metric)
        return [value * self.scale for value in values]

    def cost(self, results: Results, contender: str) -> float | None:
        values = self.rounds(results, contender)
        return statistics.median(values) if values else None

    def best(self, results: Results, contenders: tuple[str, ...]) -> str | None:
        measured = [name for name in contenders if self.rounds(results, name)]
        return min(measured, key=lambda name: self.cost(results, name), default=None)


@dataclass(frozen=True)
class Outcome:
    """gyre's ratio to `peer`, or its own cost if there is none, over the rounds."""

    peer: str | None
    median: float
    low: float  # from here to `high` lies the middle half of the rounds, or all of fewer than four
    high: float


def outcome(results: Results, figure: Figure) -> Outcome | None:
    """Ratios are taken within each round, so that a slow spell of the machine cancels out."""
    values = figure.rounds(results, GYRE)
    peer = figure.best(results, figure.against)
    if figure.against:
        pairs = zip(values, figure.rounds(results, peer) if peer else [])
        values = [ours / theirs for ours, theirs in pairs if theirs > 0]
    if not values:
        return None
    values.sort()
    quarter = len(values) // 4
    return Outcome(peer, statistics.median(values), values[quarter], values[-1 - quarter])
