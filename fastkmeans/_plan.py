"""Divides a fit's memory between bounds and cached codes. The choice affects time, never answers."""

from functools import lru_cache
from typing import NamedTuple

# Extra memory stays within half of X plus this much a row, or within the floor if that is more.
_BYTES_PER_ROW = 32
_FLOOR_BYTES = 64_000_000
_MAPPED_BYTES = 200_000_000  # a memory map may be larger than memory, so it gets no share of X beyond this
_SCRATCH_BYTES = 4_000_000
_THREAD_SCRATCH_BYTES = 2_000_000

_SEEDING_BYTES = 23  # a row's role, cost, reach, nearest seed, place in a list and flags
_LLOYD_BYTES = 5  # a row's role and reported label
_PARTITION_BYTES = 8  # its label and upper bound
_MEMBER_BYTES = 4  # its place in the one list of members, for rules other than the mean
_TRIM_BYTES = 6  # its floor, and its roles in the partition and the core
_OUTLIER_BYTES = 32  # an outlier's places in the lists of doubtful rows and in the result
_BOUND_BYTES = 4
_RULE_SCRATCH_BYTES = 20_000_000  # what those rules may take besides

# A group must be worth packing rows for: this many centres, and as many more as hold this many words.
_GROUP_CENTERS = 14
_GROUP_WORDS = 400
# Too few centres for two such groups still get a bound for each pair, if a code has this many words.
_PAIRED_WORDS = 256


class Plan(NamedTuple):
    groups: int  # lower bounds per row
    cache_bytes: int
    binned: bool  # whether medians get bins


@lru_cache(maxsize=8)  # small fits notice the arithmetic
def plan(
    n_rows: int,
    x_bytes: int,
    words: int,
    k: int,
    *,
    threads: int,
    mapped: bool,
    lists_members: bool,
    bin_bytes: float = 0,
    copy_bytes: int = 0,
    held_bytes: int = 0,
    partitions: int = 1,
    outliers: int = 0,
) -> Plan:
    """Plan for so many `partitions` at once.

    A row would take `bin_bytes` for the bins of medians, or 0 where they do not pay, and may take
    `copy_bytes` in the rule's scratch memory. The caller keeps `held_bytes` for it meanwhile.
    """
    share = min(x_bytes // 2, _MAPPED_BYTES) if mapped else x_bytes // 2
    budget = max(share + _BYTES_PER_ROW * n_rows, _FLOOR_BYTES)
    budget -= min(_SCRATCH_BYTES + _THREAD_SCRATCH_BYTES * threads, budget // 2)
    budget -= max(_RULE_SCRATCH_BYTES, copy_bytes * n_rows) * lists_members * partitions
    per_row = budget / n_rows - held_bytes
    fixed: float = _PARTITION_BYTES + _MEMBER_BYTES * lists_members / partitions
    if outliers:
        fixed += _TRIM_BYTES + _OUTLIER_BYTES * outliers / n_rows
    per_partition = (per_row - _LLOYD_BYTES) / partitions
    binned = 0 < bin_bytes <= per_partition - fixed - _BOUND_BYTES
    fixed += bin_bytes * binned
    spare = per_partition - fixed
    # Bounds save more than codes do, so they may take half even when the codes then do not all fit.
    affordable = int(max(spare / 2, spare - 4 * words / partitions)) // _BOUND_BYTES
    wanted = k // (_GROUP_CENTERS + _GROUP_WORDS // words)
    groups = max(1, min(affordable, (k + 1) // 2 if wanted < 2 and words >= _PAIRED_WORDS else wanted))
    lloyd = _LLOYD_BYTES + partitions * (fixed + _BOUND_BYTES * groups)
    return Plan(groups, int((per_row - max(_SEEDING_BYTES, lloyd)) * n_rows), binned)
