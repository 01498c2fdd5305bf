"""The open loss: `sample`, `residuals`, weights for each point, and rows of readings."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import symbolic_pinn as spn
from symbolic_pinn.lowering import sampling

PI = math.pi
HEAT = "x in [0, 1]; t in [0, 1]\nheat: u_t = 0.1*u_xx\nstart: u = sin(pi*x) at t = 0\nwall: u = 0 on boundary\n"
FLOW = """x in [0, 1]; y in [0, 1] periodic
field u, v, p
momentum: grad(p) = laplace((u, v))
div((u, v)) = 0
wall: (u, v) = 0 at x = 0
wall: (u, v) = (0, 1) at x = 1
"""
INCLUSION = """(x, y) in box((0, 0), (3, 2)) - disk((0.7, 1), 0.3); t in [0, 1]
k = 7 if inside(disk((2, 1), 0.6)) else 1
T_t = div(k*grad(T))
T = 0 at t = 0
dn(T) + T = x on boundary
"""
LAYERS = "x in [0, 1]; t in [0, 1]\nu_t = ((1 if x < 0.5 else 9)*u_x)_x"
LOADED = "x in [0, 3]; t in [0, 1]\nunknown a ~ 0.7\nu_t = u_xx + 2*delta(x - a)\nu = 0 at t = 0\nu = 0 on boundary"


def test_each_line_has_an_entry_whose_name_is_printed(mlp):
    problem = spn.compile(FLOW).double()
    batch = problem.sample(interior=30, boundary=10, generator=0)
    assert list(batch) == ["momentum", "equation 1", "wall 1", "wall 2", "periodic 1"]
    assert all(f'"{name}"' in str(problem) for name in batch) and '"equation 1": div((u, v)) = 0' in str(problem)
    shapes = [tuple(each.shape) for each in problem.residuals(mlp(2, 4, 3), batch).values()]
    assert shapes == [(30, 2), (30, 1), (10, 2), (10, 2), (10, 5)]


@pytest.mark.parametrize("text", [HEAT, FLOW, INCLUSION, LOADED])
def test_a_sample_that_went_through_float32_gives_the_loss_of_the_kept_points(text):
    problem = spn.compile(text)
    net = problem.network(hidden=[5]).double()
    problem.resample(interior=40, boundary=20, generator=3)
    kept, batch = problem.loss_terms(net), problem.sample(generator=3)
    assert_close(problem.loss_terms(net, batch=batch), kept, rtol=1e-4, atol=0)
    assert_close(
        problem.loss_terms(lambda p: net(p), batch={k: v.double() for k, v in batch.items()}), kept, rtol=1e-4, atol=0
    )
    assert_close(problem.loss_terms(net), kept, rtol=0, atol=0)


def test_lines_share_a_pass_only_while_they_share_their_points(mlp, uniform):
    problem, net = spn.compile(FLOW).double(), mlp(2, 4, 3)
    first, second = uniform(2, 9, 2)
    found = problem.residuals(net, {"momentum": first, "equation 1": second})
    assert_close(found["momentum"], problem.residual(net, first)[:, :2])
    assert_close(found["equation 1"], problem.residual(net, second)[:, 2:])


def test_weights_may_differ_from_point_to_point_and_be_trained(mlp, uniform):
    problem, net = spn.compile(FLOW).double(), mlp(2, 4, 3)
    batch = {name: points for name, points in problem.sample(12, 12, generator=0).items() if name[0] in "mw"}
    r, each, own = problem.residuals(net, batch), uniform(12).requires_grad_(), uniform(12, 2)
    weights = {"momentum": each, "pde": 3, "wall": torch.tensor(2.0), "wall 2": own.numpy()}
    walls = torch.cat([r["wall 1"].square(), own * r["wall 2"].square()], 1)
    by_hand = 3 * (each[:, None] * r["momentum"].square()).mean() + 2 * walls.mean()
    loss = problem.loss(net, weights, batch)
    assert_close(loss, by_hand)
    assert_close(torch.autograd.grad(loss, each), torch.autograd.grad(by_hand, each))


def test_a_data_line_is_indexed_by_the_rows_of_its_table():
    table = {"t": [0.1, 0.2, 0.3, 0.4], "a": [1, np.nan, np.nan, 4], "b": [10, 20, np.nan, 40], "s": [1, 2, 1, 4]}
    text = 't in [0, 1]\nu\' = v\nv\' = 0\ndata "d.csv": u = "a" +- 0.5, v = "b" +- "s"'
    problem, zero = spn.compile(text, data=table).double(), lambda t: (0 * t, 0 * t)
    assert problem.sample()["data 1"].tolist() == [0, 1, 3]
    assert len(set(problem.sample(data=2)["data 1"].tolist()) - {2}) == 2
    assert_close(problem.residuals(zero, {"data 1": [3, 1]})["data 1"].tolist(), [[-8.0, -10.0], [0.0, -10.0]])
    assert_close(problem.loss(zero, batch=problem.sample()), problem.loss(zero))


@pytest.mark.parametrize("scaled", [False, True])
def test_stated_noise_weighs_lines_against_each_other(scaled):
    lines = [f'data "d.csv": y = "{column}" +- {noise}' for column, noise in (("a", 2), ("b", '"s"'))]
    table = {"t": [10, 200, 900], "a": [310, 350, 330], "b": [400, np.nan, 401], "s": [5, 1, 30]}
    problem = spn.compile("\n".join(["t in [0, 1000]; y' = 0", *lines]), data=table).double()
    level = torch.tensor(
        np.average([310, 350, 330, 400, 401], weights=np.array([2.0, 2, 2, 5, 30]) ** -2), requires_grad=True
    )
    loss = problem.loss(lambda t: level + 0 * t, scaled=scaled)
    assert abs(torch.autograd.grad(loss, level)[0]) < 1e-12 * loss


@pytest.mark.parametrize(
    ("batch", "weights", "message"),
    [
        ({"hot": torch.rand(4, 2)}, None, "no entry 'hot'"),
        ({"heat": torch.rand(4, 3)}, None, "coordinates are"),
        ({"data 1": torch.rand(4, 2)}, None, "row indices"),
        ({"data 1": torch.tensor([2])}, None, "0 to 1"),
        ({"heat": torch.rand(4, 2)}, {"heat": torch.ones(5)}, "has 4 points"),
        ({"heat": torch.rand(4, 2)}, {"heat": -torch.ones(4)}, "negative"),
        ({}, None, "no term"),
        (torch.rand(4, 2), None, "pass a dict"),
    ],
)
def test_a_wrong_batch_is_refused(batch, weights, message):
    problem = spn.compile(HEAT, data={"x": [0.5, 0.5], "t": [0, 1], "u": [1, 0.4]})
    with pytest.raises(spn.UsageError, match=message):
        problem.loss(lambda p: p[:, 0], weights, batch)


@pytest.mark.parametrize("name", ["boundary 1", "interface 1"])
def test_a_point_that_is_off_its_surface_is_refused(name):
    with pytest.raises(spn.UsageError, match="x = 1.2, y = 0.2, t = 0.5 is not"):
        spn.compile(INCLUSION).residuals(lambda p: p[:, 0], {name: torch.tensor([[1.2, 0.2, 0.5]])})


@pytest.mark.parametrize(("text", "name"), [(LOADED, "jump 1"), (LAYERS, "interface 1")])
def test_a_residual_that_would_lack_a_load_or_a_flux_is_refused(text, name):
    problem, points = spn.compile(text), torch.tensor([[0.5, 0.5]])
    with pytest.raises(spn.UsageError, match=name):
        problem.residual(lambda p: p[:, 0], points)
    assert problem.residuals(lambda p: p[:, 0], {name: points})[name].abs().max() >= 2


def test_ranks_draw_different_points_unless_they_are_given_a_seed(monkeypatch):
    def drawn(rank):
        problem = spn.compile(HEAT)
        problem.loss(lambda p: p[:, 1])  # before the process has its rank
        with monkeypatch.context() as patch, torch.random.fork_rng():
            patch.setattr(sampling, "rank", lambda: rank)
            torch.manual_seed(0)
            points = [problem.sample(generator=seed)["heat"][0, 1] for seed in (None, 5)]
            return torch.stack([problem.loss(lambda p: p[:, 1].exp()), *points])

    assert drawn(1).equal(drawn(1)) and (drawn(0) != drawn(1)).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("lines", "name", "test"),
    [
        (
            "u_t = laplace(u) + exp(-((x - 0.31)^2 + (y - 0.6)^2)/1e-8)",
            "equation 1",
            "(x - 0.31)^2 + (y - 0.6)^2 < 4e-8",
        ),
        ("u_t = laplace(u) + (1 if 0.4 < t < 0.4001 else 0)", "equation 1", "0.4 < t < 0.4001"),
        ("u_t = div((9 if 0.7 < y < 0.7001 else 1)*grad(u))", "equation 1", "0.7 < y < 0.7001"),
        ("u_t = laplace(u)\nu = exp(-(x - 0.2)^2/1e-8) at t = 0", "initial 1", "abs(x - 0.2) < 2e-4"),
        ("u_t = laplace(u)\nu = exp(-(x - 0.2)^2/1e-8) at t = 0", "equation 1", "abs(x - 0.2) < 2e-4 and t < 1e-3"),
        (
            "u_t = laplace(u)\ndn(u) = (1 if abs(x - 0.6) < 1e-4 else 0) on boundary",
            "boundary 1",
            "abs(x - 0.6) < 1e-4",
        ),
    ],
)
def test_narrow_features_get_points(lines, name, test):
    problem = spn.compile(f"x in [0, 1]; y in [0, 1]; t in [0, 1]\n{lines}").double()
    points = problem.sample(interior=400, boundary=400, generator=0)[name]
    assert len(points) == 400 and 8 <= problem.evaluate(lambda p: p[:, 0], f"1 if {test} else 0", points).sum() <= 100
