"""Networks for PINNs, each written the way that its paper's code writes it. Every one takes (inputs, outputs)."""

import math

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, DEPTH = 64, 4


def hidden(inputs, count=DEPTH):
    return nn.ModuleList(nn.Linear(WIDTH if i else inputs, WIDTH) for i in range(count))


def plain(inputs, outputs):
    return nn.Sequential(*(m for layer in hidden(inputs) for m in (layer, nn.Tanh())), nn.Linear(WIDTH, outputs))


class FourierFeatures(nn.Module):
    """Tancik et al., 2020."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("B", torch.randn(inputs, WIDTH // 2) / math.sqrt(inputs))
        self.mlp = plain(WIDTH, outputs)

    def forward(self, x):
        projected = 2 * math.pi * x @ self.B
        return self.mlp(torch.cat([torch.sin(projected), torch.cos(projected)], dim=-1))


class Siren(nn.Module):
    """Sitzmann et al., 2020."""

    def __init__(self, inputs, outputs, omega=30.0):
        super().__init__()
        self.layers, self.last, self.omega = hidden(inputs), nn.Linear(WIDTH, outputs), omega
        for layer in self.layers:
            bound = math.sqrt(6 / layer.in_features) / omega
            nn.init.uniform_(layer.weight, -bound, bound)

    def forward(self, x):
        for layer in self.layers:
            x = torch.sin(self.omega * layer(x))
        return self.last(x)


class ModifiedMLP(nn.Module):
    """Wang, Teng and Perdikaris, 2021."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.u, self.v = nn.Linear(inputs, WIDTH), nn.Linear(inputs, WIDTH)
        self.layers, self.last = hidden(inputs), nn.Linear(WIDTH, outputs)

    def forward(self, x):
        u, v = torch.tanh(self.u(x)), torch.tanh(self.v(x))
        for layer in self.layers:
            x = torch.tanh(layer(x))
            x = x * u + (1 - x) * v
        return self.last(x)


class PirateNet(nn.Module):
    """Wang, Li, Chen and Perdikaris, 2024."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.B = nn.Parameter(torch.randn(inputs, WIDTH // 2) / math.sqrt(inputs))
        self.u, self.v, self.last = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, outputs)
        self.blocks = nn.ModuleList(hidden(WIDTH, 3) for _ in range(2))
        self.alphas = nn.Parameter(torch.full((2,), 0.3))

    def forward(self, x):
        x = torch.cat([torch.cos(x @ self.B), torch.sin(x @ self.B)], dim=-1)
        u, v = torch.tanh(self.u(x)), torch.tanh(self.v(x))
        for (first, second, third), alpha in zip(self.blocks, self.alphas, strict=True):
            f = torch.tanh(first(x))
            g = torch.tanh(second(f * u + (1 - f) * v))
            h = torch.tanh(third(g * u + (1 - g) * v))
            x = alpha * h + (1 - alpha) * x
        return self.last(x)


class DeepGalerkin(nn.Module):
    """Sirignano and Spiliopoulos, 2018."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, outputs)
        self.U = nn.ModuleList(nn.Linear(inputs, WIDTH, bias=False) for _ in range(8))
        self.W = hidden(WIDTH, 8)

    def forward(self, x):
        s = torch.tanh(self.first(x))
        for i in (0, 4):
            z, g, r = (torch.tanh(self.U[i + j](x) + self.W[i + j](s)) for j in range(3))
            h = torch.tanh(self.U[i + 3](x) + self.W[i + 3](s * r))
            s = (1 - g) * h + z * s
        return self.last(s)


class AdaptiveSlopes(nn.Module):
    """Jagtap, Kawaguchi and Karniadakis, 2020, with weight normalisation and conditions built into the output."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.layers = nn.ModuleList(nn.utils.parametrizations.weight_norm(layer) for layer in hidden(inputs))
        self.a, self.last = nn.Parameter(torch.full((DEPTH, WIDTH), 0.1)), nn.Linear(WIDTH, outputs)

    def forward(self, points):
        h = 2.0 * points - 1.0
        for layer, a in zip(self.layers, self.a, strict=True):
            h = torch.tanh(10 * a * layer(h))
        x, y = points[:, 0:1], points[:, 1:2]
        return torch.sin(math.pi * x) + x * (1 - x) * y * self.last(h)


class ResidualLayerNorm(nn.Module):
    """Pre-normalised residual blocks (Xiong et al., 2020)."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.layers, self.last = nn.Linear(inputs, WIDTH), hidden(WIDTH, 3), nn.Linear(WIDTH, outputs)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in self.layers)

    def forward(self, x):
        x = self.first(x)
        for norm, layer in zip(self.norms, self.layers, strict=True):
            x = x + F.silu(layer(norm(x)))
        return self.last(x)


class Separable(nn.Module):
    """Cho et al., 2023, at scattered points."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.bodies = nn.ModuleList(
            nn.Sequential(nn.Linear(1, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH))
            for _ in range(inputs)
        )
        self.last = nn.Linear(WIDTH, outputs)

    def forward(self, x):
        product = 1.0
        for i, body in enumerate(self.bodies):
            product = product * (1 + body(x[:, i : i + 1]))
        return self.last(product)


class ChebyshevKAN(nn.Module):
    """Sidharth et al., 2024: a Kolmogorov-Arnold network with Chebyshev polynomials."""

    def __init__(self, inputs, outputs, degree=3):
        super().__init__()
        sizes = [(inputs, WIDTH // 4), (WIDTH // 4, WIDTH // 4), (WIDTH // 4, outputs)]
        self.coefficients = nn.ParameterList(torch.randn(i, o, degree + 1) / (i * (degree + 1)) for i, o in sizes)
        self.register_buffer("arange", torch.arange(degree + 1))

    def forward(self, x):
        for coefficients in self.coefficients:
            x = torch.tanh(x).view(-1, len(coefficients), 1).expand(-1, -1, len(self.arange)).acos()
            x *= self.arange
            x = torch.einsum("bid,iod->bo", x.cos(), coefficients)
        return x


ARCHITECTURES = {
    "plain": plain,
    "Fourier features": FourierFeatures,
    "SIREN": Siren,
    "modified MLP": ModifiedMLP,
    "PirateNet": PirateNet,
    "DGM": DeepGalerkin,
    "adaptive slopes": AdaptiveSlopes,
    "residual, layer norm": ResidualLayerNorm,
    "separable": Separable,
    "Chebyshev KAN": ChebyshevKAN,
}
