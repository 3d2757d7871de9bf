"""Writes the charts, and the tables between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`."""

import re
from pathlib import Path

import charts
import tables
from processes import BenchError
from questions import QUESTIONS
from results import Results

PAGE = Path("docs/performance.md")
README = Path("README.md")
CHARTS = Path("docs/charts")
NOT_MEASURED = "Not measured yet: run `scripts/bench`."


def save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def fill(source: Path, target: Path, blocks: dict[str, str]) -> None:
    text = source.read_text("utf-8")
    for name, content in blocks.items():
        opening, closing = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
        found = re.search(f"{opening}(.*?){closing}", text, flags=re.DOTALL)
        if not found:
            raise BenchError(f"{source} lacks {opening} or {closing}")
        text = f"{text[: found.start(1)]}\n{content or NOT_MEASURED}\n{text[found.end(1) :]}"
    save(target, text)


def write(results: Results, source: Path, target: Path) -> None:
    """Reads the pages under `source`, and writes them under `target`."""
    blocks = {name: tables.answer(results, question) for name, question in QUESTIONS.items()}
    blocks["setup"] = tables.setup(results)
    blocks["losses"] = tables.losses(results)
    for name, (title, svg) in charts.draw(results).items():
        save(target / CHARTS / f"{name}.svg", svg)
        blocks[f"{name}-chart"] = f"![{title}]({CHARTS.name}/{name}.svg)"
    fill(source / PAGE, target / PAGE, blocks)

    if headline := tables.headline(results):
        headline += f"\n\nMeasured on {tables.fact(results, 'processor')}."
        fill(source / README, target / README, {"headline": headline})
