import copy
import math

import numpy as np
import pytest
import torch

import symbolic_pinn as spn
from symbolic_pinn.errors import NonFiniteError, UsageError

PI = math.pi
ROD = "x in [0, 1]\nt in [0, 1]\nheat: u_t = kappa*u_xx\nu = sin(pi*x) at t = 0\nu = 0 on boundary"
READINGS = {"x": np.array([0.5, 0.5]), "t": np.array([0.0, 1.0]), "u": np.array([1.0, math.exp(-(PI**2))])}
LAYERS = "x in [0, 2]\nk = 1 if x < 1 else 100\n(k*u_x)_x = 0\nu(0) = 0\nk*u_x = 1 at x = 2"
STRING = "x in [0, 1]\nunknown a ~ 0.3\n-u_xx = delta(x - a)\nu = 0 on boundary"


def rod(x, t):
    return torch.sin(PI * x) * torch.exp(-(PI**2) * t)


def tent(a):
    return lambda x: torch.where(x < a, x * (1 - a), a * (1 - x))


def test_terms_are_mean_squares_and_the_loss_their_weighted_sum():
    problem = spn.compile(f"unknown kappa ~ 1\n{ROD}", data=READINGS).double()
    assert problem.loss(rod) < 1e-28

    def off(x, t):
        return rod(x, t) + 2 + 3 * t

    terms = {name: term.item() for name, term in problem.loss_terms(off).items()}
    assert terms == pytest.approx({"pde": 9, "data": 14.5, "boundary": 13, "initial": 4}, rel=0.01)
    weighted = problem.loss(off, weights={"data": 10, "pde": 2, "heat": 3, "boundary": 0})
    assert weighted.item() == pytest.approx(145 + 54 + 4)
    assert list(problem.loss_terms(off, {"pde": 0, "data": 0})) == ["boundary", "initial"]


@pytest.mark.parametrize("weights", [{"bc": 1}, {"pde": -1}, "equal", dict.fromkeys(["pde", "boundary", "initial"], 0)])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(UsageError):
        spn.compile(ROD).loss(rod, weights)


def test_a_loss_needs_a_domain():
    with pytest.raises(UsageError, match="x has no range"):
        spn.compile("u_t = u_xx").loss(rod)


def test_automatic_weights_and_the_network_do_not_depend_on_units():
    text = "x in [0, L]\nt in [0, T]\nu_t = L^2/T*u_xx\nu = B + A*sin(pi*x/L) at t = 0\nu = B on boundary"
    text += "\nL = 1\nT = 1\nA = 1\nB = 0"
    losses = []
    for constants in ({}, {"L": 1e-6, "T": 3600, "A": 1e5, "B": 2e7}):
        problem = spn.compile(text, constants=constants).double()
        losses.append(problem.loss(problem.network(), "auto").item())
    assert losses[0] == pytest.approx(losses[1], rel=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (LAYERS, lambda x: torch.where(x < 1, x, 1 + (x - 1) / 100), lambda x: x / 100),
        (STRING, tent(0.3), lambda x: 0 * x),
        ("x in [0, 1] periodic\nu_xx = 4*pi^2*(u - 1)", lambda x: 1 + 0 * x, lambda x: 1 + torch.exp(-2 * PI * x)),
        ("x in [0, 1]\nu_xx = 2\nu_x(0) = 0\nmean(u) = 0", lambda x: x**2 - 1 / 3, lambda x: x**2),
        (
            "(x, y) in disk((0, 0), 2)\nlaplace(u) = 4\ndn(u) + u = 8 on boundary",
            lambda x, y: x**2 + y**2,
            lambda x, y: x**2 + y**2 + x,
        ),
    ],
)
def test_interfaces_loads_periodicity_integrals_and_normals_count(text, right, wrong, dtype):
    problem = spn.compile(text).to(dtype)
    assert problem.loss(right) < (1e-10 if dtype == torch.float32 else 1e-26)
    terms = problem.loss_terms(wrong)
    assert terms["pde"] < 1e-9 and terms["boundary"] > 1e-2


def test_the_gradient_by_a_load_s_position_is_that_of_the_loss():
    problem = spn.compile(STRING).double()
    net, raw = problem.network(hidden=[6]), problem.unknowns["a"].raw
    problem.loss_terms(net)["boundary"].backward()
    values = []
    for step in (1e-6, -2e-6):
        raw.data += step
        values.append(problem.loss_terms(net)["boundary"].item())
    assert raw.grad.item() == pytest.approx((values[0] - values[1]) / 2e-6, rel=1e-5)


def test_the_problem_s_network_is_periodic_and_can_kink_between_materials():
    ring = spn.compile("x in [1, 4] periodic\nu_xx = u - sin(2*pi*x/3)").double().network()
    torch.testing.assert_close(*ring(torch.tensor([[1.0], [4.0]], dtype=torch.float64)))
    problem = spn.compile(LAYERS).double()
    net = copy.deepcopy(problem.network(hidden=[]))
    optimizer = torch.optim.LBFGS(net.parameters(), max_iter=60, tolerance_change=0, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := problem.loss(net, "auto")).backward()
        return loss

    optimizer.step(closure)
    assert net(torch.tensor([[0.5], [2.0]], dtype=torch.float64))[:, 0].tolist() == pytest.approx([0.5, 1.01], abs=1e-3)


def test_resampling_is_seeded_and_leaves_the_global_generator_alone():
    before, problem, seen = torch.get_rng_state(), spn.compile(ROD), []

    def spy(points):
        seen.append(points.detach())
        return points.sum(1)

    problem.loss(problem.network())
    for seed in (1, 1, 2):
        problem.resample(interior=50, boundary=10, generator=torch.Generator().manual_seed(seed))
        problem.loss(spy, {"boundary": 0, "initial": 0})
    assert seen[0].shape == (50, 2) and seen[0].equal(seen[1]) and not seen[0].equal(seen[2])
    assert torch.get_rng_state().equal(before)


def test_a_loss_that_is_not_finite_is_explained():
    with pytest.raises(NonFiniteError, match=r"log\(t\) is infinite at x = .*, t = 0"):
        spn.compile("x in [0, 1]\nt in [0, 1]\nu_t = u_x\nu = log(t) + x at t = 0").loss(rod)


def test_a_loss_in_inference_mode_does_not_spoil_later_training():
    problem = spn.compile(ROD)
    net = problem.network()
    with torch.inference_mode():
        first = problem.loss(net).item()
    (loss := problem.loss(net)).backward()
    assert loss.item() == pytest.approx(first, rel=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opaque", [False, True])
def test_the_loss_works_under_torch_compile(opaque):
    problem, results = spn.compile(ROD), []
    body = problem.network(hidden=[4])
    net = (lambda p: body(p)) if opaque else body
    for loss in (torch.compile(problem.loss, backend="aot_eager", fullgraph=True), problem.loss):
        value = loss(net, {"initial": 3})
        results.append((value, torch.autograd.grad(value, [*body.parameters(), *problem.parameters()])))
    torch.testing.assert_close(*results)
