"""Writes the charts, and the tables between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`."""

import re
from pathlib import Path

import charts
import plan
import tables
from results import Results

PAGE = Path("docs/performance.md")
README = Path("README.md")
CHARTS = Path("docs/charts")
NOT_MEASURED = "Not measured yet: run `scripts/bench`."


class MarkerError(Exception):
    pass


def fill(text: str, name: str, content: str) -> str | None:
    """None if the text lacks the markers."""
    opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    block = f"{opening}\n\n{content or NOT_MEASURED}\n\n{closing}"
    filled, count = re.subn(f"{opening}.*?{closing}", lambda _: block, text, flags=re.DOTALL)
    return filled if count else None


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def write(results: Results, source: Path, target: Path) -> dict[str, str]:
    """Reads the pages under `source`, writes them under `target`, and returns the page's blocks."""
    blocks = {name: tables.section(results, name) for name in plan.SECTIONS}
    blocks["targets"] = tables.target_table(results)
    blocks["losses"] = tables.losses(results)
    blocks["setup"] = tables.setup(results)
    headline = tables.headline(results)

    for name, (title, svg) in charts.draw(results).items():
        save(target / CHARTS / f"{name}.svg", svg)
        blocks[name] = f"![{title}]({CHARTS.name}/{name}.svg)\n\n{blocks[name]}"
        if name == "timers":
            headline += f"\n\n![{title}]({CHARTS}/{name}.svg)"

    page = (source / PAGE).read_text("utf-8")
    for name, content in blocks.items():
        page = fill(page, name, content)
        if page is None:
            raise MarkerError(f"{PAGE} lacks <!-- bench:{name} --> or <!-- /bench:{name} -->")
    save(target / PAGE, page)

    if (source / README).exists():
        readme = fill((source / README).read_text("utf-8"), "headline", headline)
        if readme:
            save(target / README, readme)
    return blocks
