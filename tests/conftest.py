"""Gives each pytest-xdist worker one thread, since idle OpenMP threads spin and would slow the others manyfold."""

import os

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")
