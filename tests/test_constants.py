"""Tensors in `constants=` stay live."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import symbolic_pinn as spn

HEAT = "x in [0, L]; t in [0, 1]\nL = 1; nu = 1\nu_t = nu*u_xx\nu = sin(pi*x/L) at t = 0\nu = 0 on boundary\n"
EXACT = "exact u = sin(pi*x/L)*exp(-nu*pi^2*t/L^2)"
POINTS = torch.rand(20, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def mode(nu, length=1):
    return lambda x, t: torch.sin(math.pi * x / length) * torch.exp(-nu * (math.pi / length) ** 2 * t)


def test_a_parameter_is_trained_saved_and_solved_with():
    nu = nn.Parameter(torch.tensor(0.3))
    problem = spn.compile(HEAT + EXACT, constants={"nu": nu}).double()
    assert [*map(id, problem.parameters())] == [id(nu)] and not problem.unknowns
    optimizer = torch.optim.LBFGS(problem.parameters())
    optimizer.step(lambda: optimizer.zero_grad() or (loss := problem.loss(mode(0.1))).backward() or loss)
    assert problem.state_dict()["constants.nu"].item() == pytest.approx(0.1)
    assert problem.error(mode(0.1))["u"] < 1e-6
    assert problem.solve().evaluate("u", x=0.5, t=1) == pytest.approx(math.exp(-0.1 * math.pi**2), rel=1e-3)
    other = copy.deepcopy(problem)
    nu.data.fill_(0.5)
    assert other.loss(mode(0.1)) < 1e-12 < problem.loss(mode(0.1))


def test_a_change_in_place_takes_effect_in_the_domain_too():
    nu, length = torch.tensor([0.3], dtype=torch.float64), torch.tensor(1.0)
    problem = spn.compile(HEAT, constants={"nu": nu, "L": length}).double()
    assert problem.loss(mode(0.3)) < 1e-25
    nu.fill_(0.2)
    assert problem.loss(mode(0.2)) < 1e-25
    length.fill_(2.0)
    assert problem.loss(mode(0.2, 2)) < 1e-25 and problem.sample()["equation 1"][:, 0].max() > 1.9


def test_vectors_complex_numbers_and_results_of_other_tensors_are_live():
    source = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    constants = {"V": 3 * source, "c": torch.tensor(2 + 5j)}
    problem = spn.compile("dot(V, grad(u)) = im(c)", coordinates="x y", constants=constants)
    residual = problem.residual(lambda x, y: x + 10 * y, POINTS)
    assert_close(residual, torch.full_like(residual, 58))
    assert_close(torch.autograd.grad(residual.mean(), source)[0].tolist(), [3.0, 30.0])


def test_a_batch_of_constants_gives_a_batch_of_residuals():
    nu = torch.tensor([0.1, 0.2, 0.4], dtype=torch.float64)[:, None, None]
    problem = spn.compile(HEAT, constants={"nu": nu}).double()
    assert problem.loss(mode(nu)) < 1e-25
    assert (problem.residual(mode(0.2), POINTS).abs().amax((1, 2)) < 1e-12).tolist() == [False, True, False]
    with pytest.raises(spn.UsageError, match="`nu` is a batch"):
        problem.solve()


def test_a_length_cannot_be_trained():
    with pytest.raises(spn.UsageError, match="`L` must be one known number"):
        spn.compile(HEAT, constants={"L": nn.Parameter(torch.tensor(2.0))})
