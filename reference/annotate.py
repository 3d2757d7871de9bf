"""Doxygen's input filter: turns the plain comments of a public header into Doxygen's.

- The first comment describes the header.
- A comment above declarations describes each of them, up to the next comment or blank line.
- A comment after a declaration describes that one.
- Left out are whatever follows the heading "---- Private ----", whatever has a comment that starts
  with "private", and the fields after one whose comment says that the rest "are private".
"""

import argparse
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

COMMENT = r"/\*(?:(?!\*/).)*\*/"
PART = re.compile(
    rf"""[ ]*(?:
        (?P<above>{COMMENT})
        | (?P<code> \#(?:\\\n|(?!/\*)[^\n])* | GYRE_\w+_DECLS
                  | (?:\([^;{{]*?\)|[^\s/])(?:\([^;{{]*?\)|[^(;{{])*?[;,{{](?=[ ]*(?:\n|/\*)) )
          [ ]*(?P<after>{COMMENT})?
    )?\n""",
    re.DOTALL | re.VERBOSE,
)
NOT_A_DECLARATION = re.compile(r"#(?!define)|#define \w+_H$|GYRE_\w+_DECLS|struct \w+;")
TERM = re.compile(r" *(\S.*?) {2,}(\S.*)")
BEFORE_AN_ERROR = re.compile(r"(?<=\.) (?=-E[A-Z0-9]+(?:, -E[A-Z0-9]+)*:)")
# Doxygen's manual pages turn " into ', and leave a backslash for troff to misread. So these
# characters stand in for the two, until generate.py puts troff's names in their place.
QUOTE, BACKSLASH = "\N{FULLWIDTH QUOTATION MARK}", "\N{FULLWIDTH REVERSE SOLIDUS}"


class Declaration(NamedTuple):
    code: str
    description: str


def text_of(comment: str) -> str:
    return re.sub(r"(?m)^ *\* ?", "", comment[2:-2].strip()).strip()


def as_sentence(note: str) -> str:
    """A comment after a declaration has no capital and no full stop."""
    if re.match(r"[a-z]+\b(?![(.])", note) and not note.startswith("gyre"):
        note = note[0].upper() + note[1:]
    return note.removesuffix(".") + "."


def one_field_each(code: str) -> list[str]:
    """Doxygen would give the comment of `type a, b;` to `a` alone."""
    fields = re.fullmatch(r"([\w ]+) (\*?\w+(?:, \*?\w+)+);", code)
    return [f"{fields[1]} {name};" for name in fields[2].split(", ")] if fields else [code]


def declarations_in(source: str) -> Iterator[Declaration]:
    """Gives the public ones. A struct or enum comes as its first line, its members and its end."""
    above, position = "", 0
    hidden_depth, keeps_end = 0, False  # of the braces being left out, and whether theirs is public
    while position < len(source):
        part = PART.match(source, position)
        if not part:
            raise SystemExit(f"cannot read this line: {source[position:].splitlines()[0]}")
        position = part.end()
        code, after = (part["code"] or "").strip(), text_of(part["after"] or "")
        opens, closes = code.endswith("{") and code[0] != "#", code.startswith("}")
        if not code:
            above = text_of(part["above"] or "")
            if above == "---- Private ----":
                return
            above = "" if above.startswith("----") else above
        elif hidden_depth > 0:
            hidden_depth += opens - closes
            if hidden_depth == 0 and closes and keeps_end:
                yield Declaration(code, "")
        elif (after or above).lower().startswith("private"):
            hidden_depth, keeps_end = int(opens), False
        elif not NOT_A_DECLARATION.match(code):
            description = "" if closes else f"{above} {as_sentence(after) if after else ''}".strip()
            yield from (Declaration(each, description) for each in one_field_each(code))
            if re.search(r"\b(are|is) private$", after):
                hidden_depth, keeps_end = 1, True
        if opens or closes:
            above = ""


