import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from symbolic_pinn.networks import propagation
from symbolic_pinn.networks.activations import MODULES
from symbolic_pinn.networks.channels import ChannelPlan, single
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import FieldNetwork, Normalization, perceptron

NAMES = ["x", "y", "z", "t", "s"]
derivatives = st.lists(st.integers(0, 2), min_size=1, max_size=4).map(lambda axes: tuple(sorted(axes)))
channels = st.dictionaries(derivatives, st.sampled_from([1.0, -2.0, 0.5]), min_size=1, max_size=3).map(
    lambda weights: tuple(sorted(weights.items()))
)


def points(count, axes, dtype=torch.float64):
    return torch.rand(count, axes, generator=torch.Generator().manual_seed(1), dtype=dtype)


def both_ways(net, at, wanted, fields=2):
    """The channels by propagation and by autograd, which a lambda forces."""
    plan = ChannelPlan(wanted)
    slots = [(field, plan.index[channel]) for channel in wanted for field in range(fields)]
    readers = [Derivatives(n, NAMES[: at.shape[1]], ["u", "v"][:fields]) for n in (net, lambda p: net(p))]
    assert [reader.layers is None for reader in readers] == [False, True]
    return [torch.stack(reader(at, plan, slots)) for reader in readers]


def assert_same_with_gradients(fast, slow, tensors, **tolerances):
    torch.testing.assert_close(fast, slow, **tolerances)
    gradients = [torch.autograd.grad(v.square().sum(), tensors, materialize_grads=True) for v in (fast, slow)]
    torch.testing.assert_close(*gradients, **tolerances)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(channels, min_size=1, max_size=3), st.sampled_from(list(MODULES)), st.integers(0, 3), st.integers(0, 99)
)
def test_values_and_gradients_equal_autograd(wanted, activation, depth, seed):
    net, at = perceptron([3, *[5] * depth, 2], activation, seed), points(7, 3).requires_grad_()
    assert_same_with_gradients(*both_ways(net, at, wanted), [at, *net.parameters()], rtol=1e-9, atol=1e-12)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(channels, min_size=1, max_size=2), st.sampled_from([(), (1,), (0, 2)]), st.booleans())
def test_scaled_periodic_and_additive_networks_equal_autograd(wanted, periodic, additive):
    frame = Normalization((0.5, 1.0, -2.0), (0.5, 3.0, 2.0), periodic, (300.0, 0.0), (20.0, 0.1))
    extra = points(3, 8).reshape(3, 4, 2) if additive else None
    net = FieldNetwork(perceptron([3 + len(periodic), 6, 6, 2], "tanh", 0), frame, [(), ()], additive=extra)
    assert_same_with_gradients(*both_ways(net, points(5, 3), wanted), [*net.parameters()], rtol=1e-8, atol=1e-9)


def test_a_laplacian_costs_one_channel_in_float32_and_in_chunks(monkeypatch):
    monkeypatch.setattr(propagation, "_CACHED", 20_000)
    laplacian = tuple(((axis, axis), 1.0) for axis in range(5))
    assert len(ChannelPlan([laplacian]).channels) == 1 + 5 + 1
    net = perceptron([5, 40, 40, 1], "tanh", 0).float()
    fast, slow = both_ways(net, points(300, 5, torch.float32), [laplacian, single(())], fields=1)
    assert_same_with_gradients(fast, slow, [*net.parameters()], rtol=1e-4, atol=1e-4)


def test_gradients_can_be_taken_twice_and_differentiated_again():
    shared = nn.Linear(4, 4, bias=False).double()
    net = nn.Sequential(perceptron([2, 4], "tanh", 0), nn.Tanh(), shared, nn.Tanh(), shared, nn.Linear(4, 1).double())
    weights, results = list(net.parameters()), []
    for value in both_ways(net, points(6, 2), [single((0, 0))], fields=1):
        loss = value.square().sum()
        once = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        twice = torch.autograd.grad(loss, weights, create_graph=True, materialize_grads=True)
        again = torch.autograd.grad(sum(g.square().sum() for g in twice), weights, materialize_grads=True)
        results.append((once, twice, again))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("activation", list(MODULES))
def test_saturated_units_stay_finite(activation):
    fast, slow = both_ways(perceptron([1, 4, 1], activation, 0), 1e4 * (points(9, 1) - 0.5), [single((0,) * 3)], 1)
    torch.testing.assert_close(fast, slow)
