"""The loss of problems with mapped ends, kernels in space, eigenvalues and obstacles."""

import math

import pytest
import torch
from torch import cos, cosh, erf, exp, sin, sqrt

import symbolic_pinn as spn

RATE = 0.6200626333135955  # of the melt: RATE*exp(RATE^2)*erf(RATE) = 1/sqrt(pi)
MELT = "x in [0, s]; t in [0, 1]; field u, s(t); u_t = u_xx; u(s, t) = 0; s' = -u_x at x = s\n"
CASES = {
    "soliton": ("x in [-inf, inf]; u'' = u - 2*u^3; u = 0 on boundary", lambda x: [1 / cosh(x)]),
    "real units": ("x in [0, inf]; u'' = 1e8*u; u(0) = 1; u(inf) = 0", lambda x: [exp(-1e4 * x)]),
    "algebraic": ("x in [0, inf]; u'' = 2*u^3; u(0) = 1; u(inf) = 0", lambda x: [1 / (1 + x)]),
    "growing": ("x in [0, inf]; u''' + u'' = 0; u(0) = 0; u'(0) = 0; u'(inf) = 1", lambda x: [x - 1 + exp(-x)]),
    "whole line": (
        "x in [-inf, inf]; u' = -2*x*u; integral(u) = sqrt(pi)",
        lambda x: [exp(-(x**2))],
    ),
    "melt": (
        MELT + "u = exp(t + 1) - 1 at x = 0; s(0) = 1; u = exp(1 - x) - 1 at t = 0",
        lambda x, t: [exp(1 + t - x) - 1, 1 + t],
    ),
    "melt from nothing": (
        MELT + "u(0, t) = 1; s(0) = 0; u = 0 at t = 0",
        lambda x, t: [1 - erf(x / 2 / sqrt(t + 1e-30)) / math.erf(RATE), 2 * RATE * sqrt(t + 1e-30)],
    ),
    "free end": (
        "unknown L ~ 2; x in [0, L]; u'' = 2; dn(u) = 2*(2 - x) on boundary; u(L) = 0",
        lambda x: [(x - 2) ** 2],
    ),
    "parameter": (
        "parameter L in [1, 3]; x in [0, L]; u'' = -2; u(0) = 0; integral(u) = L^3/6",
        lambda length, x: [x * (length - x)],
    ),
    "Fredholm": (
        "x in [0, 2*pi] periodic; t in [0, 1]; u_t = integral(cos(s)*u(x - s, t) for s in [-pi, pi]); u(x, 0) = cos(x)",
        lambda x, t: [cos(x) * exp(math.pi * t)],
    ),
    "Abel": ("x in [0, 1]; field u; integral(u(s)/sqrt(x - s) for s in [0, x]) = 4/3*x^1.5", lambda x: [x]),
    "logarithm": (
        "x in [0, 1]; field u; u + integral(log(abs(x - s))*u(s) for s in [0, 1]) = x*log(x) + (1 - x)*log(1 - x)",
        lambda x: [1 + 0 * x],
    ),
    "Green": (
        "x in [0, 1]; field u; G(a, b) = a*(1 - b) if a < b else b*(1 - a)\n"
        "u + pi^2*integral(G(x, s)*u(s) for s in [0, 1]) = 2*sin(pi*x)",
        lambda x: [sin(math.pi * x)],
    ),
    "special functions": (
        "x in [0, 2]; u' = floor(x) + mod(x, 1) - gamma(3)*besselj(1, x); u(0) = 2",
        lambda x: [x**2 / 2 + 2 * sum((-(x**2) / 4) ** k / math.factorial(k) ** 2 for k in range(12))],
    ),
    "obstacle": (
        "x in [0, 2]; min(2 - u'', u) = 0; u(0) = 1; u(2) = 0",
        lambda x: [torch.where(x < 1, (1 - x) ** 2, 0 * x)],
    ),
}


def network(closed_form, error=0.0):
    return lambda points: torch.stack(closed_form(*points.unbind(1)), 1) * (1 + error) + error


