"""scikit-learn's and SciPy's own tests, run from the installed packages against the adapters."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("module", "fewest"),
    [("sklearn.cluster.tests.test_k_means", 200), ("scipy.cluster.vq.tests.test_vq", 19)],
)
def test_the_replaced_library_passes_its_own_tests_on_our_code(module, fewest, tmp_path):
    search_path = os.pathsep.join([str(Path(__file__).parent), *map(os.path.abspath, sys.path)])
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "upstream_plugin",
            "-p",
            "no:cacheprovider",
            "--pyargs",
            module,
        ],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.findall(r"(\d+) passed", run.stdout)[-1]) >= fewest
