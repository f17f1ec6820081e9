"""Measures Skillyard beside its peers. docs/explanation/performance.md has the method.

    python -m benchmarks.peers                  all of it, as `make bench` does
    python -m benchmarks.peers start sandbox    only these measures
    python -m benchmarks.peers rounds --ours    only Skillyard and the floor, which is quick
    python -m benchmarks.peers --docs           all of it, and then into the manual

Run it from the root of the clone. Skillyard is installed afresh from the working tree each time.
The exit status is 1 if a target is not met, and 2 if a contender did not do the work.
"""

import argparse
import asyncio
import sys

from benchmarks.peers.chart import chart
from benchmarks.peers.contenders import ENVIRONMENTS, install
from benchmarks.peers.figures import Figure, table
from benchmarks.peers.measures import MEASURES
from benchmarks.peers.page import publish
from benchmarks.peers.trials import WorkNotDone


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measures", nargs="*", metavar="MEASURE")
    parser.add_argument("--ours", action="store_true", help="leave out the peers and their targets")
    parser.add_argument("--docs", action="store_true", help="rewrite the figures in the manual")
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"there is no measure {unknown.pop()!r}. Choose from {', '.join(MEASURES)}.")
    whole = not options.measures and not options.ours
    if options.docs and not whole:
        parser.error("--docs needs a whole run. Leave out --ours and the measures.")

    names = {key: MEASURES[key].names(not options.ours) for key in options.measures or MEASURES}
    install(sorted(set().union(*names.values())))
    figures: list[Figure] = []
    for key in names:
        print(f"Measuring {key}", file=sys.stderr)
        try:
            figures += asyncio.run(MEASURES[key].take(names[key]))
        except WorkNotDone as error:
            print(error, file=sys.stderr)
            return 2

    print(table(figures))
    if whole:
        (ENVIRONMENTS / "performance.svg").write_text(chart(figures))
    if options.docs:
        publish(figures, chart(figures))
    return int(not all(figure.meets(target) for figure in figures for target in figure.targets))


sys.exit(main())
