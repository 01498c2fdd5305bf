"""Canonical expressions as LaTeX that matplotlib can draw too. Users' names never become commands."""

import re
import unicodedata
from collections.abc import Sequence

import sympy

from symbolic_pinn.symbolic.expr.atoms import Call, Jet
from symbolic_pinn.symbolic.model import Integral
from symbolic_pinn.symbolic.printing.text_form import (
    ATOM,
    CHOICE,
    OR,
    POWER,
    PRODUCT,
    SUM,
    TextWriter,
    Written,
    split_part,
)

_LOWER = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = {*_LOWER.split(), "omega", *_UPPER.split()}
_OPERATORS = {"<=": r"\leq", ">=": r"\geq", "==": "=", "!=": r"\neq", "and": r"\wedge", "or": r"\vee", "not": r"\neg"}
_OPERATORS["inf"] = r"\infty"
_BUILT_IN = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "min", "max")
_COMMANDS = {name: rf"\{name}" for name in _BUILT_IN}
_COMMANDS |= {"log": r"\ln", "asin": r"\arcsin", "acos": r"\arccos", "atan": r"\arctan", "gamma": r"\Gamma"}
_ESCAPES = {" ": r"\ ", "_": r"\_", "<": "{<}", ">": "{>}", "^": r"{\wedge}", "&": r"{\cap}"}


def words(text: str) -> str:
    """Any text, upright and inert."""
    kept = (
        _ESCAPES.get(c) or _letter(c) if c in _ESCAPES or c.isalnum() or c in ".,:;=+-*/()[]'" else "?" for c in text
    )
    return rf"\mathrm{{{''.join(kept)}}}"


def _letter(character: str) -> str:
    match = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    name = (match[2].lower() if match[1] == "SMALL" else match[2].title()).replace("amda", "ambda") if match else ""
    return rf"{{\{name}}}" if name in _GREEK else character


def _word(word: str) -> str:
    if word in _GREEK:
        return rf"\{word}"
    return _letter(word) if len(word) == 1 and word.isalnum() else word if word.isdigit() else words(word)


class LatexWriter(TextWriter):
    """Spells the structure that `TextWriter` finds in LaTeX."""

    def bracket(self, text: str) -> str:
        return rf"\left({text}\right)"

    def name(self, name: str) -> str:
        match = re.fullmatch(r"([^_]+)_(.+)|([^\W\d_]+)(\d+)", name)
        if not match:
            return _word(name)
        return f"{_word(match[1] or match[3])}_{{{_word(match[2] or match[4])}}}"

    def number(self, literal: str) -> str:
        digits, _, exponent = literal.partition("e")
        if not exponent:
            return digits
        return ("" if digits == "1" else rf"{digits} \times ") + f"10^{{{int(exponent)}}}"

    def operator(self, word: str) -> str:
        return _OPERATORS.get(word, word)

    def quotient(self, top: Sequence[str], bottom: Sequence[str]) -> str:
        above, below = (re.sub(r"\0(?=\d)", r" \\cdot ", "\0".join(f)).replace("\0", r" \, ") for f in (top, bottom))
        return rf"\frac{{{above}}}{{{below}}}" if bottom else above

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> Written:
        return f"{{{self(base, ATOM)}}}^{{{self(exponent)}}}", POWER

    def root(self, base: sympy.Expr) -> Written:
        return rf"\sqrt{{{self(base)}}}", ATOM

    def function(self, name: str, arguments: Sequence[sympy.Basic]) -> Written:
        inner = ", ".join(map(self, arguments))
        if name == "abs":
            return rf"\left|{inner}\right|", ATOM
        if name == "floor":
            return rf"\left\lfloor {inner} \right\rfloor", ATOM
        if name.startswith("bessel"):
            return f"{name[-1].upper()}_{{{self(arguments[0])}}}{self.bracket(self(arguments[1]))}", ATOM
        if name == "dn":
            return rf"\partial_n {inner}", POWER
        return _COMMANDS.get(name, words(name)) + self.bracket(inner), ATOM

    def choice(self, branches: Sequence[tuple[sympy.Expr, ...]]) -> Written:
        # On one line, since matplotlib has no `cases`.
        tested = (
            rf"{self(value, SUM)} {words(' if ')} {self(test, OR)} {words(' else ')} " for value, test in branches[:-1]
        )
        return "".join(tested) + self(branches[-1][0], SUM), CHOICE

    def inside(self, shape: str) -> Written:
        return rf"\mathbf{{1}}_{{{words(shape)}}}", ATOM

    def normal(self, axis: int) -> str:
        return f"n_{{{self.name(self.model.coordinates[axis].name)}}}"

    def integral(self, entry: Integral) -> Written:
        over = words(entry.place.text) if entry.place.text else r"\Omega"
        axes = [axis for axis in self.model.space if axis not in dict(entry.place.pinned)]
        names = ["s"] if entry.place.boundary else [self.name(self.model.coordinates[axis].name) for axis in axes]
        measure = "".join(rf" \, \mathrm{{d}}{name}" for name in names)
        return rf"\int_{{{over}}} {self(entry.integrand, PRODUCT)}{measure}", PRODUCT

    def line_integral(self, integrand: sympy.Expr, variable: str, low: str, high: str) -> Written:
        return rf"\int_{{{low}}}^{{{high}}} {self(integrand, PRODUCT)} \, \mathrm{{d}}{self.name(variable)}", PRODUCT

    def fractional(self, function: sympy.Expr, time: str, order: sympy.Expr) -> Written:
        return rf"\mathrm{{D}}_{{{self.name(time)}}}^{{{self(order)}}} {self(function, ATOM)}", POWER

    def call(self, call: Call) -> Written:
        name = self.name(self.model.functions[call.index].name)
        if any(call.orders):
            name = f"{{{name}}}^{{({','.join(map(str, call.orders))})}}"
        return name + self.bracket(", ".join(map(self, call.arguments))), ATOM

    def jet(self, jet: Jet) -> Written:
        part, name = split_part(self.model.fields[jet.field].name)
        text, order = self.name(name), sum(jet.orders)
        if order:
            d = r"\mathrm{d}" if len(self.model.fields[jet.field].axes) == 1 else r"\partial"
            along = [(self.name(c.name), n) for c, n in zip(self.model.coordinates, jet.orders, strict=True) if n]
            below = r" \, ".join(f"{d} {_raised(coordinate, n)}" for coordinate, n in along)
            text = rf"\frac{{{_raised(d, order)} {text}}}{{{below}}}"
        text += self.at(jet)
        return (rf"{words(part.title())} \, {text}", POWER) if part else (text, POWER if order else ATOM)


def _raised(text: str, order: int) -> str:
    return text if order == 1 else f"{text}^{{{order}}}"
