"""Run a table: every entry on every problem, then compare their costs."""

import math
import sys

from .distances import cost
from .measure import Measurement, run_once, run_shortened, run_whole
from .model import Absent, Entry, Options, Problem, Table
from .processes import NoResult, Processes
from .results import Cell, Row, TableResult


def run_table(table: Table, options: Options) -> TableResult:
    result = TableResult(table)
    entries = [entry for entry in table.entries if entry.contestant in options.contestants]
    if not entries:
        return result
    # Allocators keep what an earlier job freed, so memory is only measured in a new process.
    with Processes(options.limit, reuse=not table.memory, pythons=dict(options.python)) as processes:
        for problem in table.problems:
            if isinstance(problem, Absent):
                result.absent.append(problem)
            else:
                print(f"{table.title}: {problem.name}", file=sys.stderr, flush=True)
                rounds = [
                    _run_row(entries, problem, processes, table.compares_costs) for _ in range(options.rounds)
                ]
                result.rows.append(_best_of(rounds))
    if table.worst_first:
        result.rows.sort(key=lambda row: min(result.ratios(row).values(), default=0))
    return result


def _best_of(rounds: list[Row]) -> Row:
    """Each contestant's quickest round, unless it failed in any."""
    row = rounds[0]
    for name in row.cells:
        cells = [other.cells[name] for other in rounds]
        row.cells[name] = min(cells, key=lambda cell: (not cell.failed, cell.seconds or 0))
    return row


def _run_row(entries: list[Entry], problem: Problem, processes: Processes, compares_costs: bool) -> Row:
    n, d = problem.X.shape
    row = Row(problem.name, f"{n}×{d} {problem.X.dtype}, k={problem.k}", problem.X.nbytes, cells={})
    measured: dict[Entry, Measurement] = {}
    for entry in entries:
        outcome = processes.run(run_shortened if entry.slow else run_whole, entry, problem)
        row.cells[entry.name] = _cell(entry, problem, outcome)
        if isinstance(outcome, Measurement):
            measured[entry] = outcome

    whole = [entry for entry, measurement in measured.items() if not measurement.shortened_to]
    reference = next((entry for entry in whole if not entry.caveat), None)
    if reference:
        row.reference = reference.name
    if reference and compares_costs and len(whole) > 1:
        reference_cost = row.cells[reference.name].cost = cost(problem, measured[reference].answer)
        for entry in whole:
            if entry is not reference:
                _compare(row.cells[entry.name], cost(problem, measured[entry].answer), reference_cost)

    n_iter = measured[reference].answer.n_iter if reference else problem.max_iter
    for entry, measurement in measured.items():
        if measurement.shortened_to:
            cell, short = row.cells[entry.name], problem.shortened(*measurement.shortened_to)
            _scale_up(cell, short, problem, n_iter)
            if reference and isinstance(check := processes.run(run_once, reference, short), Measurement):
                _compare(cell, cost(short, measurement.answer), cost(short, check.answer))
    return row


def _cell(entry: Entry, problem: Problem, outcome: Measurement | NoResult) -> Cell:
    if isinstance(outcome, NoResult):
        return Cell(entry.contestant, absence=outcome.reason, failed=outcome.failed)
    n_iter = outcome.answer.n_iter
    return Cell(
        entry.contestant,
        seconds=outcome.seconds,
        runs=outcome.runs,
        n_iter=None if n_iter is None else int(n_iter),
        extra_bytes=outcome.extra_bytes,
        caveat=entry.caveat or problem.caveat,
    )


def _compare(cell: Cell, own_cost: float, reference_cost: float) -> None:
    cell.cost = own_cost
    if reference_cost:
        cell.cost_difference = own_cost / reference_cost - 1
    else:
        cell.cost_difference = math.inf if own_cost else 0.0


def _passes(n_iter: int, max_iter: int) -> int:
    """A fit that is cut short needs one more pass for its final labels."""
    return n_iter + (n_iter == max_iter)


def _scale_up(cell: Cell, short: Problem, problem: Problem, n_iter: int) -> None:
    """Scale to the iterations that the reference needed, so nobody is charged for passes past convergence."""
    timed_passes, passes = _passes(cell.n_iter, short.max_iter), _passes(n_iter, problem.max_iter)
    cell.seconds *= (passes * len(problem.X)) / (timed_passes * len(short.X))
    rows = "all" if len(short.X) == len(problem.X) else len(short.X)
    cell.estimate = f"{timed_passes} of {passes} passes on {rows} rows"
    cell.n_iter = n_iter
