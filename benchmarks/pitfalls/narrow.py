"""Features down to 1e-4 of the domain, at random places, each of which changes the answer by about its own size."""

from __future__ import annotations

import numpy as np
from numpy import arctan2, cos, exp, hypot, log, pi, sqrt, tanh
from scipy.special import erf, exp1

from pitfalls.sketch import Function, Sketch, path

SHAPES: dict[str, tuple[str, Function]] = {
    "box": ("(0.5 if abs({s}) < 1 else 0)", lambda s: 0.5 * (abs(s) < 1)),
    "Gaussian": ("exp(-{s}^2)", lambda s: exp(-(s**2))),
    "tanh": ("(tanh({s} + 2) - tanh({s} - 2))/8", lambda s: (tanh(s + 2) - tanh(s - 2)) / 8),
    "tent": ("max(0, 1 - abs({s}))", lambda s: np.maximum(0, 1 - abs(s))),
    "Lorentzian": ("1/(1 + {s}^2)/3", lambda s: 1 / (1 + s**2) / 3),
    "wavelet": ("(1 + 3*{s})*exp(-{s}^4)", lambda s: (1 + 3 * s) * exp(-(s**4))),
}


def bump(p: Sketch, axis: str) -> tuple[str, Function, np.ndarray]:
    """A narrow bump with an area of about one: its text, its function, and where to restart an integrator."""
    text, shape = SHAPES[p.variant(*SHAPES)]
    width = p.decades(1e-4, 3e-2)
    centre = p.spot(axis, width)
    written = text.format(s=f"(({axis.upper()} - {centre})/{width})")
    breaks = centre + width * np.array([-20, -5, -1, 0, 1, 5, 20])
    return f"{written}/{width}", lambda s: shape((s - centre) / width) / width, breaks


def pulse(rng: np.random.Generator) -> Sketch:
    p = Sketch(rng, "t", (1, 8))
    (text, force, breaks), k = bump(p, "t"), p.number(0.5, 8)
    if p.variant("decay", "spring") == "decay":
        exact = path(lambda t, y: force(t) - k * y**3, [1], breaks)
        return p.solved(f"U_t = {text} - {k}*U^3\nU = 1 at T = 0", exact)
    exact = path(lambda t, y: (y[1], 10 * force(t) - y[1] - 30 * k * y[0]), [0, 0], breaks)
    return p.solved(f"U_tt + U_t + 30*{k}*U = 10*{text}\nU = 0 at T = 0\nU_t = 0 at T = 0", exact)


def heat_pulse(rng: np.random.Generator) -> Sketch:
    p = Sketch(rng, "xt", (1, 7))
    (text, force, breaks), D = bump(p, "t"), p.decades(0.02, 1)
    size = path(lambda t, y: force(t) - D * 4 * pi**2 * y, [0], breaks)
    lines = f"U_t = {D}*U_xx + {text}*cos(2*pi*X)\nU = cos(pi*X) at T = 0\nU_x = 0 on boundary"
    return p.solved(lines, lambda x, t: exp(-D * pi**2 * t) * cos(pi * x) + size(t) * cos(2 * pi * x))


def peak(rng: np.random.Generator) -> Sketch:
    p = Sketch(rng, "x", (1, 8))
    (text, source, breaks), k = bump(p, "x"), p.number(0.5, 4)
    shot = path(lambda x, y: (y[1], k * k * y[0] - source(x)), [0, 0], breaks)

    def exact(x: np.ndarray) -> np.ndarray:
        u = shot(np.append(x, 1))[0]
        return u[:-1] + (0.2 - u[-1]) * np.sinh(k * x) / np.sinh(k)

    return p.solved(f"-U_xx + {k}^2*U = {text}\nU = 0 at X = 0\nU = 0.2 at X = 1", exact)


