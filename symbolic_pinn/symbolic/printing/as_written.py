"""The text's own statements as LaTeX: nothing is expanded, reordered or converted."""

import re
from collections.abc import Sequence

from symbolic_pinn.symbolic.model import Model
from symbolic_pinn.symbolic.printing.latex_form import LatexWriter, words
from symbolic_pinn.symbolic.resolve.suffixes import split_letters, split_name
from symbolic_pinn.symbolic.resolve.vocabulary import FUNCTIONS, INFINITY
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.tree import Node

_CHOICE, _LOGIC, _TEST, _SUM, _PRODUCT, _POWER, _ATOM = range(7)
_NABLAS = {
    "grad": r"\nabla ",
    "div": r"\nabla \cdot ",
    "curl": r"\nabla \times ",
    "laplace": r"\nabla^2 ",
    "dn": r"\partial_n ",
}
_SIGNS = {"·": r"\cdot", "×": r"\times", "&": r"\cap"}
_SYMBOLS = {"normal": r"\mathbf{n}", "identity": r"\mathbf{I}", **dict.fromkeys(INFINITY, r"\infty")}
_THIN = r" \, "


class AsWritten:
    def __init__(self, model: Model) -> None:
        self._latex, self._names = LatexWriter(model), model.scope.names

    def __call__(self, node: Node, least: int = _CHOICE) -> str:
        """In brackets, if it binds less tightly than `least`."""
        text, level = self._written(node)
        return text if level >= least else _bracketed(text)

    def _written(self, node: Node) -> tuple[str, int]:
        latex = self._latex
        match node:
            case tree.Number(digits=digits):
                text = latex.number(digits.lower().removesuffix("j")) + words("i") * digits.endswith("j")
                text = text.removeprefix("1") if digits == "1j" else text
                return text, _PRODUCT if "^" in text or digits.endswith("j") else _ATOM
            case tree.Measured(operand=operand, unit=unit):
                return f"{self(operand)}{_THIN}{_unit(unit)}", _SUM if isinstance(operand, tree.Negative) else _PRODUCT
            case tree.Name(name=name):
                return self._name(name), _ATOM
            case tree.Vector(items=items):
                return _bracketed(self._listed(items)), _ATOM
            case tree.Sum() | tree.Comparison() | tree.Logic():
                level = _SUM if isinstance(node, tree.Sum) else _TEST if isinstance(node, tree.Comparison) else _LOGIC
                rest = zip(node.operators, node.operands[1:], strict=True)
                parts = (f" {_SIGNS.get(sign) or latex.operator(sign)} {self(part, level + 1)}" for sign, part in rest)
                first = node.operands[0]
                return self(first, level if _is_signed(first) else level + 1) + "".join(parts), level
            case tree.Product():
                return self._product(node)
            case tree.Negative(operand=operand):
                return f"-{self(operand, _PRODUCT)}", _SUM
            case tree.Not(operand=operand):
                return rf"\neg {self(operand, _ATOM)}", _TEST
            case tree.Power(base=base, exponent=exponent):
                small = self(exponent).replace(r"\dfrac", r"\frac")
                return f"{{{self(base, _ATOM)}}}^{{{small}}}", _POWER
            case tree.Choice(values=values, tests=tests):
                pairs = zip(values, tests, strict=False)
                tested = (f"{self(v, _LOGIC)}{words(' if ')}{self(t, _LOGIC)}{words(' else ')}" for v, t in pairs)
                return "".join(tested) + self(values[-1], _LOGIC), _CHOICE
            case tree.Suffix(operand=operand, letters=letters):
                return f"{{{self(operand, _ATOM)}}}_{{{self._letters(letters)}}}", _ATOM
            case tree.Prime(operand=operand, order=order):
                return f"{{{self(operand, _ATOM)}}}{chr(39) * order}", _ATOM
            case tree.Derivative(operand=operand, by=by):
                return self._derivative(operand, [self(name) for name in by], "∂" in node.source)
            case tree.Application():
                return self._call(node)
        return words(node.source.replace('"', "")), _ATOM

    def _name(self, name: str) -> str:
        known = {*self._names.fields, *self._names.definitions, *self._names.unknowns}
        if name in _SYMBOLS and name not in known:
            return _SYMBOLS[name]
        base, by = split_name(name, self._names.coordinates, known)
        if by and base in known:
            return f"{{{self._latex.name(base)}}}_{{{' '.join(map(self._latex.name, by))}}}"
        return self._latex.name(name)

    def _letters(self, letters: str) -> str:
        return " ".join(map(self._latex.name, split_letters(letters, self._names.coordinates) or ()))

    def _listed(self, nodes: Sequence[Node]) -> str:
        return r",\ ".join(map(self, nodes))

    def _product(self, node: tree.Product) -> tuple[str, int]:
        """Each divisor goes under what precedes it, so that a/b*c keeps its order."""
        first, sign = node.operands[0], ""
        if isinstance(first, tree.Negative):
            first, sign = first.operand, "-"
        done, above = "", [("", first)]
        for operator, operand in zip(node.operators, node.operands[1:], strict=True):
            if operator != "/":
                above.append((operator, operand))
                continue
            joint = f" {_SIGNS[above[0][0]]} " if above and above[0][0] in _SIGNS else _THIN * bool(done)
            top = self(above[0][1]) if len(above) == 1 else self._factors(above, "") if above else "1"
            done, above = rf"{done}{joint}\dfrac{{{top}}}{{{self(operand)}}}", []
        return sign + self._factors(above, done), _SUM if sign else _PRODUCT

    def _factors(self, factors: Sequence[tuple[str, Node]], text: str) -> str:
        unit = False  # whether the last factor ended in one
        for operator, node in factors:
            factor = self(node, _PRODUCT if isinstance(node, tree.Number | tree.Measured | tree.Derivative) else _POWER)
            joint = _SIGNS.get(operator, r"\cdot" if unit or factor.lstrip("{")[0].isdigit() else "")
            text += (f" {joint} " if joint else _THIN) * bool(text) + factor
            unit = isinstance(node, tree.Measured)
        return text

    def _derivative(self, operand: Node, by: Sequence[str], partial: bool = True) -> tuple[str, int]:
        d = r"\partial" if partial else r"\mathrm{d}"
        below = _THIN.join(
            f"{d} {name}" + f"^{{{by.count(name)}}}" * (by.count(name) > 1) for name in dict.fromkeys(by)
        )
        above = d + f"^{{{len(by)}}}" * (len(by) > 1)
        if isinstance(operand, tree.Name):
            return rf"\dfrac{{{above} {self(operand)}}}{{{below}}}", _PRODUCT
        return rf"\dfrac{{{above}}}{{{below}}} {self(operand, _ATOM)}", _PRODUCT

    def _call(self, node: tree.Application) -> tuple[str, int]:
        function, (first, *rest) = node.function, node.arguments
        name = function.name if isinstance(function, tree.Name | tree.OperatorName) else ""
        if name not in FUNCTIONS or (name in self._names.definitions and isinstance(function, tree.Name)):
            return self(function, _ATOM) + _bracketed(self._listed(node.arguments)), _ATOM
        if name in _NABLAS:
            return _NABLAS[name] + self(first, _POWER), _POWER
        if name == "sqrt":
            return rf"\sqrt{{{self(first)}}}", _ATOM
        if name == "abs":
            return rf"\left|{self(first)}\right|", _ATOM
        if name == "dot":
            return rf"{self(first, _POWER)} \cdot {self(rest[0], _POWER)}", _PRODUCT
        if name == "diff" and all(part.source in self._names.coordinates for part in rest):
            return self._derivative(first, [self(part) for part in rest])
        if name == "diff" and len(rest) == 2:
            return rf"\partial_{{{self(rest[0])}}}^{{{self(rest[1])}}} {self(first, _ATOM)}", _POWER
        if name == "integral" and isinstance(first, tree.Ranged):
            limits = f"_{{{self(first.low)}}}^{{{self(first.high)}}}"
            return rf"\int{limits} {self(first.body, _PRODUCT)}{_THIN}\mathrm{{d}}{self(first.variable)}", _PRODUCT
        if name == "integral":
            over = words(node.place.source) if node.place else r"\Omega"
            return rf"\int_{{{over}}} {self(first, _PRODUCT)}", _PRODUCT
        inner = self._listed(node.arguments) + (words(f" {node.place.source}") if node.place else "")
        return (r"\delta" if name == "delta" else words(name)) + _bracketed(inner), _ATOM


def _bracketed(text: str) -> str:
    """matplotlib shrinks stretching brackets round low letters, so only what is tall gets them."""
    return rf"\left({text}\right)" if re.search(r"frac|\\int|\\left", text) else f"({text})"


def _is_signed(node: Node) -> bool:
    first = (
        node.operands[0]
        if isinstance(node, tree.Product)
        else node.operand
        if isinstance(node, tree.Measured)
        else node
    )
    return isinstance(first, tree.Negative)


def _unit(text: str) -> str:
    def piece(match: re.Match[str]) -> str:
        if match[1]:
            return f"^{{{match[1]}}}"
        return (
            rf"{{}}^{{\circ}}{words(match[2])}"
            if match[2]
            else {"*": _THIN, "%": r"\%"}.get(match[0]) or words(match[0])
        )

    return re.sub(r"\^(-?[\d.]+)|(?:deg|°)([CF])\b|[^\W\d]+|.", piece, re.sub(r"^1 ?/", "/", text.strip()))
