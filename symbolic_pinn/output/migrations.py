"""Brings the contents of a saved solution from an earlier format to the present one, before anything reads them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from symbolic_pinn.output import text_migrations

FORMAT = 2

Arrays = dict[str, np.ndarray]
Header = dict[str, Any]
Step = Callable[[Header, Arrays], None]  # changes both in place


def _without_likelihood(header: Header, arrays: Arrays) -> None:
    """Format 1 kept neither the likelihood nor the other optima."""
    if header["fit"]:
        header["fit"] |= {"log_likelihood": math.nan, "complexity": 0.0, "others": []}


# The steps from each format to the next, in order.
STEPS: dict[int, tuple[Step, ...]] = {
    1: (text_migrations.split_plus_minus, text_migrations.spell_out, _without_likelihood),
}


def migrate(header: Header, arrays: Arrays) -> None:
    for earlier in range(header["format"], FORMAT):
        for step in STEPS[earlier]:
            step(header, arrays)
    header["format"] = FORMAT
