"""Random problems with a known solution, as `.pde` text.

Each is built on the unit cube with fields of order one, then written out in random units. The forcing comes from
SymPy and the truth from NumPy, so nothing here shares code with the compiler or the solver.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp

UNIT = {name: sp.Symbol(name.upper()) for name in "xyzt"}
FEATURES = ("smooth", "oscillating", "layer", "peak")
FINEST = {1: 8, 2: 6, 3: 3}  # the most digits that are asked for, by the number of coordinates
Mask = Callable[[np.ndarray], np.ndarray]


class Draft:
    """One problem being written: its units, its exact fields and its lines."""

    def __init__(self, rng: np.random.Generator, axes: str, fields: str = "u", periodic: str = "") -> None:
        self.rng, self.axes, self.fields, self.periodic = rng, axes, fields, periodic
        self.space = axes.replace("t", "")
        self.feature = self.pick(FEATURES)
        self.inside: Mask = lambda points: np.ones(len(points), dtype=bool)
        length, scaled = self.magnitude(), rng.random() < 0.75
        self.units = {name: self.unit(length if name in self.space else self.magnitude()) for name in axes + fields}
        if not scaled:
            self.units = dict.fromkeys(self.units, (0.0, 1.0))
        self.exact = {name: self.solution() for name in fields}
        self.domain = {
            axis: f"{axis} in [{self.at(axis, 0)}, {self.at(axis, 1)}]" + " periodic" * (axis in periodic)
            for axis in axes
        }
        self.lines: list[str] = []
        self.files: dict[str, str] = {}
        self.well_posed = True
        self.conductivity: dict[str, sp.Expr | int] = {}  # a condition on the bare slope could have two solutions
        self.tol = 10.0 ** -int(rng.spawn(1)[0].integers(1, FINEST[len(axes)] + 1))
        self.jets: dict[sp.Symbol, tuple[str, str]] = {}

    def pick(self, options: Sequence):
        return options[self.rng.integers(len(options))]

    def number(self, low: float, high: float) -> sp.Rational:
        return sp.Rational(f"{self.rng.uniform(low, high):.3g}")

    def magnitude(self) -> float:
        return float(f"{10 ** self.rng.uniform(-6, 6):.2g}")

    def unit(self, scale: float) -> tuple[float, float]:
        return float(f"{scale * self.pick([0, 0, -0.5, 3, 300]):.6g}"), scale

    def at(self, axis: str, position: float) -> str:
        offset, scale = self.units[axis]
        return f"{offset + position * scale:.12g}"

    def phase(self, axis: str, waves: float) -> sp.Expr:
        if axis in self.periodic:
            return 2 * sp.pi * max(1, round(waves)) * UNIT[axis]
        return 6 * self.number(waves / 2, waves) * UNIT[axis]

    def distance(self, axis: str) -> sp.Expr:
        shifted = UNIT[axis] - self.number(0.25, 0.75)
        return sp.sin(2 * sp.pi * shifted) / 6 if axis in self.periodic else shifted

    def solution(self) -> sp.Expr:
        """A smooth field plus the feature, which is milder in more dimensions."""
        sharpness = {1: 60, 2: 16, 3: 4}[len(self.axes)]
        smooth = sp.prod(sp.cos(self.phase(axis, 0.6) + self.number(0, 3)) for axis in self.axes)
        if self.feature == "smooth":
            return sp.exp(smooth) - 1
        if self.feature == "oscillating":
            waves = (sp.sin(self.phase(axis, sharpness / 5) + self.number(0, 3)) for axis in self.axes)
            return smooth / 2 + sp.prod(waves)
        width = self.number(0.5, 1.5) / sharpness
        if self.feature == "peak":
            return smooth / 2 + sp.exp(-sum(self.distance(axis) ** 2 for axis in self.axes) / (2 * width) ** 2)
        front = self.distance(self.axes[0]) + sum(self.number(-0.5, 0.5) * self.distance(a) for a in self.axes[1:])
        return smooth / 2 + sp.tanh(front / width) / 2

    def d(self, field: str, suffix: str = "") -> sp.Symbol:
        """The symbol of a field's derivative in unit form."""
        symbol = sp.Symbol(f"J{field}{suffix}J")
        self.jets[symbol] = field, suffix
        return symbol

    def coefficient(self, low: float, high: float) -> sp.Expr:
        """A constant, or a smooth positive function of the first coordinate."""
        wobble = self.pick([0, sp.sin(self.phase(self.axes[0], 0.7)) / 2])
        return self.number(low, high) * (1 + wobble)

    def reaction(self, field: str = "u") -> sp.Expr:
        """An increasing function of the field, which keeps the solution unique."""
        u = self.d(field)
        return self.number(0.5, 4) * self.pick([u, u, u + u**3, sp.exp(u), sp.sinh(u), 2 * u + sp.sin(u)])

    def value(self, expr: sp.Expr) -> sp.Expr:
        """An expression of the fields, on the exact solution."""
        exact = {}
        for symbol in expr.free_symbols & self.jets.keys():
            field, suffix = self.jets[symbol]
            exact[symbol] = self.exact[field]
            for axis in suffix:
                exact[symbol] = exact[symbol].diff(UNIT[axis])
        return expr.xreplace(exact)

    def written(self, expr: sp.Expr) -> str:
        """An expression of the fields, in the problem's own units."""
        text = str(expr)
        for symbol, (field, suffix) in self.jets.items():
            offset, scale = self.units[field]
            factor = "".join(f"*{self.units[axis][1]!r}" for axis in suffix)
            jet = f"{field}_{suffix}{factor}" if suffix else f"({field} - {offset!r})"
            text = text.replace(symbol.name, f"({jet}/{scale!r})")
        return text

    def state(self, left: sp.Expr, place: str = "") -> None:
        """Adds the equation or condition that the exact solution satisfies, times an arbitrary factor."""
        factor = self.magnitude()
        self.lines.append(f"{factor!r}*({self.written(left)}) = {factor!r}*({self.value(left)})  {place}")

    def fix(self, field: str, suffix: str, axis: str, side: int) -> None:
        self.state(self.d(field, suffix), f"at {axis} = {self.at(axis, side)}")

    def walls(self, field: str = "u") -> None:
        """A Dirichlet, Neumann or Robin condition on each face that is not periodic."""
        for axis in self.space:
            for side in () if axis in self.periodic else (0, 1):
                u, flux = self.d(field), (2 * side - 1) * self.conductivity.get(field, 1) * self.d(field, axis)
                left = self.pick([u, u, flux, flux + self.number(0.5, 10) * u])
                self.state(left, f"at {axis} = {self.at(axis, side)}")

    def text(self) -> str:
        unit = [f"{UNIT[axis]} = ({axis} - {self.units[axis][0]!r})/{self.units[axis][1]!r}" for axis in self.axes]
        return "\n".join([*self.domain.values(), f"field {', '.join(self.fields)}", *unit, *self.lines]) + "\n"

    def truth(self, count: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray]:
        """Random points of the domain, the exact fields there, and the points' weights."""
        points = np.random.default_rng(0).random((count, len(self.axes)))
        points = points[self.inside(points)]
        symbols = [UNIT[axis] for axis in self.axes]
        unit = dict(zip(self.axes, points.T, strict=True))
        unit |= {name: sp.lambdify(symbols, expr, "numpy")(*points.T) for name, expr in self.exact.items()}
        own = {name: self.units[name][0] + self.units[name][1] * values for name, values in unit.items()}
        return {axis: own[axis] for axis in self.axes}, {name: own[name] for name in self.fields}, np.ones(len(points))


