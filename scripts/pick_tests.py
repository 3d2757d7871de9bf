"""Prints the tests that match some patterns, or the targets that those tests need, one a line."""

import argparse
import json
import sys
from fnmatch import fnmatchcase
from pathlib import Path


def matches(name: str, pattern: str) -> bool:
    """A pattern may leave out a name's last words, such as the backend."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern + " *")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["names", "targets"])
    parser.add_argument("build", type=Path)
    parser.add_argument("patterns", nargs="+")
    arguments = parser.parse_args()
    build: Path = arguments.build.resolve()
    tests = json.loads((build / "meson-info/intro-tests.json").read_bytes())
    targets = json.loads((build / "meson-info/intro-targets.json").read_bytes())
    files = {target["id"]: Path(target["filename"][0]) for target in targets}

    lines: set[str] = set()
    for pattern in arguments.patterns:
        picked = [test for test in tests if matches(test["name"], pattern)]
        if not picked:
            sys.exit(f"no test matches '{pattern}'; meson test -C {arguments.build} --list has all")
        if arguments.what == "names":
            lines.update(test["name"] for test in picked)
        else:
            needed = (files[each] for test in picked for each in test["depends"])
            lines.update(str(file.resolve().relative_to(build)) for file in needed)
    sys.stdout.writelines(line + "\n" for line in sorted(lines))


if __name__ == "__main__":
    main()
