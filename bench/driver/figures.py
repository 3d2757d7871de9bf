"""A figure is one cost of one piece of work, for every contender."""

import statistics
from collections.abc import Iterable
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
    scale: float = 1  # from the metric to the unit

    def rounds(self, results: Results, contender: str) -> list[float]:
        """Those of the contender's best way."""
        ways = results.ways(self.section, self.case, contender, self.metric)
        return [value * self.scale for value in min(ways, key=statistics.median, default=[])]

    def cost(self, results: Results, contender: str) -> float | None:
        values = self.rounds(results, contender)
        return statistics.median(values) if values else None

    def best(self, results: Results, contenders: Iterable[str]) -> str | None:
        measured = [name for name in contenders if self.rounds(results, name)]
        return min(measured, key=lambda name: self.cost(results, name), default=None)


@dataclass(frozen=True)
class Outcome:
    """gyre's ratio to `peer` over the rounds."""

    peer: str
    median: float
    low: float  # from here to `high` lies the middle half of the rounds, or all of fewer than four
    high: float


def outcome(results: Results, figure: Figure, against: Iterable[str]) -> Outcome | None:
    """Ratios are taken within each round, so that a slow spell of the machine cancels out."""
    peer = figure.best(results, against)
    pairs = zip(figure.rounds(results, GYRE), figure.rounds(results, peer) if peer else [])
    values = sorted(ours / theirs for ours, theirs in pairs if theirs > 0)
    if not values:
        return None
    quarter = len(values) // 4
    return Outcome(peer, statistics.median(values), values[quarter], values[-1 - quarter])
