"""Delays, memories and fractional derivatives in the torch loss."""

import math

import pytest
import torch
from torch import nn

import symbolic_pinn as spn


class Closed(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.idle = function, nn.Parameter(torch.zeros((), dtype=torch.float64))

    def forward(self, points):
        return (self.function(*points.unbind(-1)) + 0 * self.idle)[..., None]


def relaxation(z):
    """The Mittag-Leffler function of order 1/2 at -z."""
    return torch.special.erfcx(z)


TIME = "t in [0, 2]\n"
ROD = "x in [0, 1]; t in [0, 1]; u = 0 on boundary\n"
CASES = {
    "delay": (TIME + "y' = -pi/2*y(t - 1); y = cos(pi*t/2) before t = 0", lambda t: torch.cos(math.pi * t / 2)),
    "history": (
        TIME + "y' = -y(t - 1); y = 1 before t = 0",
        lambda t: 1 - t + torch.where(t > 1, (t - 1) ** 2 / 2, 0 * t),
    ),
    "memory": (
        TIME + "y' = -y + integral(exp(s - t)*y(s) for s in [0, t]); y(0) = 1",
        lambda t: (1 + torch.exp(-2 * t)) / 2,
    ),
    "window": (TIME + "y' = integral(y(s) for s in [t - 1, t])/(1 - exp(-1)); y = exp(t) before t = 0", torch.exp),
    "endless": (
        TIME + "y' = 2*integral(exp(s - t)*y(s) for s in [-inf, t]); y = exp(t) before t = 0",
        torch.exp,
    ),
    "abel": (TIME + "field y; integral(y(s)/sqrt(t - s) for s in [0, t]) = t", lambda t: 2 / math.pi * t.sqrt()),
    "order 0.2": (TIME + "diff(y, t, 0.2) = gamma(1.2); y(0) = 0", lambda t: t**0.2),
    "order 0.95": (TIME + "diff(y, t, 0.95) = 2*t^1.05/gamma(2.05); y(0) = 0", lambda t: t**2),
    "order 1.6": (TIME + "diff(y, t, 1.6) = 6*t^1.4/gamma(2.4); y(0) = 1; y'(0) = 0", lambda t: 1 + t**3),
    "subdiffusion": (
        ROD + "diff(u, t, 0.5) = u_xx; u = sin(pi*x) at t = 0",
        lambda x, t: torch.sin(math.pi * x) * relaxation(math.pi**2 * t.sqrt()),
    ),
    "delayed heat": (
        ROD + "u_t = u_xx/pi^2 + 2*exp(0.3)*u(x, t - 0.3); u = exp(t)*sin(pi*x) before t = 0",
        lambda x, t: torch.exp(t) * torch.sin(math.pi * x),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_closed_form_has_no_loss_and_a_wrong_function_has(name):
    text, function = CASES[name]
    problem = spn.compile(text)
    assert problem.loss_terms(Closed(function))["pde"] < 1e-9
    assert problem.loss_terms(Closed(lambda *at: function(*at) * (1 + at[-1])))["pde"] > 1e-4


@pytest.mark.parametrize(
    ("lines", "function", "truth"),
    [
        ("y' = -pi/2*y(t - a); y = cos(pi*t/2) before t = 0", lambda t: torch.cos(math.pi * t / 2), 1.0),
        ("diff(y, t, a) = 2*t^1.3/gamma(2.3); y(0) = 0", lambda t: t**2, 0.7),
    ],
)
def test_an_unknown_delay_or_order_is_trained_to_its_value(lines, function, truth):
    problem, net = spn.compile(TIME + "unknown a ~ 0.55\n" + lines).double(), Closed(function)
    optimizer = torch.optim.LBFGS(problem.parameters(), max_iter=30, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := problem.loss(net)).backward()
        return loss

    optimizer.step(closure)
    assert problem.unknowns["a"].value == pytest.approx(truth, abs=1e-4)


def test_events_and_sliding_switches_are_refused_by_name():
    net = Closed(torch.exp)
    with pytest.raises(spn.UsageError, match="event `y > 1`"):
        spn.compile(TIME + "y' = 1; y(0) = 0\nwhen y > 1: y = 0").loss(net)
    for line, switch in (("y' = -0.5*(y - 10) + (10 if y < 20 else 0)", "y < 20"), ("y'' = -y - 0.3*sign(y')", "sign")):
        with pytest.raises(spn.UsageError, match=f"sliding switch `{switch}"):
            spn.compile(TIME + line + "; y(0) = 1" + "; y'(0) = 0" * ("''" in line)).loss(net)


@pytest.mark.parametrize("line", ["(1 + (50 if 1 < y < 2 else 0))*y' = 1", "y' = -y + (1 if y < 20 else 0)"])
def test_a_switch_that_is_only_crossed_has_a_loss(line):
    assert spn.compile(TIME + line + "; y(0) = 0").loss(Closed(torch.exp)) > 0


@pytest.mark.parametrize(
    "lines",
    [
        "y' = -pi/2*y(t - 1); y = cos(pi*t/2) before t = 0; exact y = cos(pi*t/2)",
        "y' = -y + integral(exp(s - t)*y(s) for s in [0, t]); y(0) = 1; exact y = (1 + exp(-2*t))/2",
        "diff(y, t, 0.5) = t^2 - y + 2*t^1.5/gamma(2.5); y(0) = 0; exact y = t^2",
    ],
)
def test_a_network_is_trained(lines):
    found = spn.compile(TIME + lines).solve(method="network", tol=1e-3)
    assert found.converged
    assert found.errors["y"] < 1e-3


@pytest.mark.parametrize(("lines", "name"), [("y' = 1; when y > 1: y = 0", "event"), ("y' = sign(1 - y)", "sliding")])
def test_the_network_solver_refuses_what_the_loss_does(lines, name):
    with pytest.raises(spn.UsageError, match=name):
        spn.compile(TIME + lines + "; y(0) = 0").solve(method="network")
