"""Derivatives carried through random modules, against nested autograd."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from symbolic_pinn.networks.activations import MODULES
from symbolic_pinn.networks.automatic import Nested, combination
from symbolic_pinn.networks.channels import ChannelPlan, single
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import FieldNetwork, Normalization, perceptron

NAMES = ["x", "y", "z", "t", "s"]
derivatives = st.lists(st.integers(0, 2), min_size=1, max_size=4).map(lambda axes: tuple(sorted(axes)))
channels = st.dictionaries(derivatives, st.sampled_from([1.0, -2.0, 0.5]), min_size=1, max_size=2).map(
    lambda weights: tuple(sorted(weights.items()))
)


def assigned(a, b, w):
    out = torch.zeros_like(a)
    out[:, 0], out[:, 1:3] = b[:, 3], a[:, :2].sin()
    out += 1
    return F.silu(out.mul_(b), inplace=True)


def reference_layer_norm(a, b, w):
    centred = a - a.mean(1, keepdim=True)
    return centred / (centred.square().mean(1, keepdim=True) + 0.1).sqrt() * w[0] + w[1]


# Each takes two (N, 4) tensors and a (4, 4) weight to an (N, 4) tensor.
OPERATIONS = {
    **{f.__name__: lambda a, b, w, f=f: f(a) for f in (torch.tanh, torch.sigmoid, torch.sin, torch.cos, torch.atan)},
    **{f.__name__: lambda a, b, w, f=f: f(a) for f in (torch.erf, torch.erfc, torch.asinh, F.silu, F.gelu, F.mish)},
    **{f.__name__: lambda a, b, w, f=f: f(a) for f in (F.softplus, F.logsigmoid, F.tanhshrink, F.softsign, F.selu)},
    **{f.__name__: lambda a, b, w, f=f: f(a) for f in (F.relu, F.leaky_relu, F.elu, torch.abs, F.hardtanh, F.relu6)},
    **{f.__name__: lambda a, b, w, f=f: f(a.sin() / 2) for f in (torch.asin, torch.acos, torch.atanh, torch.tan)},
    **{f.__name__: lambda a, b, w, f=f: f(a.sin()) for f in (torch.sinh, torch.cosh, torch.exp, torch.expm1)},
    **{f.__name__: lambda a, b, w, f=f: f(2 + a * a) for f in (torch.log, torch.log1p, torch.sqrt, torch.rsqrt)},
    **{f.__name__: lambda a, b, w, f=f: f(2 + a * a) for f in (torch.acosh, torch.reciprocal, torch.log10)},
    "settings": lambda a, b, w: F.gelu(a, approximate="tanh") + F.softplus(b, beta=3) + F.celu(a, 0.5),
    "linear": lambda a, b, w: F.linear(a, w, w[0]),
    "adaptive": lambda a, b, w: torch.tanh(3 * w[0] * (a @ w + w[1])),
    "sums": lambda a, b, w: torch.add(a, b, alpha=2) - w[0] * (1 - a) / 3 + w[1, 1] * b - 1,
    "product": lambda a, b, w: a * b,
    "quotient": lambda a, b, w: a / (1 + b**2) + 2 / (2 + a.cos()),
    "gate": lambda a, b, w: (z := torch.sigmoid(a @ w)) * a + (1 - z) * b,
    "powers": lambda a, b, w: a.sin() ** torch.arange(4) + 2 ** b.cos() + (1 + a.square()) ** -1.5,
    "broadcast": lambda a, b, w: a[:, :1] * b + b[..., 2, None] * w[0],
    "slices": lambda a, b, w: torch.cat([a[:, [3, 0]], torch.ones(len(a), 1), b.split([1, 3], 1)[0]], dim=-1),
    "stack": lambda a, b, w: torch.stack([x * y for x, y in zip(a.unbind(1), b.T, strict=True)], axis=1),
    "reshape": lambda a, b, w: (a.view(-1, 2, 2).transpose(1, 2) @ b.reshape(len(b), 2, 2)).flatten(1),
    "moves": lambda a, b, w: a.flip(1) + b.roll(1, 1).cumsum(1) + a[:, :2].repeat(1, 2) + F.pad(b[:, 1:], (1, 0)),
    "transposed": lambda a, b, w: (w @ a.t()).T + torch.outer(b @ w[0], w[1]),
    "einsum": lambda a, b, w: torch.einsum("ni,ij,nj->nj", a, w, b) + torch.einsum("nij,ij->ni", a[:, None] * w, w),
    "basis": lambda a, b, w: (torch.exp(-((a[..., None] - w[0]) ** 2))[:, None] * w[:, :, None]).sum((-1, -2)),
    "distances": lambda a, b, w: torch.exp(-torch.linalg.norm(a[:, None] - w, dim=-1)) * b.prod(1, keepdim=True),
    "softmax": lambda a, b, w: a.softmax(-1) + F.log_softmax(b, dim=1) + torch.logsumexp(a, 1, keepdim=True),
    "statistics": lambda a, b, w: (a - a.mean(1, True)) / (1 + b.var(dim=1, keepdim=True)),
    "layer norm": lambda a, b, w: F.layer_norm(a, (4,), w[0], w[1], 0.1),
    "where": lambda a, b, w: torch.where((a > 0.1) & (b < 0.3), a * b, 0.5) + torch.maximum(a + 0.01, b),
    "steps": lambda a, b, w: (a >= w[0]).to(a.dtype) * b + b.floor() + a.clamp(min=w[1]),
    "angle": lambda a, b, w: torch.atan2(a + w[0], b + w[1]),
    "in place": assigned,
}
REFERENCES = OPERATIONS | {"layer norm": reference_layer_norm}  # autograd has the fused one's third derivative wrong


class Program(nn.Module):
    """Each step applies an operation to two earlier results. The first three depend on different coordinates."""

    def __init__(self, steps, seed):
        super().__init__()
        self.steps, generator = steps, torch.Generator().manual_seed(seed)
        self.weights = nn.Parameter(torch.randn(len(steps) + 2, 4, 4, generator=generator, dtype=torch.float64) / 2)

    def forward(self, p, operations=OPERATIONS):
        first, last, *weights = self.weights
        known = [p[:, :1] * first[0] + first[3], (p[:, 1:] @ first[:2]).sin(), p @ first[:3] + first[3]]
        for (name, a, b), w in zip(self.steps, weights, strict=True):
            known.append(operations[name](known[-1 - a % len(known)], known[-1 - b % len(known)], w))
        return (known[-1] + known[-2]) @ last[:, :2]


def points(count, axes, dtype=torch.float64):
    return torch.rand(count, axes, generator=torch.Generator().manual_seed(1), dtype=dtype)


def both_ways(net, at, wanted, fields=2, reference=None):
    plan = ChannelPlan(wanted)
    carried = Derivatives(net, NAMES[: at.shape[1]], ["u", "v"][:fields]).traced(at, plan)()
    at = at if at.requires_grad else at.clone().requires_grad_()
    nested = [Nested(column, [at]) for column in (reference or net)(at).unbind(1)]
    slow = torch.stack([torch.stack([combination(c, each.__getitem__) for each in nested], 1) for c in wanted])
    return carried[[plan.index[channel] for channel in wanted]], slow


def assert_same_with_gradients(fast, slow, tensors, tolerance=1e-9):
    gradients = [torch.autograd.grad(v.square().sum(), tensors, materialize_grads=True) for v in (fast, slow)]
    for ours, theirs in [(fast, slow), *zip(*gradients, strict=True)]:
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * (float(theirs.detach().abs().max()) + 1e-3))


def check(net, wanted):
    at = points(6, 3).requires_grad_()
    ways = both_ways(net, at, [single(()), *wanted], reference=lambda p: net(p, REFERENCES))
    assert_same_with_gradients(*ways, [at, net.weights])


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_equals_autograd_at_fourth_order(name):
    check(Program([(name, 0, 1)], 0), [single((0, 1, 1, 1))])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(list(OPERATIONS)), st.integers(0, 3), st.integers(0, 3)), max_size=4),
    st.lists(channels, min_size=1, max_size=2),
    st.integers(0, 99),
)
def test_random_modules_equal_autograd(steps, wanted, seed):
    check(Program(steps, seed), wanted)


@pytest.mark.parametrize("name", ["adaptive", "einsum", "basis", "gate", "layer norm", "broadcast", "transposed"])
def test_each_point_has_its_own_gradient(name):
    net, at, plan = Program([(name, 0, 1)], 0), points(3, 3), ChannelPlan([single((0, 1))])
    propagation = Derivatives(net, NAMES[:3], "uv").traced(at, plan)
    steps = propagation.steps(propagation.leaves, [leaf.requires_grad for leaf in propagation.leaves])
    with torch.no_grad():
        stack, tape = propagation.forward(steps)
        (rows,) = propagation.point_gradients(steps, tape, torch.ones_like(stack), [net.weights])
    each = [torch.autograd.grad(total, net.weights, retain_graph=True)[0] for total in propagation().sum((0, 2))]
    torch.testing.assert_close(rows, torch.stack(each).flatten(1))


@pytest.mark.parametrize("periodic", [(), (1,), (0, 1, 2)])
def test_scaled_periodic_and_additive_networks_equal_autograd(periodic):
    frame = Normalization((0.5, 1.0, -2.0), (0.5, 3.0, 2.0), periodic, (300.0, 0.0), (20.0, 0.1))
    body, pins = perceptron([3 + len(periodic), 6, 6, 2], "tanh", 0), [(), ((2, 0.5),)]
    net = FieldNetwork(body, frame, pins, additive=points(3, 8).reshape(3, 4, 2))
    assert_same_with_gradients(*both_ways(net, points(5, 3), [single((0, 1, 1)), single((2,))]), [*net.parameters()])


def test_a_laplacian_costs_one_channel_in_a_large_float32_batch():
    laplacian = tuple(((axis, axis), 1.0) for axis in range(5))
    assert len(ChannelPlan([laplacian]).channels) == 1 + 5 + 1
    net = perceptron([5, 40, 48, 1], "tanh", 0).float()
    ways = [both_ways(net, points(500, 5, torch.float32) + shift, [laplacian], fields=1) for shift in (0, 1)]
    for fast, slow in ways:  # the second pass must not have taken the first one's memory
        assert_same_with_gradients(fast, slow, [*net.parameters()], 1e-4)


def test_tanh_keeps_its_digits_near_zero_in_float32():
    at, weights = torch.logspace(-7, 0, 600)[:, None], 1 + points(1, 64, torch.float32)
    fast, slow = both_ways(lambda p: torch.tanh(p @ weights) @ weights.T, at, [single((0, 0))], fields=1)
    torch.testing.assert_close(fast, slow, rtol=1e-5, atol=0)


def test_gradients_can_be_taken_twice_in_batches_and_differentiated_again():
    shared = nn.Linear(4, 4, bias=False).double()
    net = nn.Sequential(perceptron([2, 4], "tanh", 0), nn.Tanh(), shared, nn.Tanh(), shared, nn.Linear(4, 1).double())
    weights, results = list(net.parameters()), []
    for value in both_ways(net, points(6, 2), [single((0, 0))], fields=1):
        loss = value.square().sum()
        once = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        rows = torch.autograd.grad(value.flatten(), weights[0], torch.eye(6).double(), True, is_grads_batched=True)
        twice = torch.autograd.grad(loss, weights, create_graph=True, materialize_grads=True)
        again = torch.autograd.grad(sum(g.square().sum() for g in twice), weights, materialize_grads=True)
        results.append((once, rows, twice, again))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("activation", list(MODULES))
def test_saturated_units_stay_finite(activation):
    fast, slow = both_ways(perceptron([1, 4, 1], activation, 0), 1e4 * (points(9, 1) - 0.5), [single((0,) * 3)], 1)
    torch.testing.assert_close(fast, slow.nan_to_num())
