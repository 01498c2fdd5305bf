import numpy as np
import pytest
import torch
from torch import nn

import symbolic_pinn as spn
from symbolic_pinn.solver.network import jacobian
from symbolic_pinn.solver.network.deep import DeepTraining
from symbolic_pinn.solver.network.problem import TrainingProblem
from symbolic_pinn.solver.network.rows import Rows, normal_equations, symmetric
from symbolic_pinn.solver.network.sampling import Counts
from symbolic_pinn.solver.result import SolveOptions

X = np.linspace(0.1, 0.9, 5)
READINGS = {"x": X, "t": X[::-1], "u": np.sin(X)}
BURGERS = "x in [-1, 1] periodic\nt in [0, 1]\nunknown nu > 0\nu_t + a*u*u_x = nu*u_xx + u_xxxx\nu = sin(pi*x) at t = 0"
HEAT = "x in [0, 1]\nt in [0, 1]\nu = x at t = 0\nu = x on boundary\n"
BALL = "(x1, x2, x3, x4, x5) in ball((0, 0, 0, 0, 0), 1)\nlaplace(u) = u^2\ndn(u) + u = x1 on boundary"
MANY = (
    "".join(f"x{i} in [0, 1]{' periodic' * (i % 2)}\n" for i in range(10)) + "laplace(u) + u_x2 = u\nu = x0 on boundary"
)


class Columns(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(2, 3), nn.Linear(3, 1)

    def forward(self, x, t):
        return self.last(torch.sin(self.first(torch.cat([x, t], 1))))


class Untraceable(Columns):
    def forward(self, x, t):
        return self.last(torch.sinc(self.first(torch.cat([x, t], 1))))


def normalised():
    return nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 3)), nn.Tanh(), nn.Linear(3, 1))


def partly_frozen():
    return nn.Sequential(nn.Linear(2, 3).requires_grad_(False), nn.Tanh(), nn.Linear(3, 1))


CASES = {
    "unknowns": (BURGERS, {"data": READINGS}, [4, 4]),
    "system": ("t in [0, 1]\na' = a*b\nb' = -a\na(0) = 1\nb(0) = 2*b(1)", {}, [4]),
    "materials": (HEAT + "k = 1 if x < 0.5 else 10\nu_t = (k*u_x)_x", {}, [4]),
    "load": (HEAT + "unknown a ~ 0.4\nu_t = u_xx + P*delta(x - a)", {"data": READINGS}, [4]),
    "integral": (HEAT + "u_t = u_xx + u*integral(c*u^2)", {"data": READINGS}, [4]),
    "closure": (HEAT + "unknown k(u) > 0\nu_t = (k(u)*u_x)_x", {"data": READINGS}, [4]),
    "module": (HEAT + "u_t = (k(u)*u_x)_x", {"functions": {"k": nn.Sequential(nn.Linear(1, 1), nn.Sigmoid())}}, [4]),
    "own class": (HEAT + "u_t = c*u_xx", {"data": READINGS}, Columns()),
    "untraceable": (HEAT + "u_t = u_x", {}, Untraceable()),
    "derived weights": (HEAT + "u_t = u_xx", {}, normalised()),
    "ordered unknowns": (HEAT + "unknown a ~ 1, b > a\nu_t = a*u_xx + b", {"data": READINGS}, [4]),
    "boundary layer": ("x in [0, 1]\nt in [0, 1]\nu_t = u_xx\nu = 1 at t = 0\nu = 0 on boundary", {}, [4]),
    "frozen": (HEAT + "u_t = u_xx", {}, partly_frozen()),
    "a ball": (BALL, {}, [4]),
    "many axes": (MANY, {}, None),
}


@pytest.mark.parametrize("case", CASES)
def test_the_jacobian_equals_autograd(case):
    text, options, network = CASES[case]
    task = TrainingProblem(spn.compile(text, **options).form, SolveOptions(network=network))
    with torch.no_grad():
        iterate = DeepTraining(task).iterate
    iterate.vector.add_(0.05 * torch.randn(len(iterate.vector), generator=torch.Generator().manual_seed(0)))
    sampler = task.sampler(iterate)
    rows = Rows.of(sampler.sheets(sampler.even(Counts(6, 2)), iterate, True), task.weighting.prior(iterate))
    with torch.no_grad():
        blocks = list(rows.linearised(iterate, jacobian.Columns.of(iterate), task.budget))
    tensors = [tensor.requires_grad_() for tensor in iterate.tensors]
    residuals = rows.residuals(iterate)
    gradients = [torch.autograd.grad(row, tensors, retain_graph=True, materialize_grads=True) for row in residuals]
    expected = torch.stack([torch.cat([part.flatten() for part in gradient]) for gradient in gradients])
    torch.testing.assert_close(torch.cat([values for values, _ in blocks]), residuals, rtol=1e-10, atol=1e-12)
    torch.testing.assert_close(torch.cat([part for _, part in blocks]), expected, rtol=1e-9, atol=1e-11)
    torch.testing.assert_close(symmetric(normal_equations(blocks).gram), expected.T @ expected)