@pytest.mark.parametrize("name", CASES)
def test_a_closed_form_has_no_loss_and_a_wrong_function_has(name):
    text, closed_form = CASES[name]
    problem = spn.compile(text).double()
    assert problem.loss(network(closed_form)) < 1e-9
    assert problem.loss(network(closed_form), batch=problem.sample(generator=1)) < 1e-9
    assert problem.loss(network(closed_form, 0.1)) > 1e-5


def test_points_and_integrals_are_in_the_users_own_coordinate():
    text, closed_form = CASES["melt"]
    problem, net = spn.compile(text).double(), network(closed_form)
    points = torch.tensor([[0.2, 0.1], [1.7, 0.9]], dtype=torch.float64)
    x, t = points.T
    wrong = network(lambda x, t: [x**2 * t, 1 + t])
    assert torch.allclose(problem.residual(wrong, points)[:, 0], x**2 - 2 * t)
    assert torch.allclose(problem.evaluate(net, "integral(u)", points), exp(1 + t) - 2 - t)
    assert torch.allclose(problem.evaluate(net, "u_x(s, t)", points), -torch.ones_like(t))
    assert max(problem.error(net).values()) < 1e-5
    solved = problem.solve(tol=1e-7).module()
    assert torch.allclose(solved(points), net(points), atol=1e-6)
    assert problem.residual(solved, points).abs().max() < 1e-4


def test_an_unknown_end_has_a_gradient():
    problem = spn.compile("unknown L ~ 1; x in [0, L]; u'' = 2; u(L) = 0").double()
    loss = problem.loss(network(lambda x: [(x - 2) ** 2]), scaled=False)
    assert loss.item() == pytest.approx(1)
    assert torch.autograd.grad(loss, list(problem.parameters()))[0] < 0


STRING = "x in [0, 1]; -u'' = E*u; u = 0 on boundary"
MODES = "parameter mode in {1, 2}; eigenvalue E(mode); " + STRING


def test_modes_have_no_loss_unless_they_repeat_or_vanish():
    def loss(second, size=2**0.5):
        problem = spn.compile(MODES).double()
        problem.unknowns["E(1)"].value, problem.unknowns["E(2)"].value = math.pi**2, (second * math.pi) ** 2
        return problem.loss(network(lambda mode, x: [size * sin(torch.where(mode > 1, second, 1) * math.pi * x)]))

    assert loss(2) < 1e-9
    assert min(loss(1), loss(2, size=0)) > 1e-3


def test_an_eigenvalue_over_a_range_has_no_loss():
    problem = spn.compile("parameter k in [1, 2]; eigenvalue E(k); x in [0, 1]; -u'' + k*u = E*u; u = 0 on boundary")
    with pytest.raises(spn.UsageError, match="range of `k`"):
        problem.loss(problem.network())


@pytest.mark.parametrize(
    ("text", "expr", "known"),
    [
        ("x in [0, inf]; u'' = 4*u; u(0) = 1; u(inf) = 0", "u(0.5)", math.exp(-1)),
        ("unknown L; x in [0, L]; u'' = 2; u(0) = 4; u(L) = 0; u'(L) = 0", "L", 2),
        ("x in [0, 1]; u = exp(x) - x + integral(x*s*u(s) for s in [0, 1])", "u(1)", math.e),
        (CASES["obstacle"][0], "u(0.25)", 0.5625),
        (CASES["special functions"][0], "u(2)", 2.447782),
        (CASES["melt"][0], "s(1)", 2),
    ],
)
def test_a_network_solves_each_kind(text, expr, known):
    solution = spn.compile(text).solve(method="network", tol=1e-2)
    assert solution.converged
    assert solution.evaluate(expr) == pytest.approx(known, rel=2e-2)


def test_a_network_finds_the_lowest_modes_or_says_that_it_has_not():
    solution = spn.compile(MODES).solve(method="network", tol=1e-2)
    assert solution.converged
    assert list(solution.eigenvalues.values()) == pytest.approx([math.pi**2, 4 * math.pi**2], rel=1e-2)
    with pytest.warns(spn.ConvergenceWarning, match="another mode"):
        spn.compile(f"eigenvalue E; {STRING}; guess u = sin(2*pi*x)").solve(method="network", tol=1e-2)
