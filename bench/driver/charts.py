"""The results as SVG bar charts. Each has a background of its own, so any page can show it."""

from html import escape

import plan
import questions
from figures import Figure
from plan import GYRE
from results import Results, number

WIDTH = 860
LETTER_WIDTH = 7
VALUE_WIDTH = 90
ROW_HEIGHT = 22
PANEL_HEAD = 44
CHART_HEAD = 40
MARGIN = 20

STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 16px } .strong { font-weight: 600 } .note { fill: #59636e }
.page { fill: #ffffff; stroke: #d1d9e0 } .ours { fill: #0969da } .other { fill: #a5aeb8 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .page { fill: #0d1117; stroke: #3d444d } .ours { fill: #4493f8 } .other { fill: #656c76 }
}
"""


def text(x: float, y: float, content: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{style}">{escape(content)}</text>'


def draw_bars(x: int, y: int, room: int, costs: dict[str, float], unit: str) -> list[str]:
    """Bars start at zero, on a linear scale that is the panel's own."""
    shapes = []
    longest = max(costs.values()) or 1
    for row, (contender, cost) in enumerate(costs.items()):
        top, width = y + row * ROW_HEIGHT, max(cost / longest * room, 1.5)
        colour, weight = ("ours", "strong") if contender.startswith(GYRE) else ("other", "")
        shapes += [
            text(x - 8, top + 12, contender, weight, anchor="end"),
            f'<rect x="{x}" y="{top}" width="{width:.1f}" height="16" rx="2" class="{colour}"/>',
            text(x + width + 6, top + 12, f"{number(cost)} {unit}", weight),
        ]
    return shapes


def chart(results: Results, title: str, contenders: list[str], figures: list[Figure]) -> str:
    """A panel for each figure, in two columns."""
    panel_width = WIDTH // 2 - MARGIN
    label_width = max(map(len, contenders)) * LETTER_WIDTH + 20
    room = panel_width - label_width - VALUE_WIDTH
    panels, y = [], CHART_HEAD
    for first in range(0, len(figures), 2):
        bars = 0
        for column, figure in enumerate(figures[first : first + 2]):
            costs = {name: figure.cost(results, name) for name in contenders}
            costs = {name: cost for name, cost in costs.items() if cost is not None}
            x, bars = MARGIN + column * panel_width, max(bars, len(costs))
            panels.append(text(x, y + PANEL_HEAD - 12, figure.title, "strong"))
            panels += draw_bars(x + label_width, y + PANEL_HEAD, room, costs, figure.unit)
        y += PANEL_HEAD + bars * ROW_HEIGHT
    height = y + MARGIN - 6
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8" class="page"/>',
        text(MARGIN, 32, title, "title strong"),
        text(WIDTH - MARGIN, 32, "shorter is better", "note", anchor="end"),
    ]
    return "\n".join([*frame, *panels, "</svg>\n"])


def draw(results: Results) -> dict[str, tuple[str, str]]:
    """The title and SVG for each question that has a chart and has been measured."""
    layouts = {
        "servers": (
            "Server CPU time per request",
            questions.SERVERS.contenders,
            questions.SERVER_COSTS,
        ),
        "timers": (
            "CPU time per event, over the timers' whole life",
            [GYRE, *questions.LIBRARIES],
            [
                questions.life(work, size)
                for work in plan.WORKLOADS
                for size in plan.POPULATIONS[1:]
            ],
        ),
    }
    drawn = {}
    for name, (title, contenders, figures) in layouts.items():
        if measured := [figure for figure in figures if figure.rounds(results, GYRE)]:
            drawn[name] = title, chart(results, title, contenders, measured)
    return drawn
