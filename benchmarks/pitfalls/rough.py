"""Solutions that are not smooth: corners, starts that clash with the boundary, layers, fronts and shocks."""

from __future__ import annotations

import numpy as np
from numpy import arctan2, cos, exp, hypot, pi, sin, sqrt, tanh
from scipy.special import erfc, erfcx

from pitfalls.sketch import Sketch

_IMAGES = np.arange(6)[:, None]  # enough for a diffusion length of 1


def corner(rng: np.random.Generator) -> Sketch:
    """A square with a notch, whose sides are both held, both insulated, or one of each. Exponents reach 1/4."""
    p = Sketch(rng, "xy", (1, 5))
    gap, sides = p.decades(0.01, 0.45), p.variant("held", "insulated", "mixed")
    corners = [(0, 0), (1, 0), (1, 0.5 - gap), (0.5, 0.5), (1, 0.5 + gap), (1, 1), (0, 1)]
    p.domain = {"xy": f"(x, y) in polygon({', '.join('({}, {})'.format(*map(p.at, 'xy', c)) for c in corners)})"}
    p.inside = lambda x, y: abs(y - 0.5) > 2 * gap * (x - 0.5)
    p.mark("x", 0.5, 1e-4)
    p.mark("y", 0.5, 1e-4)
    half = float(pi - np.arctan(2 * gap))
    power, wave = pi / half / (4 if sides == "mixed" else 2), cos if sides == "insulated" else sin
    lines = f"""
        g = ((X - 0.5)^2 + (Y - 0.5)^2)^({power!r}/2)*{wave.__name__}({power!r}*(atan2(0.5 - Y, 0.5 - X) + {half!r}))
        U_xx + U_yy = 0
        {"U = 0" if sides == "held" else "dn(U) = 0"} elsewhere"""
    lines += "".join(f"\nU = g at {axis} = {side}" for axis in "XY" for side in (0, 1))
    if sides == "mixed":
        lines += f"\nU = 0 on boundary where X > 0.5 and Y > 0.5 and abs(Y - 0.5 - {2 * gap}*(X - 0.5)) < 1e-9"

    def exact(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return hypot(x - 0.5, y - 0.5) ** power * wave(power * (arctan2(0.5 - y, 0.5 - x) + half))

    return p.solved(lines, exact)


def changing_condition(rng: np.random.Generator) -> Sketch:
    """A straight edge that is held up to a point and insulated beyond it."""
    p = Sketch(rng, "xy", (1, 5))
    tip = p.spot("x", 1e-4)
    p.mark("y", 0, 1e-4)
    lines = f"""
        U_xx + U_yy = 0
        U = 0 on boundary where Y < 1e-9 and X < {tip}
        U_y = 0 elsewhere"""
    for face in ("X = 0", "X = 1", "Y = 1"):
        lines += f"\nU = ((X - {tip})^2 + Y^2)^0.25*cos(atan2(Y, X - {tip})/2) at {face}"
    return p.solved(lines, lambda x, y: sqrt(x - tip + 1j * y).real)


def quench(rng: np.random.Generator, axes: str) -> Sketch:
    """A hot body between cold walls, or a deep one that is cooled through a film."""
    p = Sketch(rng, axes + "t", (1, 6) if axes == "x" else (1, 3))
    film = axes == "x" and p.variant("held", "film") == "film"
    D = p.decades(1e-6 if axes == "x" else 1e-3, 0.005 if film else 0.2)
    for axis, end in [(axis, end) for axis in axes for end in (0, 1)]:
        p.mark(axis, end, sqrt(D) / 300)
    p.mark("t", 0, 1e-6)
    lines = f"U_t = {D}*length^2*laplace(U)\nU = 1 at T = 0\n"
    if film:
        h = float(f"{p.decades(0.3, 300) / sqrt(D):.3g}")

        def cooled(x: np.ndarray, t: np.ndarray) -> np.ndarray:
            s = x / sqrt(4 * D * t)
            return 1 - erfc(s) + exp(-s * s) * erfcx(s + h * sqrt(D * t))

        return p.solved(f"{lines}U_x = {h}*U at X = 0\nU_x = 0 at X = 1", cooled)

    def slab(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        reach = sqrt(4 * D * t)
        return 1 - ((-1) ** _IMAGES * (erfc((_IMAGES + x) / reach) + erfc((_IMAGES + 1 - x) / reach))).sum(axis=0)

    return p.solved(f"{lines}U = 0 on boundary", lambda *q: np.prod([slab(x, q[-1]) for x in q[:-1]], axis=0))


def travelling_kink(rng: np.random.Generator) -> Sketch:
    """A plucked string, or an inflow that differs from what the pipe holds."""
    if rng.random() < 0.5:
        p = Sketch(rng, "xt", (1, 2))
        p.feature, speed = "inflow", p.number(0.4, 1.5)
        lines = f"U_t + {speed}*U_x = -U\nU = 0 at T = 0\nU = 1 at X = 0"
        return p.solved(lines, lambda x, t: exp(-x / speed) * (x < speed * t))
    p = Sketch(rng, "xt", (1, 3))
    p.feature, speed, top = "plucked", p.number(0.4, 2), p.number(0.2, 0.8)

    def odd(s: np.ndarray) -> np.ndarray:
        return np.interp(s % 2, [0, top, 2 - top, 2], [0, 1, -1, 0])

    lines = f"""
        U_tt = {speed}^2*U_xx
        U = min(X/{top}, (1 - X)/(1 - {top})) at T = 0
        U_t = 0 at T = 0
        U = 0 on boundary"""
    return p.solved(lines, lambda x, t: (odd(x - speed * t) + odd(x + speed * t)) / 2)


def layer(rng: np.random.Generator) -> Sketch:
    """A boundary layer that only the solution shows."""
    p = Sketch(rng, "x", (1, 8))
    width = p.decades(1e-4, 0.02)
    p.mark("x", 1, width / 3)
    equation = {"drift": f"U_x - {width}*U_xx = 1", "reaction": f"U - {width}^2*U_xx = X"}
    lines = f"{equation[p.variant(*equation)]}\nU = 0 on boundary"
    return p.solved(lines, lambda x: x - exp((x - 1) / width))


def front(rng: np.random.Generator) -> Sketch:
    """Travelling waves of Burgers' and of Nagumo's equation."""
    p = Sketch(rng, "xt", (1, 6))
    width, start, speed = p.decades(2e-3, 0.05), p.number(0.15, 0.3), p.number(0.1, 0.5)
    equation = {
        "Burgers": f"U_t + 2*{speed}*U*U_x = {speed}*{width}/2*U_xx",
        "Nagumo": f"U_t = {speed}*{width}*U_xx + 8*{speed}/{width}*U*(1 - U)*(U - 0.25)",
    }[p.variant("Burgers", "Nagumo")]
    lines = f"""
        wave = (1 - tanh((X - {start} - {speed}*T)/{width}))/2
        {equation}
        U = wave at T = 0
        U = wave on boundary"""
    return p.solved(lines, lambda x, t: (1 - tanh((x - start - speed * t) / width)) / 2)


def riemann(rng: np.random.Generator) -> Sketch:
    """The entropy solution of the inviscid Burgers equation from a jump."""
    p = Sketch(rng, "xt", (1, 2))
    start, slow, fast = p.number(0.15, 0.35), p.number(0.02, 0.2), p.number(0.4, 0.6)
    left, right = (fast, slow) if p.variant("shock", "fan") == "shock" else (slow, fast)
    lines = f"U_t + U*U_x = 0\nU = ({left} if X < {start} else {right}) at T = 0\nU = {left} at X = 0"
    if left > right:
        return p.solved(lines, lambda x, t: np.where(x - start < (left + right) / 2 * t, left, right))
    return p.solved(lines, lambda x, t: np.clip((x - start) / t, left, right))


def porous_medium(rng: np.random.Generator) -> Sketch:
    """Barenblatt's solution, whose edge moves at a finite speed."""
    p = Sketch(rng, "xt", (1, 3), absolute="u")
    centre, radius, spread = p.number(0.45, 0.55), p.number(0.08, 0.15), p.number(2, 15)
    lines = f"""
        U_t = {spread}*{radius}^2/6*length*diff(U*U_x, x)
        U = max(0, 1 - ((X - {centre})/{radius})^2) at T = 0
        U_x = 0 on boundary"""

    def exact(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        wider = (1 + spread * t) ** (1 / 3)
        return np.maximum(0, 1 - ((x - centre) / radius / wider) ** 2) / wider

    return p.solved(lines, exact)
