"""Runs Doxygen on the public headers, and leaves the folders html and man3."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from annotate import BACKSLASH, QUOTE, undescribed

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parent / "include"


def run_doxygen(doxygen: str, kind: str, out: Path, settings: dict[str, str]) -> None:
    settings = {
        "STRIP_FROM_PATH": f'"{INCLUDE}"',
        "STRIP_FROM_INC_PATH": f'"{INCLUDE}"',
        "INPUT_FILTER": f'"\\"{sys.executable}\\" -S \\"{HERE / "annotate.py"}\\" {kind}"',
        "OUTPUT_DIRECTORY": f'"{out}"',
        f"GENERATE_{kind.upper()}": "YES",
        **settings,
    }
    lines = [(HERE / "Doxyfile").read_text(encoding="utf-8")]
    lines += (f"{name} = {value}" for name, value in settings.items())
    if subprocess.run([doxygen, "-"], input="\n".join(lines) + "\n", text=True).returncode != 0:
        sys.exit(1)


def collect_pages(pages: Path, out: Path) -> None:
    """Doxygen also writes pages called signal.h or data, which must not reach a system's manual."""
    out.mkdir()
    for page in pages.iterdir():
        name = "gyre_" + page.name if page.stem.endswith(".h") else page.name
        text = page.read_text(encoding="utf-8").replace(QUOTE, r"\(dq").replace(BACKSLASH, r"\e")
        if text.startswith(".so man3/") and text.rstrip().endswith(".h.3"):
            text = text.replace("man3/", "man3/gyre_")
        if name.lower().startswith("gyre_"):
            (out / name).write_text(text, encoding="utf-8")
    (out / "gyre.3").write_text(".so man3/gyre_base.h.3\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--doxygen", default="doxygen")
    parser.add_argument("--version", default="")
    parser.add_argument("--without", action="append", default=[], metavar="HEADER")
    parser.add_argument("--strict", action="store_true", help="fail if a name has no description")
    parser.add_argument("--depfile", type=Path, help="where to list the headers for ninja")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    out: Path = arguments.out.resolve()

    headers = [path for path in INCLUDE.glob("gyre/*.h") if path.name not in arguments.without]
    common = {
        "INPUT": " ".join(f'"{path}"' for path in sorted(headers)),
        "PROJECT_NUMBER": arguments.version,
    }
    if arguments.depfile:
        names = [str(path).replace(" ", "\\ ") for path in [arguments.out / "html", *headers]]
        arguments.depfile.write_text(f"{names[0]}: {' '.join(names[1:])}\n", encoding="utf-8")
    if arguments.strict:
        gaps = [f"{path.name}: {code}" for path in sorted(headers) for code in undescribed(path)]
        if gaps:
            sys.exit("\n".join(["These have no comment above them or after them:", *gaps]))
        common["WARN_AS_ERROR"] = "FAIL_ON_WARNINGS"

    for folder in ("html", "man3"):
        shutil.rmtree(out / folder, ignore_errors=True)
    out.mkdir(parents=True, exist_ok=True)
    run_doxygen(arguments.doxygen, "html", out, common)
    with tempfile.TemporaryDirectory() as folder:
        run_doxygen(arguments.doxygen, "man", Path(folder), common)
        collect_pages(Path(folder, "man/man3"), out / "man3")


if __name__ == "__main__":
    main()
