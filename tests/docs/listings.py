"""Finds the C listings in a page. `listings.py PAGE OUT` writes out the last that has a main."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

FENCED_C = re.compile(r"^ *```c *\n(.*?)^ *```", re.MULTILINE | re.DOTALL | re.IGNORECASE)


class Listing(NamedTuple):
    page: Path
    line: int
    code: str

    def source(self) -> str:
        """The code, marked so that a compiler's messages point into the page."""
        return f'#line {self.line} "{self.page.name}"\n{self.code}'


def listings_in(page: Path) -> list[Listing]:
    text = page.read_text(encoding="utf-8")
    return [
        Listing(page, text.count("\n", 0, found.start(1)) + 1, found[1])
        for found in FENCED_C.finditer(text)
    ]


if __name__ == "__main__":
    page, out = map(Path, sys.argv[1:])
    programs = [listing.code for listing in listings_in(page) if "int main(" in listing.code]
    out.write_text(programs[-1], encoding="utf-8")
