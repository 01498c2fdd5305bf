"""The loss under torch's transforms, its compiler and its exporters."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import symbolic_pinn as spn
from symbolic_pinn.lowering import level_sets
from symbolic_pinn.symbolic import places

# Something of each kind that needs NumPy or keeps tensors: materials, normals, integrals, tables and readings.
WHOLE = """(x, y) in disk((0, 0), 1); t in [0, 1]
unknown a ~ 2 > 0
unknown q(t)
k = 5 if inside(disk((0, 0), 0.5)) else 1
f(t) = table("d.csv", "t", "u")
u_t = div(k*grad(u)) + a*mean(u at x = 0.7) + f(t)*q + c*diff(g(u), x)
u = (1 if inside(box((0, 0), (1, 1))) else 0) at t = 0
dn(u) = 0 on boundary
data "d.csv"
"""
READINGS = {"x": [0.0, 0.1, 0.7], "y": [0.0, 0.2, 0.1], "t": [0.0, 0.4, 1.0], "u": [1.0, 3.0, 2.0]}


def whole():
    constants = {"c": nn.Parameter(torch.tensor(0.5))}
    problem = spn.compile(WHOLE, data=READINGS, functions={"g": torch.sin}, constants=constants).double()
    problem.resample(interior=90, boundary=10)
    return problem


def gradients(loss, *modules):
    return torch.autograd.grad(loss, [each for module in modules for each in module.parameters()])


@pytest.mark.parametrize("own_batch", [False, True])
def test_an_ensemble_s_gradients_by_torch_func_are_autograd_s(own_batch, mlp):
    problem, nets = whole(), [mlp(3, 4, 1, seed=seed) for seed in range(2)]
    batch = problem.sample(generator=0) if own_batch else None

    def loss(weights):
        return problem.loss(lambda p: functional_call(nets[0], weights, p), batch=batch)

    together = torch.vmap(torch.func.grad(loss))(torch.func.stack_module_state(nets)[0])
    for index, net in enumerate(nets):
        assert_close([each[index] for each in together.values()], gradients(problem.loss(net, batch=batch), net))


def test_points_and_unknowns_may_be_mapped_over_and_pushed_forward(mlp):
    problem, net = whole(), mlp(3, 4, 1)
    points = problem.sample(generator=0)["boundary 1"].unflatten(0, (2, -1))

    def residuals(p):
        return problem.residuals(net, {"boundary 1": p, "equation 1": 0.7 * p})

    alone = [residuals(each) for each in points]
    assert_close(torch.vmap(residuals)(points), {name: torch.stack([r[name] for r in alone]) for name in alone[0]})
    later = torch.tensor([0.0, 0.0, 1.0]).double().expand(5, 3)
    ahead, behind = (residuals(points[0] + step * later)["equation 1"] for step in (1e-6, -1e-6))
    assert_close(torch.func.jvp(residuals, (points[0],), (later,))[1]["equation 1"], (ahead - behind) / 2e-6)
    pde = spn.compile("u_t = a*u_xx + u_y").double()
    by_unknown = torch.func.jacfwd(lambda raw: functional_call(pde, {"fitted.0.raw": raw}, (net, points[0])))
    assert_close(by_unknown(torch.tensor(1.0).double())[:, 0], -pde.evaluate(net, "u_xx", points[0]))


def test_a_value_that_is_not_finite_is_named_under_vmap():
    pde = spn.compile("y' = log(y)")
    with pytest.raises(spn.NonFiniteError, match=r"log\(y\) is undefined"):
        torch.vmap(lambda sign: pde.residual(lambda t: sign * t, torch.ones(3, 1)))(torch.tensor([1.0, -1.0]))


@pytest.mark.parametrize("own_batch", [False, True])
def test_a_checkpointed_loss_has_the_same_gradient(own_batch, mlp):
    problem, net = whole(), mlp(3, 4, 1)
    batch = problem.sample(generator=0) if own_batch else None
    saving = gradients(checkpoint(problem.loss, net, batch=batch, use_reentrant=False), net, problem)
    assert_close(saving, gradients(problem.loss(net, batch=batch), net, problem))


def test_no_tensor_is_made_on_the_default_device(mlp):
    problem, net = whole(), mlp(3, 4, 1)
    grid = spn.compile("x in [0, 1] periodic; t in [0, 1]\nu_t = u_x + mean(u)").grid_residual
    values = torch.rand(1, 1, 8, 6)
    with torch.device("meta"):
        batch = problem.sample(data=2)
        found = [problem.loss(net), problem.loss(net, batch=batch), grid(values), problem.state_dict()["unknowns.a"]]
    assert_close(found, [problem.loss(net), problem.loss(net, batch=batch), grid(values), torch.tensor(2.0).double()])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("own_batch", [False, True])
def test_a_step_is_compiled_once_into_one_graph(own_batch, mlp):
    problem, net, graphs = whole(), mlp(3, 4, 1), []
    step = torch.compile(
        lambda batch: problem.loss(net, {"data": 2}, batch), fullgraph=True, backend=lambda g, _: graphs.append(g) or g
    )
    for seed in range(2):
        batch = problem.sample(data=2, generator=seed) if own_batch else None
        found, right = step(batch), problem.loss(net, {"data": 2}, batch)
        assert_close((found, gradients(found, net, problem)), (right, gradients(right, net, problem)))
        problem.resample()
    assert len(graphs) == 1


def test_points_may_be_reversed_arrays_filtered_series_and_frames():
    pde, x = spn.compile("u_t = u_x"), np.linspace(0, 1, 6)
    frame = pd.DataFrame({"t": x**2, "x": x})[x > 0.3]
    right = torch.tensor(x - x**2)[2:, None]
    for points in (
        frame,
        {"x": frame.x, "t": frame.t},
        frame.to_numpy()[:, ::-1],
        {"x": x[::-1][3::-1], "t": list(frame.t)},
    ):
        assert_close(pde.residual(lambda x, t: x * t, points), right)


MATERIALS = """(x, y) in box((0, 0), (3, 2)); t in [0, 1] periodic
unknown a ~ 0.4
k = 2 if inside(disk((2, 1), 0.5)) else 1
u_t = div(k*grad(u)) + delta(t - a)
"""


@pytest.mark.filterwarnings("ignore")
def test_a_network_with_materials_is_exported():
    onnxruntime = pytest.importorskip("onnxruntime")
    problem = spn.compile(MATERIALS)
    net, points = problem.network(hidden=[4]).eval(), problem.sample(interior=200, generator=0)["equation 1"]
    program = torch.export.export(net, (points[:7],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    assert_close(program.module()(points), net(points))
    model = torch.onnx.export(program, optimize=False, verbose=False).model_proto
    found = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"points": points.numpy()})[0]
    assert_close(torch.from_numpy(found), net(points))


@pytest.mark.parametrize(
    "test",
    [
        "x < 0.4",
        "x + 2*y < 1",
        "inside(cylinder((0, 0, 0), (1, 1, 0.5), 0.3) - ball((0.5, 0.5, 0.5), 0.4))",
        "y < 0.5 + 0.2*sin(5*x)",
        "inside(polygon((0, 0), (1, 0.1), (0.4, 0.4), (0.2, 0.9)) + disk((1, 1), 0.3))",
    ],
)
def test_level_sets_in_torch_find_the_same_materials(test):
    names = "xyz" if "ball" in test else "xy"
    form = spn.compile("".join(f"{name} in [0, 1]\n" for name in names) + f"div((2 if {test} else 1)*grad(u)) = 0").form
    points = np.random.default_rng(0).uniform(-0.1, 1.1, (500, len(names))).clip(0, 1)
    points = points[((points == 0) | (points == 1)).sum(axis=1) < 2]
    found = level_sets.nearest(places.materials(form), torch.from_numpy(points))
    assert found.tolist() == places.region_of(form, points).tolist()
