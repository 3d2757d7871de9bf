"""The command line of scripts/bench."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import plan
import publish
import results
from runner import BenchError, Runner

TOP = Path(__file__).resolve().parents[2]
RESULTS = TOP / "bench" / "results.json"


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
        description="Measures gyre beside libuv, libev and libevent, stores the results in "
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
    parser.add_argument("--rounds", type=positive, metavar="N", help="run every case N times")
    parser.add_argument("--build", type=Path, default=TOP / "build-bench", help=argparse.SUPPRESS)
    return parser.parse_args()


def measure(arguments: argparse.Namespace, store: results.Results, path: Path) -> None:
    began = time.monotonic()
    runner = Runner(arguments.build / "bench")
    rounds = arguments.rounds or (1 if arguments.quick else None)
    for name in arguments.only:
        samples = runner.run_section(name, plan.SECTIONS[name](arguments.quick), rounds)
        store.replace(name, samples, results.describe_setup(TOP, arguments.build))
        store.save(path)
    print(f"Measured in {time.monotonic() - began:.0f} s.", file=sys.stderr)


def check_quickly(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        measure(arguments, results.Results(), scratch / "results.json")
        publish.write(results.Results.load(scratch / "results.json"), source=TOP, target=scratch)
    print("Every benchmark ran. Runs this short say nothing about speed, so nothing was kept.")


def main() -> None:
    arguments = parse_arguments()
    if arguments.quick:
        check_quickly(arguments)
        return
    store = results.Results.load(RESULTS)
    if not arguments.render:
        measure(arguments, store, RESULTS)
    blocks = publish.write(store, source=TOP, target=TOP)
    print(blocks["targets"])
    print("\nAll the figures are in docs/performance.md.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, publish.MarkerError, OSError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit("bench: interrupted; finished sections are stored, and --render shows them")