def diffusion(p: Draft, field: str = "u", low: float = 0.05) -> sp.Expr:
    """-div(a grad u), where `a` varies in space or with the field."""
    u, a = p.d(field), p.coefficient(low, 1)
    p.conductivity[field] = p.pick([1, 1, 1 + u**2 / 2])
    a *= p.conductivity[field]
    slopes = {axis: p.d(field, axis) for axis in p.space}
    return -sum(
        a * p.d(field, 2 * axis) + (a.diff(UNIT[axis]) + a.diff(u) * slope) * slope for axis, slope in slopes.items()
    )


def drift(p: Draft) -> sp.Expr:
    return p.pick([0, 1]) * sum(p.number(-1, 1) * p.d("u", axis) for axis in p.space)


def oscillator(rng: np.random.Generator) -> Draft:
    p = Draft(rng, "t")
    p.state(p.d("u", "tt") + p.number(0, 5) * p.d("u", "t") + p.number(1, 100) * p.reaction())
    p.fix("u", "", "t", 0)
    p.fix("u", "t", "t", 0)
    return p


def kinetics(rng: np.random.Generator) -> Draft:
    p = Draft(rng, "t", "uvw")
    u, v, w = (p.d(name) for name in "uvw")
    for name, coupling in zip("uvw", (v * w - 5 * v, 5 * u - u * w, u), strict=True):
        p.state(p.d(name, "t") + p.pick([1, 10, 10000]) * p.reaction(name) + coupling)
        p.fix(name, "", "t", 0)
    return p


