"""`Problem.error` and `Problem.evaluate`."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import symbolic_pinn as spn

HEAT = "x in [0, 1]; t in [0, 1]\nu_t = k*u_xx\nu = 300 + sin(pi*x) at t = 0\nu = 300 on boundary\n"


def mode(k):
    return lambda x, t: 300 + torch.sin(math.pi * x) * torch.exp(-k * math.pi**2 * t)


def test_the_error_is_against_the_solution_at_the_unknowns_present_values():
    problem = spn.compile(HEAT, data={"x": [0.5], "t": [0.5], "u": [300.1]}).double()
    for k in (0.1, 0.2):
        problem.unknowns["k"].value = k
        assert problem.error(mode(k))["u"] < 1e-4 and 0.05 < problem.error(mode(1.2 * k))["u"] < 0.3


def test_the_error_is_measured_as_a_solution_s_is():
    problem = spn.compile("x in [0, 1]\nu_xx = 0\nu(0) = 5\nu(1) = 6\nexact u = 5 + x").double()
    assert problem.error(lambda x: 5.01 + x)["u"] == pytest.approx(0.01 * 12**0.5, rel=1e-3)


def test_the_error_follows_an_unknown_function_and_readings_that_replace_a_condition():
    problem = spn.compile("t in [0, 1]\nunknown r(y) ~ 2\ny' = -r(y)*y\ny(0) = 1").double()
    assert problem.error(lambda t: torch.exp(-2 * t))["y"] < 1e-4
    times = np.linspace(0.2, 1, 9)
    problem = spn.compile("t in [0, 1]\ny' = -y", data={"t": times, "y": 3 * np.exp(-times)}).double()
    assert problem.error(lambda t: 3 * torch.exp(-t))["y"] < 1e-4


def test_an_expression_has_the_shape_that_a_solution_gives_it():
    problem = spn.compile("x in [0, 1]; y in [0, 2]; t in [0, 1]\nk = 3\nT_t = k*laplace(T)").double()
    points = problem.sample(interior=5, boundary=5, generator=0)["equation 1"]
    (x, y, t), net = points.unbind(1), lambda x, y, t: x * y * t
    assert_close(problem.evaluate(net, "-k*grad(T)", points), -3 * torch.stack([y * t, x * t], 1))
    assert_close(problem.evaluate(net, "T + 1j*T_t", points), x * y * (t + 1j))
    assert_close(problem.evaluate(net, "integral(T)", {"t": t}), t)
    assert_close(problem.evaluate(net, "T", {"x": 1, "y": y, "t": t}), y * t)
    assert problem.evaluate(net, "grad(grad(T))", points).shape == (5, 2, 2)
    with pytest.raises(spn.UsageError, match="depends on t"):
        problem.evaluate(net, "mean(T)")


def test_a_level_that_the_text_leaves_free_counts_in_neither_the_loss_nor_the_error():
    text = "x in [0, 1]; y in [0, 1]; t in [0, 1]\nfield u, v, p\nU = (u, v)\nU_t + grad(p) = laplace(U)\ndiv(U) = 0\n"
    text += "U = 0 at t = 0\nU = (t, 0) on boundary\nexact U = (t, 0)\nexact p = -x"
    problem = spn.compile(text).double()

    def net(x, y, t):
        return t, 0 * x, 3 + t.sin() - x

    assert problem.loss(net) < 1e-25 and max(problem.error(net).values()) < 1e-10
