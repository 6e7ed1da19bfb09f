"""Keeps a fit's chunks where Dask put them, and runs passes over them."""

from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
import dask.array as da
import numpy as np
import psutil
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_sync
from dask.threaded import get as get_threaded

from .arrays import pair_blocks
from .chunk import Chunk
lazy from .._input import Table

FAN_IN = 8  # summaries merged by one task
# A job holds the centres. Inside each task, it leaves the scheduler no reason to move a chunk. Beyond this
# many bytes in all, it becomes a result of its own, which each worker fetches once.
_INLINE_BYTES = 1 << 23
_HELD_SHARE = 0.25  # of the free memory; codes and bounds may take as much again


class Pool:
    """The chunks of X, as Dask results. Dask frees them with the pool, and remakes any that it loses."""

    def __init__(self, table: Table, sample_weight: Any) -> None:
        self._get = get_scheduler(collections=[table.values])
        load = dask.delayed(Chunk, pure=False)
        pairs = pair_blocks(table.values, sample_weight)
        self._adopt([load(index, *pair, table.float_type) for index, pair in enumerate(pairs)])
        self.held = False

    def _adopt(self, chunks: Any) -> None:
        self._chunks = chunks
        self._graph = dict(HighLevelGraph.from_collections("chunks", {}, chunks))

    def hold(self, n_bytes: float) -> None:
        """Keep the chunks between passes, unless that would bring more rows here than there is room for."""
        if self.held:
            return
        if self._get in (get_threaded, get_sync):
            self.held = n_bytes < _HELD_SHARE * psutil.virtual_memory().available  # False for NaN
        else:  # a cluster's workers spill to disk; a process pool keeps nothing between calls
            self.held = hasattr(getattr(self._get, "__self__", None), "scheduler")
        if self.held:
            self._adopt(dask.persist(*self._chunks, scheduler=self._get))

    def reduce[T](self, job: Callable[[Chunk], T], merge: Callable[[list[T]], T]) -> T:
        """Run a job on every chunk and merge the results, in an order that no scheduler can change."""
        graph, keys = self._tasks(job)
        name, level = f"merge-{uuid4().hex}", 0
        while level == 0 or len(keys) > 1:
            groups = [keys[start : start + FAN_IN] for start in range(0, len(keys), FAN_IN)]
            keys, level = [(name, level, index) for index in range(len(groups))], level + 1
            graph.update({key: (merge, group) for key, group in zip(keys, groups, strict=True)})
        return self._get(graph, keys[0])

    def labels(self, job: Callable[[Chunk], Any], sizes: tuple[int, ...]) -> da.Array:
        """A job's labels as an array. If the chunks are held, it is computed now, so that they can go."""
        graph, keys = self._tasks(job)
        labels = da.Array(graph, keys[0][0], (sizes,), meta=np.empty(0, np.int32))
        if self.held:
            labels = labels.persist(scheduler=self._get)
            labels.map_blocks(_nothing, chunks=(0,), meta=labels._meta).compute(scheduler=self._get)
        return labels

    def _tasks(self, job: Callable[[Chunk], Any]) -> tuple[dict[Any, Any], list[Any]]:
        token, graph = uuid4().hex, dict(self._graph)
        name = f"{getattr(job, 'func', job).__name__}-{token}"
        source: Any = job
        if len(cloudpickle.dumps(job)) * len(self._chunks) > _INLINE_BYTES:
            source = f"job-{token}"
            graph[source] = (partial(_same, job),)
        tasks = {(name, index): (call, source, chunk.key) for index, chunk in enumerate(self._chunks)}
        return graph | tasks, list(tasks)


def _same[T](job: T) -> T:
    return job


def _nothing(block: Any) -> Any:
    return block[:0]
