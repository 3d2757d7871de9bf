"""The results as SVG bar charts. Each has a background of its own, so any page can show it."""

from html import escape

from plan import GYRE
from questions import CHARTS, Row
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


def chart(results: Results, title: str, rows: list[Row]) -> str:
    """A panel for each figure, in two columns."""
    panel_width = WIDTH // 2 - MARGIN
    label_width = max(len(name) for row in rows for name in (GYRE, *row.question.peers))
    label_width = label_width * LETTER_WIDTH + 20
    room = panel_width - label_width - VALUE_WIDTH
    panels, y = [], CHART_HEAD
    for first in range(0, len(rows), 2):
        bars = 0
        for column, row in enumerate(rows[first : first + 2]):
            figure = row.figure
            costs = {name: figure.cost(results, name) for name in (GYRE, *row.question.peers)}
            costs = {name: cost for name, cost in costs.items() if cost is not None}
            x, bars = MARGIN + column * panel_width, max(bars, len(costs))
            panels.append(text(x, y + PANEL_HEAD - 12, row.title, "strong"))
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
    """The title and SVG of each chart that has been measured."""
    drawn = {}
    for name, (title, rows) in CHARTS.items():
        if measured := [row for row in rows if row.figure.rounds(results, GYRE)]:
            drawn[name] = title, chart(results, title, measured)
    return drawn
