"""History, callbacks and the progress bar."""

from collections.abc import Callable
from typing import Any

lazy from tqdm.auto import tqdm

from ._core import kernels
from ._result import Iteration, KMeansResult
from ._seeding import OnSeed


class Watcher:
    """Shows a fit's iterations to whoever asked for them."""

    def __init__(self, history: bool, callback: Callable[[Iteration], Any] | None, progress: bool) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of one Iteration, not {callback!r}")
        self.history: list[Iteration] | None = [] if history else None
        self.stopped = False
        self._callback = callback
        self._bar: Any = None
        if progress:
            self._bar = tqdm(desc="preparing")

    def seeding(self, k: int, start: str) -> OnSeed | None:
        """What to call as seeds are found, if anything."""
        if self._bar is None:
            return None
        self._restart_bar(f"seeding{start}", k, "seed")
        return self._bar.update

    def refining(self) -> Callable[[], object] | None:
        """What to call after each round of moves, if anything."""
        if self._bar is None:
            return None
        self._bar.total = None  # nobody knows how many rounds there will be
        self._restart_bar("refining", None, "round")
        return self._bar.update

    def iterating(
        self, partition: kernels.Partition, max_iter: int, start: str, earlier: KMeansResult | None = None
    ) -> Callable[[int], bool]:
        """What to call after each iteration, which may follow an earlier fit's. True from it ends the fit."""
        done = 0 if earlier is None else earlier.n_iter
        if self.history is not None:
            self.history = [] if earlier is None else list(earlier.history or ())
        if self._bar is not None:
            self._restart_bar(f"iterating{start}", max_iter, "it")

        def observe(number: int) -> bool:
            if self._bar is not None:
                self._bar.update()
            if self.history is not None or self._callback is not None:
                iteration = Iteration(done + number, partition.centers(), partition.tally().cost)
                if self.history is not None:
                    self.history.append(iteration)
                self.stopped = self._callback is not None and bool(self._callback(iteration))
            return self.stopped

        return observe

    def _restart_bar(self, description: str, total: int | None, unit: str) -> None:
        self._bar.unit = unit
        self._bar.set_description(description, refresh=False)
        self._bar.reset(total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.total = self._bar.n  # a fit that converges early is finished, not stuck
            self._bar.close()
