"""Nonlocal terms: their refinement, their derivatives and their cost."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import symbolic_pinn as spn

PI = math.pi
SQUARE = "x in [0, 1]; y in [0, 1]\nlaplace(u) = 0\nu = 0 on boundary\n"


def bump(centre, width):
    """A Gaussian of integral 1 over the first coordinates."""
    size = (PI * width**2) ** (len(centre) / 2)
    return lambda p: torch.exp(-((p[:, : len(centre)] - p.new_tensor(centre)) ** 2).sum(1) / width**2) / size


class Counted:
    """A function that counts the points that it really gets."""

    def __init__(self, function):
        self.function, self.points = function, 0

    def __call__(self, p):
        self.points += p.shape[0]
        return self.function(p)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.3, 0.7), min_size=1, max_size=2), st.floats(0.01, 0.05))
def test_a_narrow_peak_on_a_background_is_integrated(centre, width):
    domain = "; ".join(f"{name} in [0, 1]" for name in "xyz"[: len(centre)])
    peak = bump(centre, width)
    found = spn.compile(f"{domain}\nlaplace(u) = 0").double().evaluate(lambda p: 2 + peak(p), "integral(u)")
    assert found.shape == () and found.item() == pytest.approx(3, abs=1e-5)


def test_integrals_over_shapes_and_their_boundaries_are_differentiable():
    problem = spn.compile("hole = disk((0, 0), 0.5)\n(x, y) in disk((0, 0), 2) - hole\nlaplace(u) = 0").double()
    size = torch.tensor(3.0, dtype=torch.float64, requires_grad=True)
    energy = problem.evaluate(lambda x, y: size * torch.log(x**2 + y**2) / 2, "integral(dot(grad(u), grad(u)))")
    assert energy.item() == pytest.approx(9 * 2 * PI * math.log(4), rel=1e-8)
    assert torch.autograd.grad(energy, size)[0].item() == pytest.approx(2 * energy.item() / 3)
    assert problem.evaluate(lambda x, y: x**2 + y**2, "integral(dn(u) on hole)").item() == pytest.approx(-PI)


def test_a_mean_in_six_dimensions():
    problem = spn.compile("\n".join([*(f"x{i} in [0, 2]" for i in range(1, 7)), "laplace(u) = 0"]))
    assert problem.evaluate(lambda p: p.square().sum(1), "mean(u)").item() == pytest.approx(8, rel=1e-3)


def test_the_loss_keeps_its_rule_until_it_is_resampled():
    problem, flat = spn.compile(SQUARE + "mass: integral(u) = 1").double(), Counted(lambda p: 1 + 0 * p[:, 0])
    peak, only = Counted(bump((0.43, 0.43), 0.01)), {"equation 1": 0, "boundary 1": 0}
    problem.loss(flat, only)
    flat.points = 0
    assert problem.loss(flat, only) < 1e-20 and problem.loss(peak, only) > 1e-3 and peak.points == flat.points
    problem.resample()
    assert problem.loss(peak, only) < 1e-10
    assert problem.residuals(bump((0.7, 0.2), 0.02), problem.sample())["mass"].abs().max() < 1e-5


@pytest.mark.parametrize("source", ["", "*(1 if t < 2 else 2)"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_an_integral_is_differentiable_by_time(source, dtype, uniform):
    problem = spn.compile(f"x in [0, 2]; t in [0, 1]\nu_x = integral(u{source})")
    points = uniform(200, 2).to(dtype).requires_grad_()
    residual = problem.residual(lambda x, t: torch.sin(9 * t) + 0 * x, points)
    time, slack = points[:, 1].detach(), 1e-7 if dtype == torch.float64 else 2e-3
    assert_close(residual[:, 0], -2 * torch.sin(9 * time), atol=slack / 100, rtol=0)
    assert_close(
        torch.autograd.grad(residual.sum(), points)[0][:, 1], -18 * torch.cos(9 * time), atol=10 * slack, rtol=0
    )


def test_an_integral_in_time_costs_a_few_rules_and_not_one_a_point(uniform):
    problem = spn.compile("x in [0, 1]; t in [0, 1]\nu_t = mean(u)")
    net, points = Counted(lambda p: p[:, 0] * p[:, 1].exp()), uniform(2000, 2)
    assert_close(problem.residual(net, points)[:, 0], (points[:, 0] - 0.5) * points[:, 1].exp())
    assert net.points < 4 * len(points)
    late = points + points.new_tensor([0, 3])
    assert_close(problem.residual(net, late)[:, 0], (late[:, 0] - 0.5) * late[:, 1].exp())


def test_a_field_that_jumps_in_time_is_not_smeared(uniform):
    problem, points = spn.compile("x in [0, 1]; t in [0, 1]\nu_x = mean(u)"), uniform(500, 2)
    found = problem.evaluate(lambda x, t: (t > 0.37) + 0 * x, "mean(u)", points)
    assert_close(found, (points[:, 1] > 0.37).double())


@pytest.mark.parametrize(
    ("expr", "exact"),
    [
        ("mean((u - mean(u))^2)", lambda x, t: t**2 / 3),
        ("u(2, t) - u_x(0, 0.5)", lambda x, t: 2 * t - 0.5),
        ("integral(u(s, t)*exp(x - s) for s in [0, 2])", lambda x, t: t * x.exp() * (1 - 3 * math.exp(-2))),
        ("integral(u(x, s) for s in [0, t])", lambda x, t: x * t**2 / 2),
        ("integral(sin(x*u(s, t)) for s in [0, 2])", lambda x, t: (1 - torch.cos(2 * x * t)) / (x * t)),
    ],
)
def test_each_kind_of_term_has_its_closed_form(expr, exact, uniform):
    problem, points = spn.compile("x in [0, 2]; t in [0, 1]\nu_t = u_xx"), uniform(60, 2).requires_grad_()
    found, right = problem.evaluate(lambda x, t: x * t, expr, points), exact(*points.unbind(1))
    assert_close(found, right)
    assert_close(torch.autograd.grad(found.sum(), points), torch.autograd.grad(right.sum(), points))
    assert_close(problem.evaluate(lambda x, t: x * t, expr, points.detach()), right)


def test_an_unknown_delay_gets_its_gradient():
    problem = spn.compile("t in [0, 4]\nunknown tau ~ 1 > 0\ny' = y(t - tau)\ny = 0 before t = 0").double()
    residual = problem.residual(lambda t: t**2, torch.tensor([0.5, 3.0], dtype=torch.float64))
    assert_close(residual[:, 0].tolist(), [1.0, 2.0])
    assert torch.autograd.grad(residual.sum(), problem.unknowns["tau"].raw)[0].item() == pytest.approx(4)


def test_a_peak_or_a_jump_in_the_text_is_not_missed():
    problem = spn.compile(SQUARE).double()
    sensor = problem.evaluate(lambda x, y: x + y, "integral(1 + u*exp(-((x - 0.31)^2 + (y - 0.6)^2)/1e-8)/(pi*1e-8))")
    assert sensor.item() == pytest.approx(1.91, rel=1e-6)
    assert problem.evaluate(lambda x, y: x + y, "integral(u_x if 0.3 < x < 0.3001 else 0)").item() == pytest.approx(
        1e-4
    )
    disk = problem.evaluate(lambda x, y: x + y, "integral(u if (x - 0.3)^2 + (y - 0.4)^2 < 0.05 else 0)")
    assert disk.item() == pytest.approx(0.7 * PI * 0.05, rel=1e-7)
