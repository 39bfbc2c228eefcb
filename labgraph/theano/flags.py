"""Reading `THEANO_FLAGS` and `.theanorc`."""

from __future__ import annotations

import configparser
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

VARIABLE = "THEANO_FLAGS"
# configparser would take an indented setting or header for more of the value above it.
_INDENT = re.compile(r"^[ \t]+(?=\[|[A-Za-z_][\w.]*\s*[=:])")


class Flag(NamedTuple):
    """A setting as it was written, and where."""

    name: str
    text: str
    source: str


def configuration_files() -> list[Path]:
    """The files that exist among those of `THEANORC`, or else of the home folder. Later ones win."""
    listed = os.environ.get("THEANORC", os.pathsep.join(["~/.theanorc", "~/.theanorc.txt"]))
    paths = [Path(name).expanduser() for name in listed.split(os.pathsep) if name]
    return [path for path in paths if path.is_file()]


def flags_in_environment() -> list[Flag]:
    """The settings in `THEANO_FLAGS`, which commas separate."""
    words = shlex.shlex(os.environ.get(VARIABLE, ""), posix=True)
    words.whitespace, words.whitespace_split, words.commenters, words.escape = ",", True, "", ""
    try:
        entries = [word.partition("=") for word in words if word.strip()]
    except ValueError as error:
        raise ValueError(f"{VARIABLE} cannot be read: {error}") from None
    for name, equals, _ in entries:
        if not equals:
            raise ValueError(f"{VARIABLE} has {name.strip()!r} with no value: write name=value,name=value")
    return [Flag(name.strip(), text.strip(), VARIABLE) for name, _, text in entries]


def flags_in_file(path: Path) -> list[Flag]:
    """The settings in a `.theanorc`, in order. Those above any header belong to `[global]`."""
    lines, number = path.read_text("utf-8-sig", errors="replace").splitlines(), 0

    def counted() -> Iterator[str]:
        nonlocal number
        yield "[global]"
        for line in lines:
            number += 1
            yield _INDENT.sub("", line)

    parser = configparser.ConfigParser(strict=False, interpolation=None, inline_comment_prefixes=("#", ";"))
    # configparser keeps no line numbers, so each key is given its own as it is read.
    parser.optionxform = lambda optionstr: f"{number} {optionstr}"  # type: ignore[method-assign]
    try:
        parser.read_file(counted())
    except configparser.ParsingError as error:
        line = error.errors[0][0] - 1
        message = f"{path}, line {line}: expected name = value or [section], not {lines[line - 1].strip()!r}"
        raise ValueError(message) from None
    found: dict[int, Flag] = {}
    for header in parser.sections():
        section = header.strip()
        prefix = "" if section.lower() == "global" else f"{section}."
        for key, text in parser.items(header):
            place, _, name = key.partition(" ")
            # Of [DEFAULT], which every section repeats, only the copy in [global] is kept.
            found.setdefault(int(place), Flag(prefix + name, text.strip("'\""), f"{path}, line {place}"))
    return [found[place] for place in sorted(found)]
