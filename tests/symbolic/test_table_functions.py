import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import PchipInterpolator

from symbolic_pinn.symbolic.model import Table
from symbolic_pinn.symbolic.tables import table_function


def function(kind, knots, values):
    return table_function(Table("f", np.array(knots, float), np.array(values, float), kind))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(-5, 5)), min_size=2, max_size=9))
def test_the_cubic_is_the_shape_preserving_one(rows):
    steps, values = np.array(rows, float).T
    knots = np.cumsum(steps)
    x = np.linspace(knots[0], knots[-1], 41)
    for order in range(4):
        expected = PchipInterpolator(knots, values)(x, order)
        np.testing.assert_allclose(function("cubic", knots, values)((order,), x), expected, atol=1e-10)


def test_a_step_holds_until_the_next_row_and_has_no_slope():
    step = function("step", [0, 1, 2], [5, 7, 9])
    assert step((0,), np.array([0, 0.99, 1, 2])).tolist() == [5, 5, 7, 9]
    assert step((1,), np.array([0.5, 1])).tolist() == [0, 0]


def test_straight_lines():
    line = function("linear", [0, 1, 3], [0, 2, 0])
    assert [line((order,), 2.0) for order in range(3)] == [1, -1, 0]


@pytest.mark.parametrize("kind", ["cubic", "linear", "step"])
def test_nothing_is_extrapolated(kind):
    table, beyond = function(kind, [0, 1, 2], [1, 2, 5]), np.array([-1.0, 3.0])
    assert table((0,), beyond).tolist() == [1, 5]
    assert table((1,), beyond).tolist() == [0, 0]
