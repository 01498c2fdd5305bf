import math

import numpy as np
import pytest

from symbolic_pinn.inference import ParameterVector
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.model import Context, Coordinate, Unknown, UnknownFunction

X, Y = variable("x"), variable("y")
BOUNDS = [(-math.inf, math.inf), (0, math.inf), (-math.inf, 3), (1, 4)]


def model(*unknowns, functions=(), periodic=False):
    coordinates = (Coordinate("x", 0, 2, periodic=periodic), Coordinate("y", -5, 1))
    return Context(coordinates=coordinates, unknowns=unknowns, functions=functions)


def wiggly(layout):
    return layout.start() + 0.05 * np.random.default_rng(0).normal(size=layout.size)


def test_no_unknowns():
    layout = ParameterVector.of(model())
    assert layout.size == 0 and layout.start().shape == (0,) and layout.scalars(layout.start()) == {}
    assert layout.penalty(layout.start())[1].shape == (0, 0)


def test_start_prefers_guesses_then_magnitudes_within_bounds():
    unknowns = Unknown("a", 3.0), Unknown("b"), Unknown("c", high=0), Unknown("d", low=4, high=100), Unknown("e", low=7)
    layout = ParameterVector.of(model(*unknowns), magnitudes={"a": 50, "b": 1e-9, "c": 2, "d": math.nan})
    assert layout.start() == pytest.approx([3, 1e-9, -2, 20, 14])


@pytest.mark.parametrize(("low", "high"), BOUNDS)
def test_function_starts_at_its_guess_and_stays_bounded(low, high):
    layout = ParameterVector.of(model(functions=(UnknownFunction("k", (X,), 2.0, low, high),)))
    x = np.linspace(-1e4, 1e4, 999)
    assert layout.function(0, layout.start())((0,), x) == pytest.approx(2)
    values = layout.function(0, wiggly(layout))((0,), x)
    assert (values > max(low, -20)).all() and (values < min(high, 20)).all()


@pytest.mark.parametrize(("low", "high"), BOUNDS)
@pytest.mark.parametrize("orders", [(0, 0), (1, 0), (1, 1), (2, 1)])
def test_derivatives_match_differences(low, high, orders):
    layout = ParameterVector.of(model(Unknown("a"), functions=(UnknownFunction("k", (X, Y), 2.0, low, high),)))
    p, h = wiggly(layout), 1e-6
    x, y = np.random.default_rng(1).random((2, 7))
    k = layout.function(0, p)
    expected = (k(orders, x + h, y) - k(orders, x - h, y)) / (2 * h)
    assert k((orders[0] + 1, orders[1]), x, y) == pytest.approx(expected, rel=1e-5, abs=1e-6)
    move = np.random.default_rng(2).normal(size=layout.size)
    ahead, behind = (layout.function(0, p + step * move)(orders, x, y) for step in (h, -h))
    where, jacobian = layout.function_jacobian(0, p, orders, x, y)
    assert jacobian @ move[where] == pytest.approx((ahead - behind) / (2 * h), rel=1e-5, abs=1e-6)


def test_function_of_a_periodic_coordinate_is_periodic():
    layout = ParameterVector.of(model(functions=(UnknownFunction("k", (X,)),), periodic=True))
    k = layout.function(0, wiggly(layout))
    assert k((1,), np.array([0.0])) == pytest.approx(k((1,), np.array([2.0])))


def test_restore():
    problem = model(Unknown("a"), functions=(UnknownFunction("k", (X,), low=0),))
    layout = ParameterVector.of(problem, {"k": [(0.5, 0.7)]}, {"k": 1e5})
    restored, p, x = ParameterVector.restore(problem, layout.arrays()), wiggly(layout), np.linspace(0, 1, 5)
    assert (restored.function(0, p)((0,), x) == layout.function(0, p)((0,), x)).all()
