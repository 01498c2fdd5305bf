"""Units as people spell them, read by pint. Only a text with units imports it."""

import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.symbolic.units.dimensions import Dimension

_DIGITS = 15  # fewer than a float has, so that 68 degF and 20 degC are the same number of kelvins
_LONGEST = 80  # characters
_BASE = dict(length="m", mass="kg", time="s", temperature="K", substance="mol", current="A", luminosity="cd")
_RESPELLINGS = [
    (r"(?i)(?:°|\bdeg(?:rees?)?|\bo) ?([CF])\b", lambda match: f"deg{match[1].upper()}"),
    (r"(?i)(?:°|\bdeg(?:rees?)?) ?K\b", "K"),
    (r"\*\*", "^"),
    (r"(?<=[^\W\d])(-?\d)(?![\w.])", r"^\1"),  # m2, m s-1, and m² once normalised
    (r"(?<=[\w)])(?: *[·⋅∙×] *| +|\.(?!\d))(?=[^\W\d]|\()", "*"),
    (r"^/", "1/"),
    (r"^[-–—]$|^$", "1"),
]
_EXPONENT = r"\^ ?(?:[-+]?\d\d?(?:\.\d+)?|\([-+]?\d\d?(?:[./]\d+)?\))"


class Unit(NamedTuple):
    """A value v in this unit is scale*v + offset in SI. Only a temperature on a scale such as degC has an offset."""

    text: str
    dimension: Dimension
    scale: float = 1.0
    offset: float = 0.0

    def to_si(self, value: float) -> float:
        return _rounded(self.scale * value + self.offset)

    def from_si(self, values: Any) -> Any:
        return (values - self.offset) / self.scale


NO_UNIT = Unit("", Dimension())


def read_unit(text: str, span: Span | None = None) -> Unit:
    try:
        return _unit(text.strip())
    except CompileError as error:
        raise CompileError(error.cause, span, error.fix) from None


def header_units(text: str) -> list[Unit]:
    """What a header may mean, the likeliest first: loggers write C for °C, and MIN for min."""
    likelier = f"deg{text}" if text in ("C", "F") else text.lower() if len(text) > 2 and text.istitle() else text
    found = []
    for spelling in dict.fromkeys([likelier, text, text.lower() if text.isupper() or text.istitle() else text]):
        with suppress(CompileError):
            found.append(_unit(spelling)._replace(text=text))
    return found


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=1024)
def _unit(text: str) -> Unit:
    spelled = _respelled(text)
    try:
        unit = _registry().parse_units(spelled)
        zero, one, two = (_registry().Quantity(value, unit).to_base_units().magnitude for value in (0.0, 1.0, 2.0))
        powers = {_BASE[name.strip("[]")]: float(power) for name, power in unit.dimensionality.items()}
        scale = float(_registry().get_base_units(unit, check_nonmult=False)[0])
    except Exception:  # pint has no one class for what it cannot read
        fix = "write it like `mm^2/s`, `W/(m*K)`, `mg/L` or `degC`; case matters, and a count needs no unit"
        raise CompileError(f"unknown unit `{text}`", fix=fix) from None
    if abs(two - 2 * one + zero) > 1e-9 * abs(two) or not 0 < scale < float("inf"):
        raise CompileError(f"`{text}` is not proportional to an SI unit", fix="write its conversion as a formula")
    return Unit(text, Dimension.of(powers), _rounded(scale), _rounded(zero))


def _respelled(text: str) -> str:
    """In pint's spelling. Numbers pass only as exponents, since pint would compute 9^9^9."""
    spelled = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("−", "-")[: _LONGEST + 1]
    for pattern, replacement in _RESPELLINGS:
        spelled = re.sub(pattern, replacement, spelled)  # type: ignore[call-overload]
    bare = re.sub(rf"{_EXPONENT}(?! ?\^)|^1(?= ?/|$)", "", spelled)
    if len(text) > _LONGEST or not re.fullmatch(r"(?:[^\W\d]\w*+|[%‰°*/() ])*", bare):
        fix = "write it like `mm^2/s` or `W/(m*K)`, with any factor outside the brackets"
        raise CompileError(f"`{text[:_LONGEST]}` is not a unit", fix=fix)
    if re.search(r"/[^/()]*\*|W ?/ ?mK\b", bare):
        fix = "bracket what divides, with a * between its units, as in `W/(m*K)`"
        raise CompileError(f"the unit `{text}` has two readings", fix=fix)
    return spelled


def _rounded(value: float) -> float:
    return float(f"{value:.{_DIGITS}g}")
