"""Finds the C listings in pages.

Usage: listings.py PAGE... OUT
An OUT that ends in .c gets the last listing that has a main, and one in .h all that have none.
"""

import re
import sys
from pathlib import Path
from typing import NamedTuple

FENCED_C = re.compile(r"^ *```c *\n(.*?)^ *```", re.MULTILINE | re.DOTALL | re.IGNORECASE)


class Listing(NamedTuple):
    page: Path
    line: int
    code: str

    def is_program(self) -> bool:
        return "int main(" in self.code

    def source(self) -> str:
        """The code, marked so that a compiler's messages point into the page."""
        return f'#line {self.line} "{self.page.name}"\n{self.code}'


def listings_in(page: Path) -> list[Listing]:
    text = page.read_text(encoding="utf-8")
    return [
        Listing(page, text.count("\n", 0, found.start(1)) + 1, found[1])
        for found in FENCED_C.finditer(text)
    ]


def main() -> None:
    *pages, out = map(Path, sys.argv[1:])
    listings = [listing for page in pages for listing in listings_in(page)]
    if out.suffix == ".h":
        text = "".join(listing.source() for listing in listings if not listing.is_program())
    else:
        text = [listing.code for listing in listings if listing.is_program()][-1]
    out.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
