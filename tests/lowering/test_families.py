"""Batches of solutions: networks that return (B, N, fields), and values on a grid."""

import math

import pytest
import torch
from torch.testing import assert_close

import symbolic_pinn as spn

PI = math.pi
FAMILY = """x in [0, 1]; t in [0, 1]
u_t = (a(x)*k(u)*u_x)_x + c*mean(u) + (sqrt(u) if u > 0 else u(0, t))
u = a(x) at t = 0
u_x = c on boundary
"""


def test_a_batch_gives_what_its_members_give_alone(mlp, uniform):
    trunk, codes, sizes = mlp(2, 6, 4), uniform(3, 4), 1 + uniform(3, 1, 1)

    def compiled(size):
        functions = {"a": lambda x: torch.sin(size * x), "k": lambda u: 1 + size * u**2}
        data = {"x": [0.2, 0.6], "t": [0.5, 0.7], "u": [1.0, 2.0]}
        return spn.compile(FAMILY, constants={"c": size}, functions=functions, data=data).double()

    many, net = compiled(sizes), lambda p: (codes @ trunk(p).T)[..., None]
    batch = many.sample(interior=30, boundary=6, generator=0)
    members = [(compiled(sizes[i, 0, 0]), lambda p, i=i: trunk(p) @ codes[i]) for i in range(3)]
    alone = [problem.residuals(own, batch) for problem, own in members]
    assert_close(many.residuals(net, batch), {name: torch.stack([each[name] for each in alone]) for name in batch})
    losses = [problem.loss(own, batch=batch, scaled=False) for problem, own in members]
    assert_close(many.loss(net, batch=batch, scaled=False), sum(losses) / 3)


def lines(*axes):
    """(low, high, count, periodic) for each axis."""
    ends = [torch.linspace(a, b, n + periodic, dtype=torch.float64)[:n] for a, b, n, periodic in axes]
    return torch.meshgrid(*ends, indexing="ij")


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_differences_are_of_fourth_order_up_to_the_ends(order):
    problem, errors = spn.compile(f"x in [1, 2]\ndiff(u, x, {order}) = 2^{order}*u"), []
    for count in (21, 41):
        (x,) = lines((1, 2, count, False))
        errors.append(problem.grid_residual(torch.exp(2 * x)[None, None]).abs().max())
    assert 13 < errors[0] / errors[1] < 18


@pytest.mark.parametrize("count", [12, 13])
def test_a_grid_gives_what_a_function_gives_at_its_points(count):
    text = "x in [1, 3] periodic; y in [0, 1]; t in [0, 2]\nfield u, v(t)\n"
    text += "u_t = u_xxy + u_xxx*v + f(x)*u(x, 0.33, t)\nv' = mean(u^2)"
    sizes = torch.tensor([1.0, 2.0], dtype=torch.float64)[:, None, None]
    problem = spn.compile(text, functions={"f": lambda x: sizes * x})

    def net(x, y, t):
        return sizes * torch.cat([torch.sin(PI * x) * y**3 * t + t**2, t**3], -1)

    grid = torch.stack(lines((1, 3, count, True), (0, 1, 7, False), (0, 2, 6, False)), -1).flatten(0, 2)
    values = net(*grid.split(1, 1)).mT.unflatten(2, (count, 7, 6)).requires_grad_()
    found = problem.grid_residual(values)
    assert found.requires_grad
    assert_close(found.flatten(2).mT, problem.residual(net, grid), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("x in [0, 1]\nu_xx = 0", (3, 9), r"\(B, 1, points along x\)"),
        ("x in [0, 1]\nu_xx = 0", (3, 1, 5), "at least 6"),
        ("u_xx = 0", (3, 1, 9), "needs a domain"),
        ("(x, y) in disk((0, 0), 1)\nlaplace(u) = 0", (3, 1, 9, 9), "needs a box"),
    ],
)
def test_a_wrong_grid_is_refused(text, shape, message):
    with pytest.raises(spn.UsageError, match=message):
        spn.compile(text).grid_residual(torch.zeros(shape))
