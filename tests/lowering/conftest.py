import pytest
import torch
from torch import nn


@pytest.fixture
def mlp():
    """Makes a seeded float64 tanh network of the given widths."""

    def make(*widths, seed=0):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            pairs = zip(widths, widths[1:], strict=False)
            return nn.Sequential(*[each for pair in pairs for each in (nn.Linear(*pair), nn.Tanh())][:-1]).double()

    return make


@pytest.fixture
def uniform():
    """Makes seeded float64 numbers in (0, 1) of the given shape."""
    return lambda *shape: torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
