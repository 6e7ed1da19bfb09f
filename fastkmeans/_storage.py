"""The saved form of a result: one .npz of plain arrays, with a format version."""

import json
import os
import secrets
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ._input import Table, as_centers
from ._metrics import check_metric

FORMAT_VERSION = 1
_VERSION_ENTRY = "fastkmeans_format"

# Each entry's dtype kinds and shape. Lengths with one name must agree.
_ENTRIES = {
    "centers": ("f", ("clusters", "columns")),
    "labels": ("i", ("rows",)),
    "inertia": ("f", ()),
    "n_iter": ("i", ()),
    "converged": ("b", ()),
    "sizes": ("i", ("clusters",)),
    "cluster_inertia": ("f", ("clusters",)),
    "dropped_rows": ("i", ("dropped",)),
    "outliers": ("i", ("trimmed",)),
    "metric": ("U", ()),
    "p": ("f", ()),
    "scale": ("f", ("columns",)),
    "columns": ("U", ()),  # as JSON, because NumPy's strings lose trailing NULs
    "history_numbers": ("i", ("iterations",)),
    "history_centers": ("f", ("iterations", "clusters", "columns")),
    "history_inertia": ("f", ("iterations",)),
}
_HISTORY = ("history_numbers", "history_centers", "history_inertia")  # in the order of Iteration's fields

# What zipfile and NumPy raise for bytes that are not what they expect.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, TypeError, ValueError)


def write(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    """Write a result's fields. Readers see the old file or the new one, never a part."""
    entries = {name: value for name, value in fields.items() if name in _ENTRIES and value is not None}
    entries["p"] = float(fields["p"])
    if fields["columns"] is not None:
        entries["columns"] = json.dumps(fields["columns"])
    if (history := fields["history"]) is not None:
        centers = fields["centers"]
        entries["history_numbers"] = np.array([step.number for step in history], np.int64)
        entries["history_inertia"] = np.array([step.inertia for step in history], np.float64)
        entries["history_centers"] = np.reshape([step.centers for step in history], (-1, *centers.shape))
    entries[_VERSION_ENTRY] = FORMAT_VERSION

    target = Path(os.path.realpath(path))
    draft = target.with_name(f".fastkmeans-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            np.savez(file, **entries)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A result's checked fields. Its history is a list of (number, centers, inertia), or None."""
    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive[_VERSION_ENTRY].item()) if _VERSION_ENTRY in archive.files else None
                if version == FORMAT_VERSION:
                    return _fields({key: np.asarray(archive[key]) for key in archive.files})
        except _UNREADABLE as error:
            raise ValueError(
                f"{name} is truncated, damaged or not a saved fastkmeans result ({error}); "
                "copy it again, or write it with result.save(path)"
            ) from error
    if version is not None and version > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format version {version}, but this fastkmeans reads up to {FORMAT_VERSION}; "
            "upgrade fastkmeans"
        )
    raise ValueError(f"{name} is not a saved fastkmeans result; write one with result.save(path)")


def _fields(entries: dict[str, Any]) -> dict[str, Any]:
    del entries[_VERSION_ENTRY]
    _check_layout(entries)
    fields = {name: array if array.ndim else array.item() for name, array in entries.items()}
    centers = as_centers(fields["centers"], Table(fields["centers"]), "centers")
    metric = check_metric(fields["metric"], fields["p"], fields.get("scale"), centers.shape[1])
    if metric.name == "seuclidean" and metric.scale is None:
        raise ValueError("it lacks scale")
    metric.oriented(centers, "centers")
    columns = tuple(json.loads(fields["columns"])) if "columns" in fields else None
    if columns is not None and len(columns) != centers.shape[1]:
        raise ValueError("its column names do not match its centres")
    history = None
    if _HISTORY[0] in fields:
        numbers, steps, costs = map(fields.pop, _HISTORY)
        history = list(zip(numbers.tolist(), steps, costs.tolist(), strict=True))
    return fields | {"metric": metric.name, "scale": metric.scale, "columns": columns, "history": history}


def _check_layout(entries: dict[str, Any]) -> None:
    optional = {"scale", "columns", *(_HISTORY if entries.keys().isdisjoint(_HISTORY) else ())}
    if missing := _ENTRIES.keys() - entries.keys() - optional:
        raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    if unknown := entries.keys() - _ENTRIES.keys():
        raise ValueError(f"it has the unknown entries {sorted(unknown)}")
    lengths: dict[str, int] = {}
    for name, array in entries.items():
        kind, axes = _ENTRIES[name]
        expected = tuple(map(lengths.setdefault, axes, array.shape, strict=False))
        if array.dtype.kind != kind or array.ndim != len(axes) or array.shape != expected:
            raise ValueError(f"its {name} has dtype {array.dtype} and shape {array.shape}")
