"""Dimensions as exponents of SI's base units, and linear equations among them (Kennedy, ESOP 1994).

A dimension that is not known yet is a variable, spelt in square brackets, so that `[T]/s` can be shown as it is.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

_ZERO = 1e-9  # exponents are floats, since one may be an unknown's stand-in value
_DENOMINATOR = 1000  # of an exponent that is shown as a number
_ORDER = ("W", "J", "N", "Pa", "V", "kg", "mol", "m", "s", "A", "K", "cd")


@dataclass(frozen=True)
class Dimension:
    powers: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, powers: Mapping[str, float]) -> Dimension:
        return cls(tuple(sorted((name, power) for name, power in powers.items() if abs(power) > _ZERO)))

    @classmethod
    def variable(cls, name: str) -> Dimension:
        return cls(((f"[{name}]", 1.0),))

    @property
    def variables(self) -> list[str]:
        return [name for name, _ in self.powers if name[0] == "["]

    def __mul__(self, other: Dimension) -> Dimension:
        powers = dict(self.powers)
        for name, power in other.powers:
            powers[name] = powers.get(name, 0.0) + power
        return Dimension.of(powers)

    def __pow__(self, exponent: float) -> Dimension:
        return Dimension.of({name: power * exponent for name, power in self.powers})

    def __truediv__(self, other: Dimension) -> Dimension:
        return self * other**-1

    def __bool__(self) -> bool:
        """False for a pure number."""
        return bool(self.powers)

    def __str__(self) -> str:
        """Its SI unit, in a spelling that the language reads."""
        powers = _with_derived(self)
        names = sorted(powers, key=lambda name: _ORDER.index(name) if name in _ORDER else -1)
        above = [name + _exponent(powers[name]) for name in names if powers[name] > 0]
        below = [name + _exponent(-powers[name]) for name in names if powers[name] < 0]
        divisor = f"({'*'.join(below)})" if len(below) > 1 else "".join(below)
        return f"{'*'.join(above) or 1}/{divisor}" if below else "*".join(above)


PURE = Dimension()
TEMPERATURE = Dimension.of({"K": 1})
_DERIVED = {
    "V": Dimension.of({"kg": 1, "m": 2, "s": -3, "A": -1}),
    "W": Dimension.of({"kg": 1, "m": 2, "s": -3}),
    "N": Dimension.of({"kg": 1, "m": 1, "s": -2}),
    "Pa": Dimension.of({"kg": 1, "m": -1, "s": -2}),
    "J": Dimension.of({"kg": 1, "m": 2, "s": -2}),
}
THERMAL_ENERGIES = (_DERIVED["J"], _DERIVED["J"] / Dimension.of({"mol": 1}))  # of kT and RT


def _with_derived(dimension: Dimension) -> dict[str, float]:
    """The powers, with a derived unit where it takes up all the seconds: W/(m*K), not kg*m/(s^3*K)."""
    powers = dict(dimension.powers)
    thermal = powers.get("K", 0) < 0 or powers.get("mol", 0) < 0  # a capacity is an energy, not a pressure
    names = ["J", "W"] if thermal else [name for name in _DERIVED if name != "V" or "A" in powers]
    options = [{name: sign, **dict((dimension / _DERIVED[name] ** sign).powers)} for name in names for sign in (1, -1)]
    options = [each for each in options if "s" not in each and ("kg" not in each or thermal and "m" not in each)]
    return min(options, key=lambda each: sum(map(abs, each.values())), default=powers)


def _exponent(power: float) -> str:
    exact = Fraction(power).limit_denominator(_DENOMINATOR)
    if abs(exact - power) > _ZERO:
        return "^…"  # it depends on an unknown
    return "" if exact == 1 else f"^{exact}" if exact.denominator == 1 else f"^{float(exact):g}"


@dataclass
class DimensionSolver:
    """Gaussian elimination, one equation at a time. `solved` gives variables in terms of the free ones."""

    solved: dict[str, Dimension] = field(default_factory=dict)

    def reduced(self, dimension: Dimension) -> Dimension:
        for name, power in dimension.powers:
            if name in self.solved:
                dimension = dimension * (self.solved[name] / Dimension(((name, 1.0),))) ** power
        return dimension

    def equate(self, first: Dimension, second: Dimension) -> bool:
        """False, with nothing changed, if they cannot be equal."""
        ratio = self.reduced(first / second)
        if not ratio.variables:
            return not ratio
        name = ratio.variables[0]
        self.solved[name] = Dimension(((name, 1.0),)) / ratio ** (1 / dict(ratio.powers)[name])
        for other, value in self.solved.items():
            if name in value.variables:
                self.solved[other] = self.reduced(value)
        return True
