import pytest
import torch
from torch import nn

import symbolic_pinn as spn
from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.inspection import plain_layers

POINTS = torch.rand(16, 2, generator=torch.Generator().manual_seed(0))
HEAT = "u_t = u_xx"


def stack(*middle):
    return nn.Sequential(nn.Linear(2, 8), *middle, nn.Linear(8, 1))


class Doubled(nn.Sequential):
    def forward(self, points):
        return 2 * super().forward(points)


def test_hooks_and_overrides_are_not_bypassed():
    pde, net = spn.compile(HEAT), stack(nn.Tanh())
    plain = pde.residual(net, POINTS)
    assert plain_layers(net)
    torch.testing.assert_close(pde.residual(Doubled(*net), POINTS), 2 * plain)
    for module in (net, net[2]):
        with module.register_forward_hook(lambda _, __, output: 3 * output):
            torch.testing.assert_close(pde.residual(net, POINTS), 3 * plain)
    with nn.modules.module.register_module_forward_hook(lambda m, _, output: 4 * output if m is net else None):
        torch.testing.assert_close(pde.residual(net, POINTS), 4 * plain)
    net[1].forward = torch.sin
    torch.testing.assert_close(pde.residual(net, POINTS), pde.residual(lambda p: net[2](net[0](p).sin()), POINTS))


@pytest.mark.parametrize("activation", [nn.GELU("tanh"), nn.Softplus(beta=3), nn.Mish()])
def test_other_activations_go_through_autograd(activation):
    assert plain_layers(stack(activation)) is None


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (stack(nn.BatchNorm1d(8), nn.Tanh()), "normalises over the batch"),
        (stack(nn.BatchNorm1d(8, track_running_stats=False), nn.Tanh()).eval(), "normalises over the batch"),
        (lambda p: stack(nn.BatchNorm1d(8), nn.Tanh())(p), "normalises over the batch"),
        (stack(nn.Tanh(), nn.Dropout(0.1)), "dropout"),
        (stack(nn.ReLU()), "ReLU"),
        (stack(nn.LeakyReLU()), "ReLU"),
        (lambda p: torch.relu(p - 0.5).sum(1), "ReLU"),
        (lambda p: p.detach()[:, 0] ** 2, "cut off"),
        (lambda p: p, r"shape \(16, 2\)"),
        (lambda a, b, c: a, r"takes \(a, b, c\)"),
        (nn.Linear(3, 1), "3 inputs"),
        (nn.Linear, "torch module or a function"),
    ],
)
def test_networks_that_would_be_silently_wrong_are_refused(net, message):
    with pytest.raises(UsageError, match=message):
        spn.compile(HEAT).residual(net, POINTS)


def test_the_same_layers_are_accepted_where_they_are_right():
    x = POINTS[:, 0]
    assert spn.compile("u_t + u_x = 0").residual(stack(nn.ReLU()), POINTS).shape == (16, 1)
    assert spn.compile(HEAT).residual(stack(nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout()).eval(), POINTS).shape == (16, 1)
    cubic = spn.compile(HEAT).residual(lambda p: torch.relu(p[:, 0] - 0.5) ** 3, POINTS)
    torch.testing.assert_close(cubic[:, 0], -6 * torch.relu(x - 0.5))
