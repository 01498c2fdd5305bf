"""Large sources whose lobes cancel: a low degree sees nothing of them, and their size overstates the field's."""

from __future__ import annotations

import numpy as np
from numpy import exp, hypot, sin

from pitfalls.sketch import Sketch


def ripple(rng: np.random.Generator, axes: str) -> Sketch:
    """A packet of waves, in a rod over time or in a disk."""
    p = Sketch(rng, axes, (1, 3))
    k, centre = p.number(20, 80), p.number(0.35, 0.65)
    text = f"exp(-40*(X - {centre})^2)*sin({k}*X)"

    def packet(x: np.ndarray) -> np.ndarray:
        return exp(-40 * (x - centre) ** 2) * sin(k * x)

    if axes == "xt":
        lines = f"""G = X + T*{text}
            U_t - U_xx = {text} - length^2*diff(G, x, 2)
            U = X at T = 0
            U = G on boundary"""
        return p.solved(lines, lambda x, t: x + t * packet(x))
    p.domain = {"xy": f"(x, y) in disk(({p.at('x', 0.5)}, {p.at('y', 0.5)}), {p.length / 2!r})"}
    p.inside = lambda x, y: hypot(x - 0.5, y - 0.5) < 0.5
    lines = f"""G = Y + 2*Y*(1 - Y)*{text}
        U_xx + U_yy = length^2*laplace(G)
        U = G on boundary"""
    return p.solved(lines, lambda x, y: y + 2 * y * (1 - y) * packet(x))


def balanced_load(rng: np.random.Generator) -> Sketch:
    """A load with no net force or moment, which bends a beam only where it stands. A second field follows the first."""
    p = Sketch(rng, "xt", (1, 3), "uv")
    width = p.decades(0.02, 0.12)
    centre = p.spot("x", width, 0.3)
    lines = f"""G = exp(-((X - {centre})^2 + (T - 0.5)^2)/{width}^2)
        U_t + U_xxxx = -2*(T - 0.5)/{width}^2*G + length^4*diff(G, x, 4)
        V_t = V_xx + U - G
        U = G at T = 0
        U = G on boundary
        U_x = length*diff(G, x) on boundary
        V = sin(pi*X) at T = 0
        V = 0 on boundary"""
    return p.solved(
        lines,
        lambda x, t: [exp(-((x - centre) ** 2 + (t - 0.5) ** 2) / width**2), exp(-(np.pi**2) * t) * sin(np.pi * x)],
    )
