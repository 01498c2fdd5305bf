"""A problem that is written on the unit cube and then put into random units, with an answer from NumPy or SciPy."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy.integrate import solve_ivp

Function = Callable[..., np.ndarray]
_PANELS = 12  # of equal width along each axis, in the rule that measures the error
_GRADING = 3.0  # the ratio of neighbouring panels near a feature


class Sketch:
    """In its lines, capital letters are the coordinates and fields in unit form, and `length` is the unit of space.

    `digits` is the range of -log10(tol). The fields in `absolute` have no offset, since it would round them away.
    """

    def __init__(
        self, rng: np.random.Generator, axes: str, digits: tuple[int, int], fields: str = "u", absolute: str = ""
    ) -> None:
        self.rng, self.axes, self.fields = rng, axes, fields
        self.tol = 10.0 ** -int(rng.integers(digits[0], digits[1] + 1))
        self.feature, self.well_posed = "", True
        self.length, scaled = self.decades(1e-6, 1e6), rng.random() < 0.75
        self.units = {}
        for name in axes + fields:
            scale = self.length if name in "xyz" else self.decades(1e-6, 1e6)
            offset = 0 if name in absolute else scale * self.pick([0, 0, -0.5, 3, 300])
            self.units[name] = (float(f"{offset:.6g}"), scale) if scaled else (0.0, 1.0)
        self.length = self.length if scaled else 1.0
        self.domain = {axis: f"{axis} in [{self.at(axis, 0)}, {self.at(axis, 1)}]" for axis in axes}
        self.lines: list[str] = []
        self.files: dict[str, str] = {}
        self.marks: dict[str, list[tuple[float, float]]] = {axis: [] for axis in axes}
        self.inside: Function = lambda *points: np.ones(len(points[0]), dtype=bool)
        self.exact: Function

    def pick(self, options: Sequence):
        return options[self.rng.integers(len(options))]

    def variant(self, *names: str) -> str:
        name = self.pick(names)
        self.feature = f"{self.feature} {name}".strip()
        return name

    def number(self, low: float, high: float) -> float:
        return float(f"{self.rng.uniform(low, high):.4g}")

    def decades(self, low: float, high: float) -> float:
        return float(f"{low * (high / low) ** self.rng.random():.2g}")

    def at(self, axis: str, position: float) -> str:
        offset, scale = self.units[axis]
        return f"{offset + position * scale:.15g}"

    def mark(self, axis: str, position: float, width: float) -> None:
        """Asks for test points near a feature, which even points would miss."""
        self.marks[axis].append((position, width))

    def spot(self, axis: str, width: float, margin: float = 0.15) -> float:
        """A random place for a feature."""
        self.mark(axis, position := self.number(margin, 1 - margin), width)
        return position

    def solved(self, lines: str, exact: Function) -> Sketch:
        """`exact` takes the unit coordinates, and returns a row for each field."""
        self.lines += [line.strip() for line in lines.strip().splitlines()]
        self.exact = exact
        return self

    def text(self) -> str:
        def jet(found: re.Match) -> str:
            name, suffix = found[1].lower(), found[2]
            factors = "".join(f"*{self.units[axis][1]!r}" for axis in suffix)
            return f"({name}_{suffix}{factors}/{self.units[name][1]!r})"

        def place(found: re.Match) -> str:
            return f"at {found[1].lower()} = {self.at(found[1].lower(), float(found[2]))}"

        body = re.sub(r"\b([UVW])_([xyzt]+)\b", jet, "\n".join(self.lines))
        body = re.sub(r"\bat ([XYZT]) = ([\d.]+)", place, body)
        unit = [f"{name.upper()} = ({name} - {offset!r})/{scale!r}" for name, (offset, scale) in self.units.items()]
        head = [*self.domain.values(), f"field {', '.join(self.fields)}", *unit]
        return "\n".join([*head, *[f"length = {self.length!r}"] * ("length" in body), body]) + "\n"

    def truth(self, count: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray]:
        """Random points that crowd at the marks, the exact fields there, and weights that undo the crowding."""
        rng, points, weights = np.random.default_rng(0), [], np.ones(count)
        for axis in self.axes:
            edges = [np.linspace(0, 1, _PANELS + 1)]
            for position, width in self.marks[axis]:
                reach = width * _GRADING ** np.arange(np.log(1 / (_PANELS * width)) / np.log(_GRADING))
                edges += [position - reach, position + reach]
            panels = np.unique(np.clip(np.concatenate(edges), 0, 1))
            shares = (rng.permutation(count) + rng.random(count)) / count * (len(panels) - 1)
            points.append(np.interp(shares, np.arange(len(panels)), panels))
            weights *= np.diff(panels)[shares.astype(int)]
        kept = self.inside(*points)
        points = [column[kept] for column in points]
        values = np.atleast_2d(self.exact(*points))
        own = {
            name: self.units[name][0] + self.units[name][1] * row
            for name, row in zip(self.axes + self.fields, [*points, *values], strict=False)
        }
        return {a: own[a] for a in self.axes}, {f: own[f] for f in self.fields}, weights[kept]


def path(slope: Function, start: Sequence[float], breaks: Sequence[float] = (), **options: float) -> Function:
    """An ODE's solution on [0, 1] by DOP853, which starts anew at each break. It is computed when first asked for."""

    def at(times: np.ndarray) -> np.ndarray:
        edges, state = np.unique(np.clip([0, *breaks, 1], 0, 1)), np.array(start, dtype=float)
        found, settings = np.empty((len(state), len(times))), {"rtol": 1e-13, "atol": 1e-14} | options
        for low, high in zip(edges[:-1], edges[1:], strict=True):
            first, last = low + 1e-15, high - 1e-15  # a jump at an end is read from within

            def within(t: float, y: np.ndarray, first: float = first, last: float = last) -> np.ndarray:
                return slope(min(max(t, first), last), y)

            piece = solve_ivp(within, (low, high), state, "DOP853", dense_output=True, **settings)
            state, here = piece.y[:, -1], (times >= low) & (times <= high)
            if here.any():
                found[:, here] = piece.sol(times[here])
        return found

    return at
