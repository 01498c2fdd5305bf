"""One BLAS thread. NumPy's and SciPy's pools spin against each other, and against any busy core, on these fronts."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  # loads its BLAS, so that the controller finds it
from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")
