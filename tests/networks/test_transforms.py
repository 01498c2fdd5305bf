"""The derivatives under torch's transforms and wrappers, and for batches of solutions."""

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from symbolic_pinn.errors import UsageError
from symbolic_pinn.networks.channels import ChannelPlan, single
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import perceptron

POINTS = torch.rand(9, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
PLAN = ChannelPlan([single((0, 0))])


def u_xx(net, points=POINTS):
    return Derivatives(net, "xt", "u")(points, PLAN, [(0, 2)])[0]


def network(seed=0):
    return perceptron([2, 6, 6, 1], "tanh", seed)


def gradient(net, value):
    return torch.autograd.grad(value.square().sum(), list(net.parameters()), materialize_grads=True)


ROUTES = pytest.mark.parametrize("route", [lambda p: p, lambda p: p + 0 * torch.lgamma(p + 1)], ids=["traced", "not"])


@ROUTES
def test_an_ensemble_has_each_member_s_values_and_gradients(route):
    nets = [network(seed) for seed in range(3)]
    weights, _ = torch.func.stack_module_state(nets)

    def loss(w):
        return u_xx(lambda p: torch.func.functional_call(nets[0], w, route(p))).square().sum()

    found, values = torch.vmap(torch.func.grad_and_value(loss))(weights)
    torch.testing.assert_close(values, torch.stack([u_xx(net).square().sum() for net in nets]))
    torch.testing.assert_close([g[1] for g in found.values()], list(gradient(nets[1], u_xx(nets[1]))))


@ROUTES
@torch.no_grad()
def test_forward_mode_gives_the_next_derivative(route):
    net, along = network(), torch.tensor([1.0, 0.0]).double().repeat(9, 1)
    third = Derivatives(net, "xt", "u")(POINTS, ChannelPlan([single((0, 0, 0))]), [(0, 3)])[0]
    torch.testing.assert_close(
        torch.func.jvp(lambda p: u_xx(lambda q: net(route(q)), p), (POINTS,), (along,))[1], third
    )
    with forward_ad.dual_level():
        torch.testing.assert_close(
            forward_ad.unpack_dual(u_xx(net, forward_ad.make_dual(POINTS, along))).tangent, third
        )


def test_wrong_networks_are_refused_under_a_transform_too():
    kinked = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 1)).double()
    smooth = network()
    for net, message in ((kinked, "ReLU"), (lambda p: smooth(p - p.mean(0)), "mixes its points")):
        with pytest.raises(UsageError, match=message):
            torch.vmap(lambda p, net=net: u_xx(net, p))(POINTS[None])


def test_checkpointing_inside_and_around_the_network():
    net = network()
    expected = gradient(net, u_xx(net))
    torch.testing.assert_close(gradient(net, checkpoint(u_xx, net, use_reentrant=False)), expected)
    torch.testing.assert_close(gradient(net, u_xx(lambda p: checkpoint(net, p, use_reentrant=False))), expected)


def test_a_compiled_network_and_a_compiled_step():
    net = network()
    expected = gradient(net, u_xx(net))
    torch.testing.assert_close(gradient(net, u_xx(torch.compile(net, backend="aot_eager"))), expected)
    step = torch.compile(lambda p: u_xx(net, p), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(gradient(net, step(POINTS)), expected)
    kinked = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1)).double()
    with pytest.raises(Exception, match="ReLU"):
        torch.compile(lambda p: u_xx(kinked, p), backend="aot_eager", fullgraph=True)(POINTS)


@pytest.mark.parametrize("unused", [False, True])
def test_the_wrapper_for_data_parallelism(tmp_path, unused):
    net = network()
    expected = gradient(net, u_xx(net))
    torch.distributed.init_process_group("gloo", init_method=(tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        wrapped = nn.parallel.DistributedDataParallel(net, find_unused_parameters=unused)
        for _ in range(2):
            net.zero_grad()
            (u_xx(wrapped).square().sum() + 0 * wrapped(POINTS).sum()).backward()
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close(tuple(weight.grad for weight in net.parameters()), expected)


@ROUTES
@pytest.mark.parametrize(
    "merge",
    [
        lambda codes, trunk: (codes @ trunk.T)[..., None],
        lambda codes, trunk: torch.einsum("bp,np->bn", codes, trunk).unsqueeze(-1),
        lambda codes, trunk: torch.sum(codes[:, None] * trunk[None], dim=-1, keepdim=True),
    ],
)
def test_a_batch_of_solutions_equals_each_alone(route, merge):
    trunk, codes = perceptron([2, 6, 4], "tanh", 0), POINTS[:6].reshape(3, 4).clone().requires_grad_()
    together = u_xx(lambda p: merge(codes, trunk(route(p))).sin())
    alone = torch.stack([u_xx(lambda p, code=code: (trunk(p) @ code).sin()) for code in codes])
    torch.testing.assert_close(together, alone)
    torch.testing.assert_close(
        *(torch.autograd.grad(v.square().sum(), [codes, trunk[0].weight]) for v in (together, alone))
    )