def elliptic(rng: np.random.Generator, axes: str, periodic: str = "") -> Draft:
    p = Draft(rng, axes, periodic=periodic)
    p.state(diffusion(p) + drift(p) + p.reaction())
    p.walls()
    return p


def shaped(rng: np.random.Generator, axes: str) -> Draft:
    p = Draft(rng, axes)
    shape, p.inside = p.pick(shapes(p))
    p.domain = {axes: f"({', '.join(axes)}) in {shape}"}
    p.state(diffusion(p) + drift(p) + p.reaction())
    u, (size, length) = p.d("u"), (p.units["u"][1], p.units["x"][1])
    gradient = ", ".join(str(p.value(p.d("u", axis))) for axis in axes)
    film = p.pick([None, 0, 3])
    if film is None:
        p.state(u, "on boundary")
    else:
        k = sp.S(p.conductivity["u"])
        left = f"({p.written(k)})*dn(u)*{length!r}/{size!r} + {film}*{p.written(u)}"
        p.lines.append(f"{left} = ({p.value(k)})*dot(normal, ({gradient})) + {film}*({p.value(u)})  on boundary")
    return p


def shapes(p: Draft) -> list[tuple[str, Mask]]:
    def point(*position: float) -> str:
        return f"({', '.join(p.at(axis, value) for axis, value in zip(p.axes, position, strict=False))})"

    def radius(points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points - 0.5, axis=1)

    length, centre, hole = p.units["x"][1], point(0.5, 0.5, 0.5), float(p.number(0.1, 0.3))
    name = "disk" if len(p.axes) == 2 else "ball"
    outer, inner = (f"{name}({centre}, {size * length:.12g})" for size in (0.5, hole))
    rounded = [
        (outer, lambda q: radius(q) < 0.5),
        (f"{outer} - {inner}", lambda q: (radius(q) < 0.5) & (radius(q) > hole)),
        (f"box({point(0, 0, 0)}, {point(1, 1, 1)}) - {inner}", lambda q: radius(q) > hole),
    ]
    if len(p.axes) == 3:
        return rounded
    corners = [(0, 0), (1, 0), (1, 0.6), (0.4, 0.6), (0.4, 1), (0, 1)]
    return [
        *rounded,
        (
            f"ellipse({centre}, ({length / 2!r}, {hole * length!r}))",
            lambda q: np.hypot(*((q - 0.5) / (0.5, hole)).T) < 1,
        ),
        (f"polygon({point(0, 0)}, {point(1, 0)}, {point(0.5, 1)})", lambda q: q[:, 1] < 1 - abs(2 * q[:, 0] - 1)),
        (f"polygon({', '.join(point(*c) for c in corners)})", lambda q: (q[:, 0] < 0.4) | (q[:, 1] < 0.6)),
    ]


def parabolic(rng: np.random.Generator, axes: str, periodic: str = "") -> Draft:
    p = Draft(rng, axes, periodic=periodic)
    transport = p.pick([drift(p), p.d("u") * p.d("u", "x")])
    p.state(p.d("u", "t") + diffusion(p) + transport + p.pick([0, 1]) * p.reaction())
    p.fix("u", "", "t", 0)
    p.walls()
    return p


