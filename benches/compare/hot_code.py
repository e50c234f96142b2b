"""Writes `hermes-cli/hot-code.ld`, which groups the functions that ordinary turns run.

usage: hot_code.py HERMES LINK_MAP SUITE SERVER_URL    `benches/hot-code.sh` sets it up.
"""

import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from os.path import commonprefix
from pathlib import Path

from measure import Program
from setting import Setting

SCRIPT = Path(__file__).parents[2] / "hermes-cli" / "hot-code.ld"
# A shorter pattern stands for several functions if it brings along no more than this of others.
SLACK_BYTES = 3000


@dataclass
class Section:
    name: str
    size: int
    is_hot: bool = False


def functions_run(program: Program) -> set[str]:
    with tempfile.NamedTemporaryFile("r") as file:
        options = (
            "--demangle=no",
            "--compress-strings=no",
            f"--callgrind-out-file={file.name}",
        )
        program.run("valgrind", "--tool=callgrind", *options)
        return set(
            re.findall(r"^fn=([^'\n]+)", Path(file.name).read_text(), re.MULTILINE)
        )


def sections(link_map: Path, hot: set[str]) -> dict[str, list[Section]]:
    """The code of each crate, from lld's map. Names lose their hash, which varies by build."""
    crates: dict[str, list[Section]] = defaultdict(list)
    section = Section("", 0)
    for line in link_map.read_text().splitlines():
        *_, size, _, what = line.split(None, 4)
        if found := re.fullmatch(
            r".*?/(\w+)-[0-9a-f]{16}\.(rlib)?.*:\((\.text.*)\)", what
        ):
            name = re.sub(r"17h[0-9a-f]{16}E.*", "17h", found[3])
            section = Section(name, int(size, 16))
            crates[f"*/{found[1]}-*.{'rlib:*' if found[2] else 'o'}"].append(section)
        elif what in hot:
            section.is_hot = True
    return crates


def prefixes(group: list[Section], length: int) -> Iterator[str]:
    """Patterns for the hot ones among sorted sections that share their first `length` letters."""
    if not any(section.is_hot for section in group):
        return
    name = group[0].name
    cold = sum(section.size for section in group if not section.is_hot)
    if cold <= SLACK_BYTES or name == group[-1].name:
        yield name[:length] + "*"
        return
    length = len(commonprefix([name, group[-1].name])) + 1
    for _, part in groupby(group, lambda section: section.name[:length]):
        yield from prefixes(list(part), length)


def main(hermes: str, link_map: str, suite: str, server: str) -> None:
    hot: set[str] = set()
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(server, Path(scratch), suite, hermes, Path(), "", "")
        for homes in (
            setting.homes("empty"),
            setting.homes("used", skills=30, messages=1000),
        ):
            for prompt in (
                "Hello",
                "Read 2 files",
                "Where is the spare key of the boathouse?",
            ):
                program = setting.oneshots(homes, prompt)[0]
                program.run()
                hot |= functions_run(program)
    lines = []
    for crate, code in sorted(sections(Path(link_map), hot).items()):
        if patterns := list(
            prefixes(sorted(code, key=lambda section: section.name), 5)
        ):
            lines += [f"{crate}(", *patterns, ")"]
    SCRIPT.write_text(
        "/* Written by benches/compare/hot_code.py. */\nSECTIONS { .text.hot : {\n"
        + "\n".join(lines)
        + "\n} } INSERT BEFORE .text;\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
