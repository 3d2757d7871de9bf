"""Counts the test cases in meson's testlog.json, which by itself counts only programs."""

import argparse
import json
import re
import sys
from collections import Counter

# cmocka reports each case once on stdout; the summary that repeats some of them goes to stderr.
CASE = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] \S")
# A case whose setup or teardown failed is reported on stderr alone.
BROKEN_FIXTURE = re.compile(r"\[  ERROR   \] (?!---)")


def count_program(program: dict) -> Counter:
    cases = Counter(CASE.findall(program.get("stdout", "")))
    cases["FAILED"] += len(BROKEN_FIXTURE.findall(program.get("stderr", "")))
    # A program that reports no cases is one case. A crash, a timeout or a sanitizer's report is a
    # failure even though no case owns up to it.
    verdict = {"OK": "OK", "SKIP": "SKIPPED"}.get(program["result"], "FAILED")
    if not any(cases.values()) or (verdict != "OK" and not cases[verdict]):
        cases[verdict] += 1
    return cases


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=argparse.FileType(encoding="utf-8"))
    parser.add_argument("--no-skips", action="store_true", help="fail if a case was skipped")
    arguments = parser.parse_args()

    total: Counter = Counter()
    for line in arguments.log:
        program = json.loads(line)
        cases = count_program(program)
        total += cases
        if cases["FAILED"] or cases["SKIPPED"]:
            print(f"{program['name']}: {cases['FAILED']} failed, {cases['SKIPPED']} skipped")

    refused_skips = arguments.no_skips and total["SKIPPED"] > 0
    if refused_skips:
        print("No case may be skipped in this run. Is io_uring denied, or a package missing?")
    print(f"{total['OK']} passed, {total['FAILED']} failed, {total['SKIPPED']} skipped")
    return 1 if total["FAILED"] or refused_skips else 0


if __name__ == "__main__":
    sys.exit(main())
