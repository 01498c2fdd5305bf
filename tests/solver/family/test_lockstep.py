"""Members that are stepped together, against SciPy, and what is left to the ordinary solver."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning
from symbolic_pinn.solver.family.members import MemberSolver

# The equations and conditions, the values of k, and the same as SciPy takes them, with y first.
CASES = {
    "stiff": (
        "y'' = k*(1 - y^2)*y' - y; y(0) = 2; y'(0) = 0",
        [0.1, 3, 20],
        lambda t, y, k: (y[1], k * (1 - y[0] ** 2) * y[1] - y[0]),
        (2, 0),
    ),
    "growth from next to nothing": (
        "y' = k*y*(1 - y); y(0) = 1e-14",
        [2, 3, 5],
        lambda t, y, k: k * y * (1 - y),
        (1e-14,),
    ),
    "a mass matrix": (
        "y' + z' = -k*y; 2*z' = y - z; y(0) + z(0) = 1; z(0) = 0",
        [1, 2, 1e4],
        lambda t, y, k: (-k * y[0] - (y[0] - y[1]) / 2, (y[0] - y[1]) / 2),
        (1, 0),
    ),
    "a narrow pulse": (
        "y' = -y/9 + 50*exp(-((t - k)/0.02)^2); y(0) = 0",
        [1.1, 7.3, 15.9],
        lambda t, y, k: -y / 9 + 50 * np.exp(-(((t - k) / 0.02) ** 2)),
        (0,),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_every_lane_meets_the_tolerance(solved, monkeypatch, name):
    text, values, rates, start = CASES[name]
    monkeypatch.delattr(MemberSolver, "solve")
    result, t = solved(f"t in [0, 20]; parameter k in {set(values)}; {text}"), np.linspace(0, 20, 400)
    for k in values:
        exact = solve_ivp(rates, (0, 20), start, "LSODA", t, args=(k,), rtol=1e-10, atol=1e-24, max_step=0.01).y[0]
        assert np.sqrt(np.mean((result.evaluate("y", t=t, k=k) - exact) ** 2)) < 1e-4 * exact.std()


def test_a_lane_that_blows_up_is_named_and_the_others_stand():
    model = compiler.compile_model("t in [0, 1]; parameter a in {0.2, 0.5, 0.8, 2}; y' = y^2; y(0) = a")
    with pytest.warns(ConvergenceWarning, match="for a = 2: .* past t = 0.5"):
        result = solution.solve(model)
    assert np.isclose(result.evaluate("y", t=1, a=0.8), 4)


def test_a_switch_that_a_field_sets_is_left_to_the_ordinary_solver(solved):
    result = solved("t in [0, 2]; parameter a in {0.2, 0.5, 1}; y' = (1 if y < a else 3); y(0) = 0")
    assert np.allclose(result.evaluate("y", t=2, a=[0.2, 0.5, 1]), [5.6, 5, 4])
