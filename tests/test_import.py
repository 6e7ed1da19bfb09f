"""What the import loads, and the kernels of each instruction set."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastkmeans
from fastkmeans._core import INSTRUCTION_SET, instruction_sets

HEAVY = {"dask", "joblib", "matplotlib", "narwhals", "pandas", "polars", "scipy", "sklearn", "tqdm"}
KERNEL_TESTS = ["bounds", "cases", "input", "octave", "predict", "promises", "seeding"]
TESTS = Path(__file__).parent


def python(*arguments, **variables):
    """Run Python on the same copy of the package that this process imported."""
    path = os.pathsep.join([str(Path(fastkmeans.__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": path} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=TESTS, capture_output=True, text=True, check=False
    )


def test_the_import_and_a_small_fit_load_no_heavy_library():
    script = "import sys, fastkmeans; fastkmeans.kmeans([0, 1, 5], 2).predict([3]); print(*sys.modules)"
    modules = python("-c", script).stdout.split()
    assert not HEAVY.intersection(modules)
    assert [name for name in modules if ".kernels_" in name] == [
        f"fastkmeans._core.kernels_{INSTRUCTION_SET}"
    ]


def test_show_config(capsys):
    fastkmeans.show_config()
    shown = capsys.readouterr().out
    for part in (fastkmeans.__version__, f"instruction set: {INSTRUCTION_SET}", "OpenMP: ", "threads: "):
        assert part in shown


def test_an_unknown_instruction_set_is_refused():
    errors = python("-c", "import fastkmeans", FASTKMEANS_ISA="mmx").stderr
    assert "ImportError: FASTKMEANS_ISA='mmx'" in errors
    assert "baseline" in errors


@pytest.mark.parametrize("name", [name for name in instruction_sets() if name != INSTRUCTION_SET])
def test_the_other_instruction_sets_pass_the_kernel_tests(name):
    config = python("-c", "import fastkmeans; fastkmeans.show_config()", FASTKMEANS_ISA=name)
    assert f"instruction set: {name} " in config.stdout, config.stderr
    files = [f"test_{topic}.py" for topic in KERNEL_TESTS]
    options = ["-qx", "-p", "no:cacheprovider", "-k", "not extra_memory"]  # slow, and the same for every set
    run = python("-m", "pytest", *options, *files, FASTKMEANS_ISA=name)
    assert run.returncode == 0, run.stdout[-5000:] + run.stderr
