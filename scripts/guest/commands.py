"""Turns `meson introspect --tests` into the list that `init` runs: the `kernel` suite on io_uring.

Each line is a name, a program and a shell command, with tabs between them.
"""

import json
import os
import shlex
import sys

chosen = {name: os.environ[name] for name in ("GYRE_TEST", "GYRE_SEED") if name in os.environ}
for test in json.load(sys.stdin):
    if "gyre:kernel" in test["suite"] and test["env"]["GYRE_BACKEND"] != "epoll":
        settings = [f"{name}={value}" for name, value in (test["env"] | chosen).items()]
        print(test["name"], test["cmd"][0], shlex.join(["env", *settings, *test["cmd"]]), sep="\t")
