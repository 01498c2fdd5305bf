"""Networks that are refused, those that only look alike, and those that fall back to autograd."""

import pytest
import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

import symbolic_pinn as spn
from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.channels import ChannelPlan, single
from symbolic_pinn.networks.derivatives import Derivatives

POINTS = torch.rand(16, 2, generator=torch.Generator().manual_seed(0))
HEAT = spn.compile("u_t = u_xx")
torch.manual_seed(0)
FIRST, LAST = nn.Linear(2, 8), nn.Linear(8, 1)


def stack(*middle):
    return nn.Sequential(FIRST, *middle, LAST)


def around(activation):
    return lambda p: LAST(activation(3 * FIRST(p)))


def untraceable(net):
    return lambda p: net(p + 0 * torch.lgamma(p + 1))


def by_hand(net, points=POINTS):
    points = points.clone().requires_grad_()
    (slopes,) = torch.autograd.grad(net(points).sum(), points, create_graph=True)
    return slopes[:, 1:] - torch.autograd.grad(slopes[:, 0].sum(), points, create_graph=True)[0][:, :1]


def explained(net):
    return Derivatives(net, "xt", "u").explain(POINTS, ChannelPlan([single((0, 0))]))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, z):
        ctx.save_for_backward(z)
        return z**3

    @staticmethod
    def backward(ctx, g):
        return 3 * g * ctx.saved_tensors[0] ** 2


class OnceCube(Cube):
    backward = staticmethod(once_differentiable(Cube.backward))


class DetachedCube(Cube):
    backward = staticmethod(lambda ctx, g: 3 * g * ctx.saved_tensors[0].detach() ** 2)


def spline(z, degree):
    """A B-spline by the recursion that Kolmogorov-Arnold networks use."""
    z, grid = z.unsqueeze(-1), torch.linspace(-6, 6, 13)
    bases = ((z >= grid[:-1]) & (z < grid[1:])).to(z.dtype)
    for k in range(1, degree + 1):
        bases = ((z - grid[: -(k + 1)]) * bases[..., :-1] + (grid[k + 1 :] - z) * bases[..., 1:]) / k
    return bases @ torch.cos(torch.arange(12.0 - degree) * 2)


def changed_through_a_view(z):
    z[:, :4].mul_(2)
    return z.tanh()


KINKED = [
    lambda z: 2 * torch.relu(z),
    lambda z: z.clamp(min=0),
    lambda z: z.abs(),
    lambda z: z.relu() * z.cos(),
    lambda z: z.relu().tanh(),
    lambda z: torch.where(z > 0, z, 0.1 * z),
    lambda z: torch.maximum(z, z.flip(1)),
    lambda z: z.tanh() + 0.01 * z.relu(),
    F.selu,
    F.hardswish,
]
SMOOTH_ENOUGH = [lambda z: z.relu() ** 2, lambda z: z * z.abs(), F.elu, F.softsign, lambda z: z.clamp(-50, 50).sin()]


@pytest.mark.parametrize("route", [lambda net: net, untraceable])
def test_a_kink_is_refused_only_where_a_lower_derivative_jumps(route):
    for activation in KINKED:
        with pytest.raises(UsageError, match="derivative by x jumps along x"):
            HEAT.residual(route(around(activation)), 4 * POINTS - 2)
    for activation in [*SMOOTH_ENOUGH, lambda z: spline(z, 3)]:
        torch.testing.assert_close(HEAT.residual(route(around(activation)), POINTS), by_hand(around(activation)))
    with pytest.raises(UsageError, match="derivative by x, x jumps"):
        spn.compile("u_t = u_xxx").residual(route(around(F.elu)), POINTS)
    assert spn.compile("u_t + u_x = 0").residual(route(stack(nn.ReLU())), POINTS).shape == (16, 1)


def test_a_kink_along_another_coordinate_is_accepted():
    def net(p):
        scaled = 2 * p - 1
        return LAST(torch.relu(scaled[:, 1:] * FIRST.weight[:, 0] + FIRST.bias) * FIRST(p).tanh())

    torch.testing.assert_close(HEAT.residual(net, POINTS), by_hand(net))


