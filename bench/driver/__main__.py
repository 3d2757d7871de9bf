"""The command line of scripts/bench."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import plan
import publish
import results
import runner
import tables
from processes import BenchError

TOP = Path(__file__).resolve().parents[2]
RESULTS = Path("bench/results.json")


def section_list(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in plan.SECTIONS:
            raise argparse.ArgumentTypeError(f"'{name}' is none of {', '.join(plan.SECTIONS)}")
    return list(dict.fromkeys(names))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measures gyre beside other loops and servers, stores the results in "
        "bench/results.json, and rewrites the figures in docs/performance.md and README.md.",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="check that all runs; change no file")
    mode.add_argument("--render", action="store_true", help="only rewrite from stored results")
    parser.add_argument(
        "--only",
        type=section_list,
        default=list(plan.SECTIONS),
        metavar="SECTION[,SECTION]",
        help=f"measure only these and keep the other results: {', '.join(plan.SECTIONS)}",
    )
    parser.add_argument("--rounds", type=positive, metavar="N", help="run N rounds, however long")
    parser.add_argument(
        "--into",
        type=Path,
        default=TOP,
        metavar="DIR",
        help="keep the results and pages in this folder, and leave the project's alone",
    )
    parser.add_argument("--build", type=Path, default=TOP / "build-bench", help=argparse.SUPPRESS)
    return parser.parse_args()


def check_complete(store: results.Results, section: str) -> None:
    for row in tables.every_row():
        if row.figure.section == section and not row.figure.rounds(store, plan.GYRE):
            raise BenchError(f"nothing gave {row.figure.metric} for the row '{row.title}'")


def measure(arguments: argparse.Namespace, store: results.Results, path: Path) -> list[str]:
    """Returns the sections that failed. One failure does not cost the rest of a long run."""
    began, failed = time.monotonic(), []
    rounds = arguments.rounds or (1 if arguments.quick else None)
    setup = results.describe_setup(arguments.build)
    runner.allow_many_files()
    for name in arguments.only:
        section = plan.SECTIONS[name](arguments.quick)
        try:
            store.replace(name, runner.run_section(arguments.build, name, section, rounds), setup)
            check_complete(store, name)
        except BenchError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed.append(name)
            continue
        store.save(path)
        if not arguments.quick:
            print(tables.summary(store, [name]), end="\n\n", flush=True)
    print(f"Measured in {time.monotonic() - began:.0f} s.", file=sys.stderr)
    return failed


def run(arguments: argparse.Namespace, target: Path) -> results.Results:
    store = results.Results.load(target / RESULTS)
    failed = [] if arguments.render else measure(arguments, store, target / RESULTS)
    publish.write(store, source=TOP, target=target)
    if failed:
        raise BenchError(f"these failed, and keep any earlier results: {','.join(failed)}")
    return store


def main() -> None:
    arguments = parse_arguments()
    if arguments.quick:
        with tempfile.TemporaryDirectory() as scratch:
            run(arguments, Path(scratch))
        print("Every benchmark ran. Runs this short say nothing about speed, so nothing was kept.")
        return
    store = run(arguments, arguments.into)
    if arguments.render:
        print(tables.summary(store, arguments.only), end="\n\n")
    print(f"All the figures are in {arguments.into / publish.PAGE}.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted; finished sections are stored, and --render shows them")
