"""The stored results: every sample of every section, and what each section was measured on."""

import json
import os
import platform
import re
import subprocess
from pathlib import Path

# case -> contender -> metric -> one value for each round
Samples = dict[str, dict[str, dict[str, list[float]]]]


class Results:
    def __init__(self, sections: dict[str, dict] | None = None) -> None:
        self.sections = sections or {}

    @classmethod
    def load(cls, path: Path) -> "Results":
        return cls(json.loads(path.read_text("utf-8")) if path.exists() else None)

    def save(self, path: Path) -> None:
        text = json.dumps(self.sections, indent=1, ensure_ascii=False)
        one_line_lists = re.sub(r"\[[^][]*\]", lambda found: " ".join(found[0].split()), text)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(one_line_lists + "\n", "utf-8")

    def replace(self, section: str, samples: Samples, setup: dict[str, str]) -> None:
        self.sections[section] = {"setup": setup, "samples": samples}

    def ways(self, section: str, case: str, contender: str, metric: str) -> list[list[float]]:
        """The values for each way in which the contender ran. Empty if it was not measured."""
        samples = self.sections.get(section, {}).get("samples", {})
        return [
            metrics[metric]
            for name, metrics in samples.get(case, {}).items()
            if name.partition(": ")[0] == contender and metric in metrics
        ]


def number(value: float) -> str:
    """Three significant digits or the whole part, and never an exponent."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if value == 0 or abs(value) >= 0.001:
        return f"{value:.3g}"
    return f"{value:.7f}".rstrip("0")


def output_of(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return done.stdout.strip()


def packaged_version(package: str) -> str:
    return output_of("dpkg-query", "-Wf", "${source:Upstream-Version}", package)


def describe_setup(build: Path) -> dict[str, str]:
    def meson_info(name: str):
        return json.loads((build / "meson-info" / f"intro-{name}.json").read_text("utf-8"))

    lines = output_of("env", "LC_ALL=C", "lscpu").splitlines()
    cpu = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    guest = f", a {cpu['Hypervisor vendor']} guest" if "Hypervisor vendor" in cpu else ""
    compiler = meson_info("targets")[0]["target_sources"][0]["compiler"]
    versions = {found["name"]: found["version"] for found in meson_info("dependencies")}
    congestion_control = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    peers = {
        "libuv": versions["libuv"],
        "libev": packaged_version("libev-dev"),
        "libevent": versions["libevent_core"].removesuffix("-stable"),
        "nginx": packaged_version("nginx"),
        "HAProxy": packaged_version("haproxy"),
        "nghttp2": packaged_version("nghttp2-server"),
        "Redis": packaged_version("redis-server"),
    }
    return {
        "processor": f"{cpu.get('Model name', platform.machine())}, {os.cpu_count()} cores{guest}",
        "system": f"Linux {platform.release().split('-')[0]} (TCP: {congestion_control}), "
        f"{output_of(*compiler, '--version').splitlines()[0]}, liburing {versions['liburing']}, "
        f"OpenSSL {packaged_version('libssl-dev')}",
        "peers": ", ".join(f"{name} {version}" for name, version in peers.items()),
        "gyre": meson_info("projectinfo")["version"],
    }
