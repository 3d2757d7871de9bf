"""Finds the source files that call each other in a circle, from the symbols of their objects.

A file counts as calling another if it uses any function or variable that the other defines.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

MOST_FILES_IN_A_CYCLE = 3

# For each file, the files that it calls, and the names that it uses from each.
Calls = dict[str, dict[str, list[str]]]


def objects_in(build: Path) -> Iterator[tuple[str, Path]]:
    """Gives each source file of the libraries, with its object."""
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        if entry["output"].startswith("src/"):
            yield os.path.relpath(build / entry["file"]), build / entry["output"]


def symbols(path: Path, which: str) -> list[str]:
    command = ["nm", "--extern-only", "--just-symbols", which, str(path)]
    return subprocess.check_output(command, text=True).split()


def read_calls(build: Path) -> Calls:
    objects = dict(objects_in(build))
    home = {name: file for file in objects for name in symbols(objects[file], "--defined-only")}
    calls: Calls = {file: {} for file in objects}
    for file, path in objects.items():
        for name in symbols(path, "--undefined-only"):
            if name in home:
                calls[file].setdefault(home[name], []).append(name)
    return calls


def reachable(calls: Calls, start: str) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        new = calls[pending.pop()].keys() - found
        found |= new
        pending += new
    return found


def cycles_in(calls: Calls) -> list[tuple[str, ...]]:
    """Gives the largest groups in which each file reaches every other."""
    reach = {file: reachable(calls, file) for file in calls}
    groups = {tuple(sorted(each for each in reach[file] if file in reach[each])) for file in calls}
    return sorted(group for group in groups if len(group) > 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build folder in which the libraries are built")
    calls = read_calls(parser.parse_args().build)
    if not any(calls.values()):
        sys.exit("found no calls at all; are these objects for link-time optimisation?")

    status = 0
    for cycle in cycles_in(calls):
        if len(cycle) <= MOST_FILES_IN_A_CYCLE:
            print("A small cycle, which is allowed:", *cycle)
            continue
        status = 1
        print(f"{len(cycle)} files call each other, and at most {MOST_FILES_IN_A_CYCLE} may:")
        for caller in cycle:
            print(f"  {caller} calls")
            for callee in sorted(calls[caller].keys() & cycle):
                print(f"    {callee}:", *calls[caller][callee])
    return status


if __name__ == "__main__":
    sys.exit(main())
