"""The results as Markdown. A function gives an empty string where nothing was measured."""

from collections.abc import Iterator

from figures import Figure, Outcome, outcome
from plan import GYRE
from questions import HEADLINE, QUESTIONS, RIVALS, Question
from results import Results, number

NOTABLE_LOSS = 1.05


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] + ["--:"] * (len(head) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def quantity(value: float | None, unit: str) -> str:
    return "" if value is None else f"{number(value)} {unit}".strip()


def show(figure: Figure, value: float) -> str:
    """A ratio, or gyre's own cost, whichever the figure is judged by."""
    return f"{value:.2f}" if figure.against else quantity(value, figure.unit)


def decisive(figure: Figure, value: float) -> str:
    """With more digits, if it would otherwise look like the target that it misses."""
    shown = show(figure, value)
    if figure.limit is not None and value > figure.limit and shown == show(figure, figure.limit):
        return f"{value:.5g} {'' if figure.against else figure.unit}".strip()
    return shown


def with_spread(figure: Figure, found: Outcome) -> str:
    ends = (f"{end:.2f}" if figure.against else number(end) for end in (found.low, found.high))
    spread = f" ({'–'.join(ends)})" if found.low != found.high else ""
    return decisive(figure, found.median) + spread


def is_missed(figure: Figure, found: Outcome) -> bool:
    return figure.limit is not None and found.median > figure.limit


def verdict(figure: Figure, found: Outcome) -> str:
    if figure.limit is None:
        return ""
    word = "**missed**" if is_missed(figure, found) else "met"
    close = ", close" if found.low <= figure.limit < found.high else ""
    return f"{show(figure, figure.limit)}: {word}{close}"


def answer(results: Results, question: Question) -> str:
    has_ratios = any(figure.against for figure in question.figures)
    has_targets = any(figure.limit is not None for figure in question.figures)
    rows = []
    for figure in question.figures:
        costs = {name: figure.cost(results, name) for name in question.contenders}
        if all(cost is None for cost in costs.values()):
            continue
        cells = {name: quantity(cost, figure.unit) for name, cost in costs.items()}
        ratio, judged = "", ""
        if found := outcome(results, figure):
            judged = verdict(figure, found)
            if found.peer:
                ratio, cells[found.peer] = with_spread(figure, found), f"*{cells[found.peer]}*"
            elif GYRE in cells:
                cells[GYRE] = with_spread(figure, found)
        rows.append([figure.title, *cells.values(), *[ratio] * has_ratios, *[judged] * has_targets])
    return table(
        ["", *question.contenders, *["Ratio"] * has_ratios, *["Target"] * has_targets], rows
    )


def outcomes(results: Results) -> Iterator[tuple[str, Figure, Outcome]]:
    """Each comes with a title that stands alone."""
    for question in QUESTIONS.values():
        for figure in question.figures if GYRE in question.contenders else []:
            if found := outcome(results, figure):
                yield f"{question.topic}: {figure.title}".removeprefix(": "), figure, found


def missed(results: Results) -> str:
    judged = [entry for entry in outcomes(results) if entry[1].limit is not None]
    misses = [
        f"{title} ({decisive(figure, found.median)}, target {show(figure, figure.limit)})"
        for title, figure, found in judged
        if is_missed(figure, found)
    ]
    count = f"**{len(judged) - len(misses)} of {len(judged)} targets are met.**"
    return count + (f" Missed: {'; '.join(misses)}." if misses else "") if judged else ""


def losses(results: Results) -> str:
    found = {}
    for title, figure, _ in outcomes(results):
        rival = figure.best(results, RIVALS)
        ours, theirs = figure.cost(results, GYRE), figure.cost(results, rival) if rival else None
        if theirs is not None and ours > theirs * NOTABLE_LOSS:
            costs = (
                f"{quantity(ours, figure.unit)} against {quantity(theirs, figure.unit)} for {rival}"
            )
            found.setdefault((figure.section, figure.case, figure.metric), f"{title} ({costs})")
    if not found:
        return "Nowhere, in this run." if results.sections else ""
    return f"{'; '.join(found.values())}."


def headline(results: Results) -> str:
    rows = []
    for figure in HEADLINE:
        if found := outcome(results, figure):
            ours, theirs = (
                quantity(figure.cost(results, name), figure.unit) for name in (GYRE, found.peer)
            )
            rows.append([figure.title, ours, f"{found.peer}: {theirs}", with_spread(figure, found)])
    return table(["Less is better", GYRE, "Best of the others", "Ratio"], rows)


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
        f"gyre {fact(results, 'gyre')} on {fact(results, 'date')}, beside {fact(results, 'peers')}."
    )


def summary(results: Results, sections: list[str]) -> str:
    """For a terminal: every ratio and target of those sections."""
    lines = []
    for title, figure, found in outcomes(results):
        if figure.section in sections and (figure.against or figure.limit is not None):
            measured = with_spread(figure, found) + (f" of {found.peer}" if found.peer else "")
            judged = verdict(figure, found).replace("**missed**", "MISSED")
            lines.append(f"{title:56} {measured:46} {judged and f'target {judged}'}".rstrip())
    return "\n".join(lines)
