"""One process for each contestant, so that none shares a thread pool, a heap or a crash with another."""

import copy
import pickle
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from .measure import Measurement, Prepare
from .model import Entry, Problem

SETTLE_SECONDS = 0.05  # the threads of whatever ran last spin for a while before they sleep

Method = Callable[[Prepare, Problem], Measurement]


@dataclass(frozen=True)
class NoResult:
    reason: str
    failed: bool = True  # False for a library that isn't installed


def _load(path: Path) -> Problem:
    with path.open("rb") as file:
        # The copy gives arrays the alignment and huge pages that NumPy's own allocator would.
        return copy.deepcopy(pickle.load(file))


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    warnings.simplefilter("ignore")  # fits are cut short on purpose
    while True:
        method, prepare, path = connection.recv()
        try:
            connection.send(method(prepare, _load(path)))
        except ModuleNotFoundError as error:
            connection.send(NoResult(f"skipped: {error}", failed=False))
        except Exception as error:
            connection.send(NoResult(f"failed: {type(error).__name__}: {error}"))


class Processes:
    """Runs one job at a time, each in the process of its contestant."""

    def __init__(self, limit: float, reuse: bool, pythons: Mapping[str, str]) -> None:
        self._pythons = pythons
        self._limit = limit
        self._reuse = reuse
        self._running: dict[str, tuple[subprocess.Popen, Connection]] = {}
        self._folder = TemporaryDirectory(prefix="fastkmeans-benchmarks-")
        self._problem_path = Path(self._folder.name) / "problem.pickle"
        self._problem_on_disk: Problem | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for contestant in list(self._running):
            self._stop(contestant)
        self._folder.cleanup()

    def run(self, method: Method, entry: Entry, problem: Problem) -> Measurement | NoResult:
        self._write(problem)
        connection = self._connect(entry.contestant)
        time.sleep(SETTLE_SECONDS)
        try:
            with entry.during():
                connection.send((method, entry.prepare, self._problem_path))
                finished = connection.poll(self._limit)
            result = connection.recv() if finished else NoResult(f"stopped after {self._limit:g} s")
        except (EOFError, ConnectionError):
            result = NoResult("failed: its process died")
        if not self._reuse or (isinstance(result, NoResult) and result.failed):
            self._stop(entry.contestant)
        return result

    def _write(self, problem: Problem) -> None:
        if problem is not self._problem_on_disk:
            # Overwriting in place would make some file systems flush to disk during the race.
            self._problem_path.unlink(missing_ok=True)
            with self._problem_path.open("wb") as file:
                pickle.dump(problem, file, pickle.HIGHEST_PROTOCOL)
            self._problem_on_disk = problem

    def _connect(self, contestant: str) -> Connection:
        if contestant not in self._running:
            ours, theirs = Pipe()
            python = self._pythons.get(contestant, sys.executable)
            process = subprocess.Popen(
                [python, "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,  # superkmeans prints in every call
            )
            theirs.close()  # or its death would not show as the end of the pipe
            self._running[contestant] = process, ours
        return self._running[contestant][1]

    def _stop(self, contestant: str) -> None:
        process, connection = self._running.pop(contestant)
        process.kill()
        process.wait()
        connection.close()
