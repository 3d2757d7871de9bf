"""Takes what may change out of two ABIs, so that abidiff can refuse every difference that is left.

Usage: trim_abi.py RELEASED NEW. Both are abidw's XML, and are rewritten.
"""

import re
import sys
from xml.etree import ElementTree

# The structs that cross the ABI with their size.
SIZED = re.compile(r"gyre_\w+_options|gyre_stats|gyre_cache_counts")
# The structs that a program only makes room for. Every field but `data` is gyre's own.
OPAQUE = {"gyre_timer", "gyre_wheel_entry"}


def definitions(abi, tag):
    return [node for node in abi.iter(tag) if node.get("is-declaration-only") != "yes"]


def hide_private_fields(abi):
    for struct in definitions(abi, "class-decl"):
        if struct.get("name") in OPAQUE:
            for member in struct.findall("data-member"):
                if member.find("var-decl").get("name") != "data":
                    struct.remove(member)


def trim_structs(released, new):
    sizes = {s.get("name"): int(s.get("size-in-bits")) for s in definitions(released, "class-decl")}
    for struct in definitions(new, "class-decl"):
        size = sizes.get(struct.get("name"))
        if size and SIZED.fullmatch(struct.get("name")) and int(struct.get("size-in-bits")) > size:
            struct.set("size-in-bits", str(size))
            for member in struct.findall("data-member"):
                if int(member.get("layout-offset-in-bits")) >= size:
                    struct.remove(member)


def trim_enums(released, new):
    counts = {e.get("name"): len(e.findall("enumerator")) for e in released.iter("enum-decl")}
    for enum in new.iter("enum-decl"):
        if enum.get("name") in counts:
            for enumerator in enum.findall("enumerator")[counts[enum.get("name")] :]:
                enum.remove(enumerator)


def main():
    released, new = (ElementTree.parse(path) for path in sys.argv[1:])
    trim_structs(released, new)
    trim_enums(released, new)
    for abi, path in zip((released, new), sys.argv[1:]):
        hide_private_fields(abi)
        abi.write(path, encoding="unicode")


if __name__ == "__main__":
    main()