def hot_spot(rng: np.random.Generator, axes: str) -> Sketch:
    """Heat between insulated walls, by the method of images."""
    p = Sketch(rng, axes + "t", (1, 6) if axes == "x" else (1, 3))
    width, D = p.decades(1e-4 if axes == "x" else 3e-3, 0.05), p.decades(0.003, 0.05)
    centres, box = [p.spot(axis, width) for axis in axes], p.variant("box", "Gaussian") == "box"
    p.mark("t", 0, width**2 / D / 100)
    offsets = [f"({axis.upper()} - {centre})/{width}" for axis, centre in zip(axes, centres, strict=True)]
    inside = " and ".join(f"abs({s}) < 1" for s in offsets)
    start = f"(1 if {inside} else 0)" if box else f"exp(-{' - '.join(f'({s})^2' for s in offsets)})"

    def along(x: np.ndarray, centre: float, t: np.ndarray) -> np.ndarray:
        s = x - np.array([[sign * centre + shift] for sign in (1, -1) for shift in (-2, 0, 2)])
        if box:
            return (erf((s + width) / sqrt(4 * D * t)) - erf((s - width) / sqrt(4 * D * t))).sum(0) / 2
        return exp(-(s**2) / (width**2 + 4 * D * t)).sum(0) * width / sqrt(width**2 + 4 * D * t)

    def exact(*points: np.ndarray) -> np.ndarray:
        spot = np.prod([along(x, c, points[-1]) / width / 10 for x, c in zip(points, centres, strict=False)], axis=0)
        return spot + cos(pi * points[0]) * exp(-D * pi**2 * points[-1])

    lines = f"""
        U_t = {D}*length^2*laplace(U)
        U = cos(pi*X) + {start}/(10*{width})^{len(axes)} at T = 0
        dn(U) = 0 on boundary"""
    return p.solved(lines, exact)


