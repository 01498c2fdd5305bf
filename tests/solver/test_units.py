"""A change of units, or of where they start, does not change the answer."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from symbolic_pinn import compiler, solution

# Each problem is written in X, Y and U, which are x, y (or t) and u in units of order one.
PROBLEMS = {
    "layer": (
        "x",
        "0.01*U_xx*a^2 = U_x*a; U = 0 at x = x0; U = 1 at x = x0 + a",
        lambda x: np.exp(100 * (x - 1)),
    ),
    "growth": ("t", "U_t*a = 10*U*(1 - U); U = 0.01 at t = t0", lambda t: 1 / (1 + 99 * np.exp(-10 * t))),
    "beam": (
        "x",
        "U_xxxx*a^4 = 24; U = 0 on boundary; U_x = 0 on boundary",
        lambda x: (x * (1 - x)) ** 2,
    ),
    "front": (
        "xt",
        "U_t*b + U*U_x*a = 0.05*U_xx*a^2; w = 0.5 - 0.5*tanh(5*(X - 0.25 - Y/2)); U = w at t = t0; U = w on boundary",
        lambda x, t: 0.5 - 0.5 * np.tanh(5 * (x - 0.25 - t / 2)),
    ),
    "wave": (
        "xt",
        "U_tt*b^2 = 4*U_xx*a^2; U = sin(pi*X) at t = t0; U_t = 0 at t = t0; U = 0 on boundary",
        lambda x, t: np.sin(np.pi * x) * np.cos(2 * np.pi * t),
    ),
    "plate": (
        "xy",
        "U_xx*a^2 + U_yy*b^2 = 0; U_y*b + U = exp(2*X)*(sin(2) + 2*cos(2)) at y = y0 + b; "
        "U = exp(2*X)*sin(2*Y) elsewhere",
        lambda x, y: np.exp(2 * x) * np.sin(2 * y),
    ),
}

factors = st.integers(-9, 9).map(lambda power: 10.0**power)
shifts = st.sampled_from([0.0, -0.5, 273.15, -1e4, 1e6])
units = st.tuples(factors, shifts).map(lambda pair: (pair[0], pair[0] * pair[1]))


@pytest.mark.parametrize("name", PROBLEMS)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(first=units, second=units, field=units)
@example(first=(1e-9, 1e-3), second=(1e9, -1e15), field=(1e9, 1e15))
@example(first=(1e9, 1e15), second=(1e-9, 1e-3), field=(1e-9, -1e-3))
def test_answer_is_the_same_in_any_units(name, first, second, field):
    axes, text, exact = PROBLEMS[name]
    lines = [*text.split("; "), "field u", f"U = (u - {field[1]})/{field[0]}"]
    unit_points, at = np.random.default_rng(0).random((len(axes), 1000)), {}
    for axis, size, unit, (scale, shift), points in zip(axes, "ab", "XY", (first, second), unit_points, strict=False):
        lines += [f"{size} = {scale}", f"{axis}0 = {shift}", f"{axis} in [{axis}0, {axis}0 + {size}]"]
        lines.append(f"{unit} = ({axis} - {axis}0)/{size}")
        at[axis] = shift + scale * points
    solved = solution.solve(compiler.compile_model("\n".join(lines)))
    truth = exact(*unit_points)
    error = (solved.evaluate("u", **at) - field[1]) / field[0] - truth
    assert solved.converged
    assert np.sqrt(np.mean(error**2)) < 3e-4 * truth.std()
