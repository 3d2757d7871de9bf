"""Compiles every C listing in the README and the manual, each by itself.

Usage: test_listings.py COMPILER...
"""

import os
import subprocess
import sys
from pathlib import Path

from listings import Listing, listings_in

ROOT = Path(__file__).resolve().parents[2]
FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Werror", "-Wno-unused-function"]
# Listings leave these out, to stay short.
HEADERS = """gyre/gyre.h assert.h errno.h fcntl.h inttypes.h poll.h pthread.h signal.h stdio.h
             stdlib.h string.h sys/socket.h time.h unistd.h""".split()


def compiles(compiler: list[str], listing: Listing) -> bool:
    prelude = "".join(f"#include <{header}>\n" for header in HEADERS)
    command = [*compiler, *FLAGS, "-I", ROOT / "include", "-x", "c", "-S", "-o", os.devnull, "-"]
    source = prelude + listing.source()
    return subprocess.run(command, input=source, encoding="utf-8", check=False).returncode == 0


def main() -> int:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    listings = [listing for page in pages for listing in listings_in(page)]
    assert listings, "the README has a listing at least"
    failures = 0
    for listing in listings:
        passed = compiles(sys.argv[1:], listing)
        failures += not passed
        verdict = "[       OK ]" if passed else "[  FAILED  ]"
        print(f"{verdict} {listing.page.relative_to(ROOT)}:{listing.line} compiles", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