def wave(rng: np.random.Generator, periodic: str = "") -> Draft:
    p = Draft(rng, "xt", periodic=periodic)
    restoring = p.pick([0, sp.sin(p.d("u")), p.reaction()]) + p.pick([0, 1]) * p.d("u", "t")
    p.state(p.d("u", "tt") - p.coefficient(0.3, 4) * p.d("u", "xx") + restoring)
    p.fix("u", "", "t", 0)
    p.fix("u", "t", "t", 0)
    p.walls()
    return p


def advection(rng: np.random.Generator) -> Draft:
    p = Draft(rng, "xt")
    p.state(p.d("u", "t") + p.coefficient(0.3, 3) * p.d("u", "x") + p.pick([0, 1]) * p.reaction())
    p.fix("u", "", "t", 0)
    p.fix("u", "", "x", 0)
    return p


def dispersive(rng: np.random.Generator) -> Draft:
    p = Draft(rng, "xt", periodic="x")
    p.state(p.d("u", "t") + p.pick([1, p.d("u")]) * p.d("u", "x") + p.number(0.002, 0.02) * p.d("u", "xxx"))
    p.fix("u", "", "t", 0)
    return p


def bending(rng: np.random.Generator, axes: str) -> Draft:
    """A beam or plate on an elastic bed, or a fourth-order flow in time."""
    p = Draft(rng, axes)
    stiffness = sum(p.d("u", "".join(sorted(2 * a + 2 * b))) for a in p.space for b in p.space)
    p.state(p.number(0.01, 1) * stiffness + p.reaction() + (p.d("u", "t") if "t" in axes else 0))
    if "t" in axes:
        p.fix("u", "", "t", 0)
    for axis in p.space:
        for side in (0, 1):
            p.fix("u", "", axis, side)
            p.fix("u", axis * p.pick([1, 2]), axis, side)
    return p


def coupled(rng: np.random.Generator, axes: str) -> Draft:
    p = Draft(rng, axes, "uv")
    exchange = p.number(0.5, 5)
    for name, coupling in (("u", exchange * p.d("v")), ("v", -exchange * p.d("u"))):
        p.state((p.d(name, "t") if "t" in axes else 0) + diffusion(p, name) + p.reaction(name) + coupling)
        p.walls(name)
        if "t" in axes:
            p.fix(name, "", "t", 0)
    return p


KINDS: dict[str, Callable[[np.random.Generator], Draft]] = {
    "oscillator": oscillator,
    "kinetics": kinetics,
    "two-point": lambda rng: elliptic(rng, "x"),
    "elliptic 2-D": lambda rng: elliptic(rng, "xy"),
    "elliptic periodic": lambda rng: elliptic(rng, "xy", "x"),
    "elliptic 3-D": lambda rng: elliptic(rng, "xyz"),
    "shape 2-D": lambda rng: shaped(rng, "xy"),
    "shape 3-D": lambda rng: shaped(rng, "xyz"),
    "parabolic": lambda rng: parabolic(rng, "xt"),
    "parabolic periodic": lambda rng: parabolic(rng, "xt", "x"),
    "parabolic 2-D": lambda rng: parabolic(rng, "xyt"),
    "wave": wave,
    "wave periodic": lambda rng: wave(rng, "x"),
    "advection": advection,
    "dispersive": dispersive,
    "beam": lambda rng: bending(rng, "x"),
    "plate": lambda rng: bending(rng, "xy"),
    "fourth-order flow": lambda rng: bending(rng, "xt"),
    "coupled steady": lambda rng: coupled(rng, "xy"),
    "coupled in time": lambda rng: coupled(rng, "xt"),
}


def generate(seed: int, index: int) -> tuple[str, Draft]:
    """Problem number `index` of a seed, and its kind. The kinds take turns."""
    kind = list(KINDS)[index % len(KINDS)]
    return kind, KINDS[kind](np.random.default_rng([seed, index]))
