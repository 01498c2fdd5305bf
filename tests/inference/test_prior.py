import math

import numpy as np
import pytest
from scipy.integrate import cumulative_simpson

from symbolic_pinn.inference import ParameterVector, fit, summarize
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.model import Context, Coordinate, Observation, Unknown, UnknownFunction

X, Y = variable("x"), variable("y")
GRID = np.linspace(0, 1, 161)


def layout_of(*functions, unknowns=(), **magnitudes):
    coordinates = (Coordinate("x", 0, 1), Coordinate("y", 0, 1))
    return ParameterVector.of(Context(coordinates=coordinates, unknowns=unknowns, functions=functions), {}, magnitudes)


def evaluated(layout, p, *arrays, index=0):
    orders, jacobian = (0,) * len(arrays), np.zeros((len(arrays[0]), layout.size))
    where, jacobian[:, layout.slices[index]] = layout.function_jacobian(index, p, orders, *arrays)
    assert where == layout.slices[index]
    return layout.function(index, p)(orders, *arrays), jacobian


def fitted(predict, layout, points, readings, sigma=None):
    observations = [Observation(None, "u", points.reshape(len(readings), -1), readings, sigma)]
    return fit(predict, layout, observations, [layout.start()], tol=1e-4, expired=lambda: False)


def rod(layout, count):
    """Temperatures under a unit flux, at the first `count` points of the grid."""

    def predict(p, rough):
        k, jacobian = evaluated(layout, p, GRID)
        both = cumulative_simpson(np.column_stack([1 / k, -jacobian / k[:, None] ** 2]), x=GRID, axis=0, initial=0)
        return (both[:count, 0], both[:count, 1:]) if k.min() > 0 else None

    return predict


@pytest.mark.parametrize(("low", "magnitude"), [(0, 1e-4), (-math.inf, 1e3)])
@pytest.mark.parametrize(("sigma", "error"), [(0.0, 1e-3), (0.002, 3e-2)])
def test_conductivity_from_temperatures(noisy, low, magnitude, sigma, error):
    layout = layout_of(UnknownFunction("k", (X,), low=low), k=magnitude)
    result = fitted(rod(layout, len(GRID)), layout, GRID, noisy(GRID + np.sin(5 * GRID) / 10, sigma))
    k, jacobian = evaluated(layout, result.parameters, GRID)
    miss = k - 1 / (1 + np.cos(5 * GRID) / 2)
    assert result.settled and result.notes == [] and np.linalg.norm(miss) < error * np.linalg.norm(k)
    assert np.mean(abs(miss) < 2.5 * result.stderr_of(jacobian)) > 0.85


@pytest.mark.parametrize("stated", [None, np.full(80, 0.002)])
def test_band_widens_beyond_the_readings(noisy, stated):
    layout, x = layout_of(UnknownFunction("k", (X,), low=0)), GRID[:80]
    result = fitted(rod(layout, 80), layout, x, noisy(x + np.sin(12 * x) / 30, 0.002), stated)
    near, far = result.stderr_of(evaluated(layout, result.parameters, np.array([0.25, 0.9]))[1])
    assert far > 10 * near and result.noise["u"] == pytest.approx(0.002, rel=0.2)


def test_a_constant_is_not_made_wiggly(noisy):
    layout = layout_of(UnknownFunction("q", (X,)))
    result = fitted(lambda p, rough: evaluated(layout, p, GRID), layout, GRID, noisy(np.full(161, -40.0), 1))
    assert evaluated(layout, result.parameters, GRID)[0] == pytest.approx(-40, abs=0.6) and result.freedom > 150


def test_a_source_of_zero_mean_and_unknown_size(noisy):
    layout, truth = layout_of(UnknownFunction("q", (X,))), 1e7 * np.sin(4 * np.pi * GRID)
    result = fitted(lambda p, rough: evaluated(layout, p, GRID), layout, GRID, noisy(truth, 1e5))
    assert result.settled and evaluated(layout, result.parameters, GRID)[0] == pytest.approx(truth, abs=2e5)


def test_two_arguments(noisy):
    layout, points = layout_of(UnknownFunction("k", (X, Y), low=0, high=9)), np.random.default_rng(1).random((400, 2))
    truth = 3 + np.sin(7 * points[:, 0]) * (1 + points[:, 1])
    result = fitted(lambda p, rough: evaluated(layout, p, *points.T), layout, points, noisy(truth, 0.05))
    assert result.settled and np.std(evaluated(layout, result.parameters, *points.T)[0] - truth) < 0.02


def test_two_functions_of_different_smoothness(noisy):
    layout, x = layout_of(UnknownFunction("a", (X,)), UnknownFunction("b", (X,))), np.tile(GRID, 2)
    sign = np.repeat([1, -1], len(GRID))

    def predict(p, rough):
        (a, da), (b, db) = (evaluated(layout, p, x, index=index) for index in (0, 1))
        return a + sign * b, da + sign[:, None] * db

    result = fitted(predict, layout, x, noisy(np.sin(20 * x) + sign * x, 0.05))
    assert result.settled and np.std(evaluated(layout, result.parameters, x)[0] - np.sin(20 * x)) < 0.02
    assert np.std(evaluated(layout, result.parameters, x, index=1)[0] - x) < 0.008


@pytest.mark.parametrize("low", [0, -math.inf])
def test_a_factor_on_an_unknown_function_is_undetermined(noisy, low):
    layout = layout_of(UnknownFunction("k", (X,), low=low), unknowns=(Unknown("c"),))

    def predict(p, rough):
        k, jacobian = evaluated(layout, p, GRID)
        return p[0] * k, np.column_stack([k, p[0] * jacobian[:, 1:]])

    result = fitted(predict, layout, GRID, noisy(2 + np.sin(5 * GRID), 0.02))
    assert result.settled and not result.estimates["c"].identifiable and "c and k" in result.notes[0]
    assert result.stderr_of(predict(result.parameters, False)[1]).max() < 0.02


def test_summary_chooses_the_same_smoothness(noisy):
    layout, y = layout_of(UnknownFunction("q", (X,))), noisy(np.sin(5 * GRID), 0.02)
    result = fitted(lambda p, rough: evaluated(layout, p, GRID), layout, GRID, y)
    jacobian, observations = evaluated(layout, result.parameters, GRID)[1], [Observation(None, "u", GRID[:, None], y)]
    again = summarize(layout, observations, result.parameters, result.residuals, jacobian)
    assert again.stderr_of(jacobian) == pytest.approx(result.stderr_of(jacobian), rel=0.3)