def disc(rng: np.random.Generator) -> Sketch:
    """The logarithmic potential of a small source."""
    p = Sketch(rng, "xy", (1, 5))
    radius = p.decades(1e-4, 0.025)
    a, b = p.spot("x", radius), p.spot("y", radius)
    sharp = p.variant("disc", "Gaussian") == "disc"

    def exact(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        s = (hypot(x - a, y - b) / radius) ** 2
        return x * y - (np.where(sharp, np.where(s < 1, s - 1, log(s)), log(s) + exp1(s)) + log(radius**2)) / 4

    source = f"(1 if square < {radius}^2 else 0)" if sharp else f"exp(-square/{radius}^2)"
    lines = f"""
        square = (X - {a})^2 + (Y - {b})^2
        -(U_xx + U_yy) = {source}/{radius}^2
        U = X*Y - log(square)/4 on boundary"""
    return p.solved(lines, exact)


def patch(rng: np.random.Generator) -> Sketch:
    """A half-plane's solution for a flux or a value on a piece of its edge."""
    p = Sketch(rng, "xy", (1, 4))
    width = p.decades(1e-4, 0.05)
    centre, flux = p.spot("x", width), p.variant("flux", "value") == "flux"
    p.mark("y", 0, width / 10)

    def primitive(s: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -(s * log(s * s + y * y) / 2 - s + y * arctan2(s, y)) / (2 * pi) if flux else arctan2(s, y) / pi

    written = "-(s*log(s^2 + Y^2)/2 - s + Y*atan2(s, Y))/(2*pi)" if flux else "atan2(s, Y)/pi"
    left, share = ("-U_y", 0.5) if flux else ("U", 1)
    lines = f"""
        F(s) = {written}
        U_xx + U_yy = 0
        {left} = {share / width!r} on boundary where Y < 0.5 and abs(X - {centre}) < {width}
        {left} = 0 elsewhere"""
    for face in ("X = 0", "X = 1", "Y = 1"):
        lines += f"\nU = (F(X - {centre} + {width}) - F(X - {centre} - {width}))/{width} at {face}"
    return p.solved(lines, lambda x, y: (primitive(x - centre + width, y) - primitive(x - centre - width, y)) / width)


def table_rows(rng: np.random.Generator) -> Sketch:
    """A logged input with one spike, in an ODE or on the whole of a rod."""
    p = Sketch(rng, "xt" if rng.random() < 0.3 else "t", (1, 8))
    width, k, held = p.decades(1e-4, 1e-2), p.number(0.5, 5), p.variant("step", "linear") == "step"
    centre = p.spot("t", width)
    even = np.linspace(0, 1, p.pick([11, 41, 101]))
    times = np.sort([*even[abs(even - centre) > 2 * width], centre - width, centre, centre + width])
    values = np.where(times == centre, 1 / width, np.sin(5 * times))
    rows = "".join(f"{p.at('t', t)},{float(value)!r}\n" for t, value in zip(times, values, strict=True))
    p.files["log.csv"] = f"time,input\n{rows}"

    def given(t: float) -> float:
        return values[times.searchsorted(t, "right") - 1] if held else np.interp(t, times, values)

    size = path(lambda t, y: given(t) - k * y, [1], times)
    p.lines.append(f'f(t) = table("log.csv", "time", "input", {p.feature})')
    if p.axes == "t":
        return p.solved(f"U_t = f(t) - {k}*U\nU = 1 at T = 0", size)
    lines = f"U_t = {k}/pi^2*U_xx + f(t)*sin(pi*X)\nU = sin(pi*X) at T = 0\nU = 0 on boundary"
    return p.solved(lines, lambda x, t: size(t) * np.sin(pi * x))


def latent_heat(rng: np.random.Generator, axes: str) -> Sketch:
    """A property with a narrow peak at one temperature. Its integral, the enthalpy or the flux potential, is linear."""
    p = Sketch(rng, axes, (1, 8) if len(axes) == 1 else (1, 5))
    width, melts, heat = p.decades(1e-4, 0.05), p.number(0.2, 0.7), p.number(0.3, 2)
    box = axes != "x" and p.variant("box", "Gaussian") == "box"  # a jump that moves has no derivative
    shape = f"(0.5 if abs(U - {melts}) < {width} else 0)" if box else f"exp(-((U - {melts})/{width})^2)/sqrt(pi)"
    p.lines.append(f"c = 1 + {heat}*{shape}/{width}")

    def enthalpy(u: np.ndarray) -> np.ndarray:
        s = (u - melts) / width
        return u + heat * (np.clip(s, -1, 1) if box else erf(s)) / 2

    def exact(*points: np.ndarray) -> np.ndarray:
        low, high = np.zeros_like(points[-1]), np.ones_like(points[-1])
        for _ in range(50):
            above = enthalpy(middle := (low + high) / 2) - enthalpy(0) > total * points[-1]
            low, high = np.where(above, low, middle), np.where(above, middle, high)
        return low

    total = float(enthalpy(1) - enthalpy(0))
    lines = {
        "t": f"c*U_t = {total!r}\nU = 0 at T = 0",
        "x": "diff(c*U_x, x) = 0\nU = 0 at X = 0\nU = 1 at X = 1",
        "xt": f"c*U_t = 0.1*U_xx + {total!r}\nU = 0 at T = 0\nU_x = 0 on boundary",
    }
    return p.solved(lines[axes], exact)


def melting_front(rng: np.random.Generator) -> Sketch:
    """A front that melts its way along a rod at a steady speed. The enthalpy is an exponential on each side of it."""
    p = Sketch(rng, "xt", (1, 2))
    width, heat, speed = p.decades(1e-3, 0.05), p.number(0.5, 2), p.number(0.4, 0.7)
    steep, top = 1 + heat / width, 1 + width + heat
    depth = float(log(top) / steep)

    def exact(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        s = speed * (speed * t + 0.15 - x)
        within = 1 + np.expm1(steep * np.clip(s, 0, depth)) / steep
        return np.where(s < 0, exp(s), np.where(s < depth, within, top * exp(s - depth) - heat))

    lines = f"""
        s = {speed}*({speed}*T + 0.15 - X)
        melt = {top!r}*exp(s - {depth!r}) - {heat}
        wave = exp(s) if s < 0 else 1 + (exp({steep!r}*s) - 1)/{steep!r} if s < {depth!r} else melt
        ({steep!r} if 1 < U < 1 + {width} else 1)*U_t = U_xx
        U = wave at T = 0
        U = melt at X = 0
        U = exp(s) at X = 1"""
    return p.solved(lines, exact)


def end_stop(rng: np.random.Generator) -> Sketch:
    """An oscillator that just touches a stiff stop. Each flight and each contact is a sine."""
    p = Sketch(rng, "t", (1, 7))
    speed, gap, stiffness = p.number(5, 25), 1 - p.decades(1e-4, 0.1), p.decades(1e2, 1e5)
    rest, rate = stiffness * gap / (1 + stiffness), sqrt(1 + stiffness)
    reach = hypot(gap - rest, sqrt(1 - gap**2) / rate)
    flight, contact = np.arcsin(gap), np.arccos((gap - rest) / reach) / rate

    def exact(t: np.ndarray) -> np.ndarray:
        half = pi / 2 + flight + contact
        since = abs((speed * t + pi / 2) % (2 * half) - half)  # from the deepest point of a contact
        return np.where(since < contact, rest + reach * cos(rate * since), -cos(half - since))

    stop = {"if": f"(U - {gap} if U > {gap} else 0)", "max": f"max(U - {gap}, 0)"}[p.variant("if", "max")]
    return p.solved(f"U_tt/{speed}^2 = -U - {stiffness}*{stop}\nU = 0 at T = 0\nU_t = {speed} at T = 0", exact)