def test_a_kink_that_training_brings_into_the_domain_is_found():
    first = nn.Linear(2, 8)
    net = nn.Sequential(first, nn.Hardtanh(-5, 5), nn.Tanh(), LAST)
    HEAT.residual(net, POINTS)
    with torch.no_grad():
        net[1].min_val, net[1].max_val = -0.1, 0.1
    with pytest.raises(UsageError, match="jumps"):
        HEAT.residual(net, POINTS)


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (stack(nn.BatchNorm1d(8), nn.Tanh()), "normalises over the batch"),
        (stack(nn.BatchNorm1d(8, track_running_stats=False), nn.Tanh()).eval(), "normalises over the batch"),
        (lambda p: stack(nn.BatchNorm1d(8), nn.Tanh())(p), "mixes its points"),
        (lambda p: stack(nn.Tanh())(p / p.max()), "mixes its points"),
        (lambda p: stack(nn.Tanh())(p - p.mean(0).detach()), "mixes its points"),
        (lambda p: stack(nn.Tanh())(torch.softmax(p @ p.T, 1) @ p), "mixes its points"),
        (stack(nn.Tanh(), nn.Dropout(0.1)), "dropout"),
        (around(lambda z: F.dropout(z.tanh(), 0.5)), "dropout"),
        (stack(nn.ReLU()), "ReLU"),
        (stack(nn.LeakyReLU()), "ReLU"),
        (lambda p: torch.relu(p - 0.5).sum(1), "ReLU"),
        (around(lambda z: spline(z, 1)), "jumps"),
        (around(OnceCube.apply), "more than once"),
        (around(DetachedCube.apply), "more than once"),
        (lambda p: p.detach()[:, 0] ** 2, "cut off"),
        (lambda p: p, r"shape \(16, 2\)"),
        (lambda a, b, c: a, r"takes \(a, b, c\)"),
        (nn.Linear(3, 1), "3 inputs"),
        (nn.Linear, "torch module or a function"),
    ],
)
def test_networks_that_would_be_silently_wrong_are_refused(net, message):
    with pytest.raises(UsageError, match=message):
        HEAT.residual(net, POINTS)


@pytest.mark.parametrize(
    ("net", "reason"),
    [
        (around(torch.sinc), "`sinc` has no rule"),
        (around(Cube.apply), "custom autograd function"),
        (around(changed_through_a_view), "through a view"),
        (lambda p: stack(nn.Tanh())(p) if p.min() >= 0 else p, "across the points"),
        (lambda p: torch.autograd.grad(FIRST(p).sin(), p, torch.ones(16, 8), create_graph=True)[0][:, :1], "`grad`"),
        (stack(nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout()).eval(), "Taylor mode"),
        (lambda p: stack(nn.Tanh())(2 * p if torch.is_tensor(p) else p), "Taylor mode"),
        (lambda p: torch.where(p[:, :1] < 0.5, p[:, :1] ** 2, p[:, 1:].sin()), "Taylor mode"),
    ],
)
def test_either_route_gives_the_values_of_autograd_and_says_which_it_is(net, reason):
    assert reason in explained(net)
    torch.testing.assert_close(HEAT.residual(net, POINTS), by_hand(net))


def test_layer_norm_has_the_same_third_derivative_on_either_route():
    pde, net = spn.compile("u_t = u_xxx"), stack(nn.LayerNorm(8), nn.Tanh())
    torch.testing.assert_close(pde.residual(untraceable(net), POINTS), pde.residual(net, POINTS), rtol=1e-3, atol=1e-3)


def test_hooks_run_and_what_they_keep_can_be_used():
    net, kept = stack(nn.Tanh()), []
    plain = HEAT.residual(net, POINTS)
    with net.register_forward_hook(lambda _, __, output: 3 * output):
        torch.testing.assert_close(HEAT.residual(net, POINTS), 3 * plain)
    with net[1].register_forward_hook(lambda _, __, output: kept.append(output)):
        HEAT.residual(net, POINTS)
    torch.testing.assert_close(kept[0].square().sum(), FIRST(POINTS).tanh().square().sum())
