"""The command line: run the chosen suites and write a report for each."""

import argparse
import secrets
import sys
from pathlib import Path

from . import chart, report, suites
from .contestants import NAMES, OURS
from .environment import describe_environment
from .model import Options
from .race import run_table
from .results import TableResult
from .workloads import WORKLOADS

HEADLINE_SUITES = ["fixed", "default", "seeding", "predict"]
SEED_BITS = 32
OWN_PYTHON = "run a contestant under another interpreter, if it has no build for this one"


def parse_arguments() -> argparse.Namespace:
    available = suites.discover()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Race fastkmeans against its peers, each contestant in its own process.",
        epilog="suites:\n" + "\n".join(f"  {name:10}{suite.__doc__}" for name, suite in available.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", default=HEADLINE_SUITES, help=f"or 'all' (default: {' '.join(HEADLINE_SUITES)})")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="run only these")
    add("--contestants", nargs="+", choices=NAMES, default=NAMES, help="run only these")
    add("--python", nargs=2, action="append", default=[], metavar=("CONTESTANT", "PATH"), help=OWN_PYTHON)
    add("--metrics", nargs="+", default=[], metavar="NAME", help="metrics suite: run only these")
    add("--data", type=Path, metavar="DIR", help="sweep: a folder of real data sets, as .npz files")
    add("--seed", type=int, default=secrets.randbits(SEED_BITS), help="sweep: default is new each run")
    add("--budget", type=float, default=60, metavar="SECONDS", help="sweep: default %(default)s")
    add("--limit", type=float, default=120, metavar="SECONDS", help="for one table cell: default %(default)s")
    add("--rounds", type=int, default=1, help="race each problem this often, against a shared host's noise")
    add("--out", type=Path, default=Path("build/benchmarks"), metavar="DIR", help="default %(default)s")
    add("--cache", type=Path, default=Path.home() / ".cache/fastkmeans-benchmarks", metavar="DIR")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if "all" in arguments.suites:
        arguments.suites = list(available)
    if unknown := set(arguments.suites) - set(available):
        parser.error(f"unknown suite {', '.join(sorted(unknown))}: choose from {', '.join(available)}")
    return arguments


def we_went_wrong(results: list[TableResult]) -> bool:
    """Whether fastkmeans failed, or ended above a cost that it should match. Slowness is only reported."""
    for result in results:
        for row in result.rows:
            if any(cell.failed and cell.contestant == OURS for cell in row.cells.values()):
                return True
            checked = [cell for cell in row.cells.values() if cell.agrees is not None]
            # One peer that strays, through float32 sums for instance, is no evidence against us.
            if row.reference == OURS and checked and all(cell.is_clearly_cheaper for cell in checked):
                return True
    return False


def main() -> int:
    arguments = vars(parse_arguments())
    names, out = arguments.pop("suites"), arguments.pop("out")
    options = Options(**arguments)
    out.mkdir(parents=True, exist_ok=True)
    environment = describe_environment()
    available = suites.discover()
    status = 0
    for name in names:
        results = [run_table(table, options) for table in available[name].tables(options)]
        markdown = report.to_markdown(results, environment)
        (out / f"{name}.md").write_text(markdown, encoding="utf-8")
        (out / f"{name}.json").write_text(report.to_json(results, environment), encoding="utf-8")
        chart.draw(results, out / f"{name}.png")
        print(markdown, flush=True)
        status |= we_went_wrong(results)
    print(f"The reports are in {out}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
