"""The machine and the software that a report was measured on."""

import contextlib
import io
import os
import platform
import re
import shlex
import sys
from datetime import date
from importlib import metadata
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

PACKAGES = ["numpy", "scipy", "scikit-learn", "faiss-cpu"]
THREADING_PREFIXES = ("OMP_", "GOMP_", "KMP_", "MKL_", "OPENBLAS_", "FASTKMEANS_")


def _processor() -> str:
    with contextlib.suppress(OSError, KeyError):
        fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return platform.processor() or platform.machine()


def _version(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} absent"


def _blas() -> str:
    return "; ".join(
        f"{pool['internal_api']} {pool['version']}, {pool.get('architecture', 'default')} kernel, "
        f"{pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )


def _fastkmeans_configuration() -> str:
    try:
        from fastkmeans import show_config
    except ImportError:
        return "absent"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        show_config()
    return "; ".join(" ".join(line.split()) for line in printed.getvalue().splitlines())


def describe_environment() -> dict[str, str]:
    variables = [
        f"{name}={value}" for name, value in os.environ.items() if name.startswith(THREADING_PREFIXES)
    ]
    return {
        "Command": f"`{shlex.join(['python', '-m', 'benchmarks', *sys.argv[1:]])}`",
        "Date": date.today().isoformat(),
        "CPU": f"{_processor()}, {os.cpu_count()} logical cores",
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "System": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "NumPy's BLAS": _blas() or "not detected",
        "Packages": ", ".join(map(_version, PACKAGES)),
        "fastkmeans": _fastkmeans_configuration(),
        "Threading variables": " ".join(sorted(variables)) or "none",
    }
