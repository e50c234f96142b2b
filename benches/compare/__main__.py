"""Runs us and the peers side by side, and prints the table. `.ci/full compare` sets it up."""

import argparse
import sys
from pathlib import Path

import comparisons
import table
from setting import Setting


def main() -> int:
    known = {comparison.__name__: comparison for comparison in comparisons.ALL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(known)}; by default all"
    )
    for option in ("server", "suite-path", "hermes", "library-turn", "rig-turn"):
        parser.add_argument(f"--{option}", required=True)
    for option in ("scratch", "original", "chart"):
        parser.add_argument(f"--{option}", required=True, type=Path)
    options = vars(parser.parse_args())
    names, chart = options.pop("names") or list(known), options.pop("chart")
    if unknown := set(names) - set(known):
        parser.error(
            f"there is no comparison {', '.join(unknown)}; there is {', '.join(known)}"
        )

    print(table.HEADER)
    rows = []
    for name in names:
        for row in known[name](Setting(**options)):
            print(row.markdown(), flush=True)
            rows.append(row)
    chart.write_text(table.chart(rows))

    def fails(row: table.Row) -> bool:
        share, ratio = row.share_of_target(), row.ratio()
        slower = ratio is not None and row.times_less is not None and ratio < 1
        return slower or (share is not None and share < 0.5)

    for row in filter(fails, rows):
        print(
            f"Under half of its target, or slower than the peer: {row.work}",
            file=sys.stderr,
        )
    return int(any(map(fails, rows)))


sys.exit(main())
