"""Finds the C listings in pages.

Usage: listings.py PAGE OUT            writes out the last listing that has a main
       listings.py HEADER PAGE... OUT  writes out all that have none, to be called through HEADER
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
    first, *pages, out = map(Path, sys.argv[1:])
    if pages:
        parts = [each for page in pages for each in listings_in(page) if not each.is_program()]
        code = re.sub(r"(?m)^static ", "", "".join(part.source() for part in parts))
        text = f'#include "{first.name}"\n{code}'
    else:
        text = [each.code for each in listings_in(first) if each.is_program()][-1]
    out.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