def escaped(text: str) -> str:
    text = re.sub(r'[\\@&$#<>%"]|--|::', lambda found: "\\" + found[0], text)
    return re.sub(r"`([^`]+)`", r"<tt>\1</tt>", text)


def as_terms(lines: list[str]) -> str:
    """Each term starts a line, and two or more spaces part it from its text."""
    items = []
    for line in lines:
        term = TERM.fullmatch(line)
        if term:
            items.append(f"</dd><dt>{escaped(term[1])}</dt><dd>{escaped(term[2])}")
        else:
            items.append(escaped(line.strip()))
    return "<dl>" + "\n".join(items).removeprefix("</dd>") + "</dd></dl>"


def marked_up(description: str) -> str:
    paragraphs = []
    for paragraph in description.split("\n\n"):
        lines = paragraph.splitlines()
        if TERM.fullmatch(lines[0]) and not lines[0].startswith("    "):
            paragraphs.append(as_terms(lines))
        elif paragraph.startswith(" "):
            paragraphs.append(f"\\verbatim\n{textwrap.dedent(paragraph)}\n\\endverbatim")
        elif any(line.startswith("- ") for line in lines):
            paragraphs.append(escaped(paragraph))
        else:
            paragraphs += map(escaped, BEFORE_AN_ERROR.split(" ".join(paragraph.split())))
    return "\n\n".join(paragraphs)


def as_manual_page(header: str, name: str, code: str, description: str) -> str:
    """Doxygen writes a manual page for each group, so a function gets a group to itself."""
    summary = re.split(r"(?<=\.)\s", description.replace("`", ""))[0].replace("\n", " ")
    others = " and ".join(f"gyre_{each}(3)" for each in dict.fromkeys([header, "base.h"]))
    return (
        f"/** \\defgroup {name} {escaped(summary)}\n\\details {marked_up(description)}\n\n"
        f"Include \\<gyre/{header}\\>, and see also {others}.\n@{{ */\n{code}\n/** @}} */"
    )


def undescribed(header: Path) -> list[str]:
    """Doxygen's own warnings would miss the values of an enum."""
    source = header.read_text(encoding="utf-8").partition("*/\n")[2]
    return [code for code, text in declarations_in(source) if not text and code[0] != "}"]


def annotated(header: Path, for_man: bool) -> Iterator[str]:
    text = header.read_text(encoding="utf-8")
    if for_man:
        stand_ins = str.maketrans({'"': QUOTE, "\\": BACKSLASH})
        text = re.sub(COMMENT, lambda found: found[0].translate(stand_ins), text, flags=re.DOTALL)
    introduction, _, source = text.partition("*/\n")
    introduction = marked_up(text_of(introduction + "*/"))
    yield f"/** \\file\n{introduction} */"
    if header.name == "base.h" and not for_man:
        yield f"/** \\mainpage\n{introduction}\n\nStart at loop.h, timer.h or conn.h. */"
    announced: dict[str, str] = {}  # what was said of a struct before its definition
    for code, description in declarations_in(source):
        forward = re.fullmatch(r"typedef (struct \w+) \w+;", code)
        if forward and f"{forward[1]} {{" in source:
            announced[f"{forward[1]} {{"], description = description, ""
        description = f"{announced.get(code, '')} {description}".strip()
        function = re.match(r"GYRE_API [^(]*?(\w+)\(", code)
        code = re.sub(r"^GYRE_API (GYRE_MUST_CHECK )?", "", code)
        if not description:
            yield code
        elif function and for_man:
            yield as_manual_page(header.name, function[1], code, description)
        else:
            yield f"/** {marked_up(description)} */\n{code}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints a header with comments for Doxygen.")
    parser.add_argument("format", choices=["html", "man"])
    parser.add_argument("header", type=Path)
    arguments = parser.parse_args()
    print(*annotated(arguments.header, arguments.format == "man"), sep="\n")


if __name__ == "__main__":
    main()
