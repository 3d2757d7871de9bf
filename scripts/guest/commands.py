"""Turns `meson introspect --tests` into the list that `init` runs, on io_uring alone.

The argument is a suite, or a regular expression for programs. Each line of the list is a name, a
program and a shell command, with tabs between them.
"""

import json
import os
import re
import shlex
import sys

(wanted,) = sys.argv[1:]
# Emulation is slow, so a property test gets one seed unless more are asked for.
chosen = {"GYRE_SEEDS": "1"}
chosen |= {key: os.environ[key] for key in ("GYRE_TEST", "GYRE_SEED", "GYRE_SEEDS") if key in os.environ}
for test in json.load(sys.stdin):
    name = test["name"].removesuffix(" io_uring")
    if name.endswith(" epoll"):
        continue
    if f"gyre:{wanted}" in test["suite"] or re.fullmatch(wanted, name):
        settings = [f"{key}={value}" for key, value in (test["env"] | chosen).items()]
        print(name, test["cmd"][0], shlex.join(["env", *settings, *test["cmd"]]), sep="\t")
