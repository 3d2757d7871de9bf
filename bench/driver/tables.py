"""The results as Markdown. A function gives an empty string where nothing was measured."""

from figures import Outcome, outcome
from plan import GYRE
from questions import HEADLINE, QUESTIONS, Question, Row
from results import Results, number

NOTABLE_LOSS = 1.05


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] + ["--:"] * (len(head) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def quantity(value: float | None, unit: str) -> str:
    return "" if value is None else f"{number(value)} {unit}".strip()


def with_spread(found: Outcome | None) -> str:
    if not found:
        return ""
    digits = 2 if found.median >= 0.05 else 3
    median, low, high = (f"{ratio:.{digits}f}" for ratio in (found.median, found.low, found.high))
    return median if low == high else f"{median} ({low}–{high})"


def answer(results: Results, question: Question) -> str:
    comparisons = {"Ratio": question.peers} if question.peers else {}
    if question.floor:
        comparisons["To the floor"] = (question.floor,)
    head = ["", *question.ours]
    for heading, others in comparisons.items():
        head += [*others, heading]
    rows = []
    for figure in question.figures:
        if figure.cost(results, GYRE) is None:
            continue
        cells = {name: quantity(figure.cost(results, name), figure.unit) for name in head}
        for heading, others in comparisons.items():
            found = outcome(results, figure, others)
            cells[heading] = with_spread(found)
            if found and len(others) > 1:
                cells[found.peer] = f"*{cells[found.peer]}*"
        rows.append([figure.title, *(cells[name] for name in head[1:])])
    return table(head, rows)


def beside_the_best(results: Results, rows: list[Row], above: float = 0) -> str:
    lines = []
    for row in rows:
        figure = row.figure
        found = outcome(results, figure, row.question.peers)
        if found and found.median > above:
            ours, theirs = (
                quantity(figure.cost(results, name), figure.unit) for name in (GYRE, found.peer)
            )
            lines.append([row.title, ours, f"{found.peer}: {theirs}", with_spread(found)])
    return table(["Less is better", GYRE, "Best of the others", "Ratio"], lines)


def every_row() -> list[Row]:
    return [Row(question, figure) for question in QUESTIONS.values() for figure in question.figures]


def losses(results: Results) -> str:
    if not results.sections:
        return ""
    return beside_the_best(results, every_row(), NOTABLE_LOSS) or "There is none in this run."


def headline(results: Results) -> str:
    return beside_the_best(results, HEADLINE)


def fact(results: Results, name: str) -> str:
    """Names the sections if they were not all measured on the same thing."""
    values: dict[str, list[str]] = {}
    for section, stored in results.sections.items():
        values.setdefault(stored["setup"][name], []).append(section)
    named = [f"{value} ({', '.join(sections)})" for value, sections in values.items()]
    return " and ".join(named if len(values) > 1 else values)


def setup(results: Results) -> str:
    if not results.sections:
        return ""
    return (
        f"Measured on **{fact(results, 'processor')}**, with {fact(results, 'system')}.\n"
        f"gyre {fact(results, 'gyre')}, beside {fact(results, 'peers')}."
    )


def summary(results: Results, sections: list[str]) -> str:
    """For a terminal: the tables that those sections fill."""
    return "\n\n".join(
        f"{question.topic}\n{answer(results, question)}"
        for question in QUESTIONS.values()
        if any(figure.section in sections for figure in question.figures)
    )
