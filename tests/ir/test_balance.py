"""The default scaling of the loss."""

import pytest
import torch
from torch.testing import assert_close

import symbolic_pinn as spn

ROD = (
    "x in [0, L]; t in [0, T]\nu_t = L^2/T*u_xx\nu = B + A*sin(pi*x/L) at t = 0\nu = B on boundary\nL=1; T=1; A=1; B=0"
)
CONDITIONS = "x in [0, 1]; t in [0, 1]\nu = sin(pi*x) at t = 0\nu = 0 on boundary\n"


def test_real_units_are_scaled_by_default_and_numbers_near_1_are_not():
    plain = spn.compile(ROD).double()
    assert plain.loss(plain.network()) == plain.loss(plain.network(), scaled=False)
    for constants in ({"L": 1e-6}, {"T": 3600}, {"B": 293, "A": 5}, {"A": 1e-5}):
        problem = spn.compile(ROD, constants=constants).double()
        assert_close(problem.loss_terms(problem.network()), plain.loss_terms(plain.network(), "auto"))
        net, batch = problem.network(), problem.sample()
        squares = sum(r.square().mean() for r in problem.residuals(net, batch).values())
        assert_close(problem.loss(net, batch=batch, scaled=False), squares)


@pytest.mark.parametrize(
    "equation",
    [
        "unknown c ~ 2, k ~ 3\nc*u_t = k*u_xx",
        "unknown r ~ 2, c ~ 2, k ~ 3\nr*c*(1 + x)*u_t = k*r*u_xx",
        "unknown c(x) ~ 2\nunknown k(u) ~ 3\nc*u_t = (k(u)*u_x)_x",
    ],
)
def test_an_equation_cannot_shrink_with_its_unknowns(equation):
    problem = spn.compile(CONDITIONS + equation).double()
    net = problem.network(hidden=[4])
    before = problem.loss_terms(net, scaled=False)["pde"]
    assert_close(problem.loss_terms(net)["pde"], before)
    saved = problem.state_dict()
    problem.load_state_dict(
        {key: v / 100 if key.endswith(("c", "k", "coefficients")) else v for key, v in saved.items()}
    )
    assert problem.loss_terms(net, scaled=False)["pde"] < 1e-3 * before
    assert_close(problem.loss_terms(net)["pde"], before)


def test_a_constant_that_is_not_trained_is_no_anchor():
    c = torch.tensor(1.0)
    problem = spn.compile(CONDITIONS + "c*u_t = k*u_xx", constants={"c": c})
    net = problem.network(hidden=[4])
    problem.loss(net)
    c.fill_(2.0)
    assert_close(problem.loss(net), problem.loss(net, scaled=False))


@pytest.mark.parametrize(
    "text",
    [
        "r in [0.2, 1e4]\nh_rr + h_r/r = 0\n2000*r*h_r = 788 at r = 0.2\nh = 0 at r = 1e4\nguess h = r/1e4",
        "x in [0, 1]; y in [0, 1]\n-laplace(u) = 1e8*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-8)\nu = 0 on boundary",
    ],
)
def test_a_large_source_counts_towards_a_residual_s_size(text):
    problem = spn.compile(text)
    assert 0.1 < problem.loss(problem.network()) < 100
