"""The results as SVG bar charts. Each has a background of its own, so any page can show it."""

from dataclasses import dataclass
from html import escape

import plan
import targets
from plan import GYRE
from results import Results, number

PANEL_WIDTH = 410
LABEL_WIDTH = 100
BAR_WIDTH = 210
ROW_HEIGHT = 24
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


@dataclass(frozen=True)
class Panel:
    title: str
    case: str
    metric: str
    unit: str


def text(x: float, y: float, content: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{style}">{escape(content)}</text>'


def draw_panel(x: int, y: int, panel: Panel, values: dict[str, float]) -> list[str]:
    """Bars start at zero, on a linear scale that is the panel's own."""
    shapes = [text(x, y + PANEL_HEAD - 14, panel.title, "strong")]
    longest = max(values.values()) or 1
    for row, (contender, value) in enumerate(values.items()):
        top, left = y + PANEL_HEAD + row * ROW_HEIGHT, x + LABEL_WIDTH
        width = max(value / longest * BAR_WIDTH, 1.5)
        colour, weight = ("ours", "strong") if contender.startswith(GYRE) else ("other", "")
        shapes += [
            text(left - 8, top + 12, contender, weight, anchor="end"),
            f'<rect x="{left}" y="{top}" width="{width:.1f}" height="16" rx="2" class="{colour}"/>',
            text(left + width + 6, top + 12, f"{number(value)} {panel.unit}", weight),
        ]
    return shapes


def chart(
    results: Results, section: str, title: str, contenders: list[str], panels: list[Panel]
) -> str:
    panel_height = PANEL_HEAD + len(contenders) * ROW_HEIGHT
    width = 2 * (PANEL_WIDTH + MARGIN)
    height = CHART_HEAD + (len(panels) + 1) // 2 * panel_height + MARGIN - 6
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="8" class="page"/>',
        text(MARGIN, 32, title, "title strong"),
        text(width - MARGIN, 32, "shorter is better", "note", anchor="end"),
    ]
    for place, panel in enumerate(panels):
        row, column = divmod(place, 2)
        values = {
            contender: results.median(section, panel.case, contender, panel.metric)
            for contender in contenders
        }
        x, y = MARGIN + column * PANEL_WIDTH, CHART_HEAD + row * panel_height
        shapes += draw_panel(x, y, panel, values)
    return "\n".join([*shapes, "</svg>\n"])


def draw(results: Results) -> dict[str, tuple[str, str]]:
    """The title and SVG for each section that has a chart and has been measured."""
    loops, million = [GYRE, *plan.PEERS], plan.count_name(plan.MILLION)
    stalls = [*plan.SPREAD_STALLS.values(), plan.BURST_STALL]
    echoes = [plan.echo_name(count, size) for size in plan.ECHO_SIZES for count in (100, 10_000)]
    layouts = {
        "timers": (
            "CPU time per operation, with a million timers",
            loops,
            [Panel(verb.title(), million, f"{verb}_ns", "ns") for verb in targets.SPEEDUPS],
        ),
        "stall": (
            "Longest turn of the loop while timers come due",
            loops,
            [Panel(case, case, "longest_ms", "ms") for case in stalls],
        ),
        "echo": (
            "Server CPU time per echoed request",
            list(plan.SERVERS),
            [Panel(case, case, "cpu_us", "µs") for case in echoes],
        ),
    }
    return {
        section: (layout[0], chart(results, section, *layout))
        for section, layout in layouts.items()
        if results.cases(section)
    }
