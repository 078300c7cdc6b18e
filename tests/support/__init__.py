"""What several tests share: input factories, servers, and the stored run of each format."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STORED_RUNS = Path(__file__).with_name("stored_runs")


def missing(what):
    """Skip a test that needs something that this machine lacks.

    CI must have everything, so there it fails.
    """
    if os.environ.get("SCENESCORE_TESTS_NEED_ALL"):
        pytest.fail(f"CI needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")
