import re

import numpy as np
import pytest

from symbolic_pinn import compiler
from symbolic_pinn.errors import DataError

DAYS = 45365.5 + np.arange(3) / 24


def times(line, header="t", domain="[0, 86400]"):
    text = f"t in {domain}\ny' = -k*y\ny(0) = 1\n{line}"
    return compiler.compile_model(text, data={header: DAYS, "y": [1, 2, 3]}).observations[0].points[:, 0]


@pytest.mark.parametrize("mapping", ["", ': t = "t"', ": t = column(1)"])
def test_both_offered_lines_work(mapping):
    with pytest.raises(DataError, match="serial dates.*2024-03-14") as caught:
        times(f'data "a.csv"{mapping}')
    converting, keeping = re.findall("`(.*?)`", caught.value.fix)
    np.testing.assert_allclose(times(f'data "a.csv": {converting}'), [0, 3600, 7200], atol=1e-5)
    np.testing.assert_equal(times(f'data "a.csv": {keeping}'), DAYS)


def test_times_that_are_meant_so_pass():
    np.testing.assert_equal(times('data "a.csv"', header="t (s)"), DAYS)
    text = "t in [45365, 45366]\ny' = -k*y\ny(45365) = 1"
    assert compiler.compile_model(text, data={"t": DAYS, "y": [1, 2, 3]}).observations[0].points[0, 0] == DAYS[0]
