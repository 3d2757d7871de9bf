"""Compiles every C listing in the README and the manual, each by itself."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from listings import Listing, listings_in

ROOT = Path(__file__).resolve().parents[2]
FLAGS = ["-Wall", "-Werror", "-Wno-unused-function", "-fsyntax-only"]
LANGUAGES = {
    "c": ["-std=c11", "-D_GNU_SOURCE"],
    # Without the extensions that would let C pass, such as compound literals.
    "c++": ["-std=c++20", "-Wpedantic"],
}
# Listings leave these out, to stay short.
HEADERS = """gyre/gyre.h assert.h errno.h fcntl.h inttypes.h poll.h pthread.h signal.h stdio.h
             stdlib.h string.h sys/socket.h time.h unistd.h""".split()
SKIPPED = 77


def compiles(compiler: list[str], language: str, listing: Listing) -> bool:
    prelude = "".join(f"#include <{header}>\n" for header in HEADERS)
    command = [*compiler, *FLAGS, *LANGUAGES[language], "-I", ROOT / "include", "-x", language, "-"]
    source = prelude + listing.source()
    return subprocess.run(command, input=source, encoding="utf-8", check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=Path, default=ROOT, help="the folder with the README")
    parser.add_argument("language", choices=LANGUAGES)
    parser.add_argument("compiler", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not shutil.which(arguments.compiler[0]):
        print(f"{arguments.compiler[0]} is not installed")
        return SKIPPED

    pages = [arguments.pages / "README.md", *sorted(arguments.pages.glob("docs/**/*.md"))]
    listings = [listing for page in pages for listing in listings_in(page)]
    assert listings, "the README has a listing at least"
    failures = 0
    for listing in listings:
        passed = compiles(arguments.compiler, arguments.language, listing)
        failures += not passed
        verdict = "[       OK ]" if passed else "[  FAILED  ]"
        place = f"{listing.page.relative_to(arguments.pages)}:{listing.line}"
        print(f"{verdict} {place} compiles", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
