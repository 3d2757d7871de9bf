"""Checks that what the pages link to, and the gyre_ and GYRE_ names in them, exist."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
NAME = re.compile(r"\b(?:gyre_[a-z_]+|GYRE_[A-Z_]+)\b")
TEST_VARIABLES = {"GYRE_CODEC", "GYRE_CROWD", "GYRE_TEST", "GYRE_SEED", "GYRE_SEEDS"}
TEST_VARIABLES |= {"GYRE_NO_INSTALL"}


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors_in(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_in(target))


def main() -> int:
    # The examples have names of their own, such as those of gyre-jobs' table.
    sources = [*ROOT.glob("include/gyre/*.h"), *ROOT.glob("examples/**/*.[ch]")]
    code = "".join(path.read_text(encoding="utf-8") for path in sources)
    known = set(NAME.findall(code)) | TEST_VARIABLES
    failures = 0
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]):
        prose = prose_of(page)
        links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose)
        missing = [link for link in links if not leads_somewhere(page, link)]
        missing += [name for name in NAME.findall(prose) if name not in known and name[-1] != "_"]
        failures += bool(missing)
        verdict = "[  FAILED  ]" if missing else "[       OK ]"
        print(verdict, page.relative_to(ROOT), *missing)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
