"""The residual as readable torch code that needs nothing from this package."""

import builtins
import inspect
import keyword
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering import operations
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.lowering.lowered import idle_pins
from symbolic_pinn.lowering.operations import CHAINED, FUNCTIONS, INFIX
from symbolic_pinn.lowering.residual import narrowed_equations
from symbolic_pinn.networks.channels import Derivative, derivative_of
from symbolic_pinn.networks.field import Pins
from symbolic_pinn.symbolic import printing, tables
from symbolic_pinn.symbolic.expr.atoms import REGION, Jet, jet_of
from symbolic_pinn.symbolic.model import Table

_ATOM, _POWER, _PRODUCT, _SUM, _TEST = range(5)  # how loosely a piece of code binds
_LEVELS = {"Pow": _POWER, "Mul": _PRODUCT, "Add": _SUM}
_LONG = 70  # characters of a subexpression beyond which it gets a line of its own
_TAKEN = {
    "torch",
    "math",
    "Any",
    "net",
    "points",
    "residual",
    "derivative",
    "tracked",
    *vars(operations),
    *vars(builtins),
}
_PREAMBLE = '''import math
from typing import Any

import torch


def tracked(x):
    """An alias to differentiate with respect to."""
    return (x if x.requires_grad else x.detach().requires_grad_()).view_as(x)


def derivative(value, x):
    """Rows are independent, so the gradient of the sum holds each row's own."""
    if not value.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(value.sum(), x, create_graph=True, materialize_grads=True)[0]
'''


def _number(value: float) -> tuple[str, int]:
    if not math.isfinite(value):
        return f"float('{value}')", _ATOM
    return repr(int(value) if value.is_integer() and abs(value) < 1e9 else value), _PRODUCT if value < 0 else _ATOM


class _Writer:
    """Users' names appear only after they are reduced to identifiers that nothing else uses."""

    def __init__(self, model: Form, values: Mapping[str, float]) -> None:
        self.model, self.values = model, values
        self.formula = Formula(narrowed_equations(model))
        self.taken = set(_TAKEN)
        self.lines: list[str] = []
        self.parameters: list[str] = []
        self.helpers: dict[str, str] = {}
        self.axes = [self.name(coordinate.name) for coordinate in model.coordinates]
        self.lines += [f"{name} = tracked(points[:, {axis}])" for axis, name in enumerate(self.axes)]
        self._passes: dict[Pins, tuple[str, list[str]]] = {}
        self._jets: dict[tuple[Pins, int, Derivative], str] = {}
        self._functions: dict[int, str] = {}

    def name(self, wanted: str) -> str:
        base = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", wanted)).strip("_")
        base = base if base.isidentifier() else "value"
        name, count = base, 1
        while name in self.taken or keyword.iskeyword(name):
            count += 1
            name = f"{base}_{count}"
        self.taken.add(name)
        return name

    def assign(self, wanted: str, code: str) -> str:
        name = self.name(wanted)
        self.lines.append(f"{name} = {code}")
        return name

    def argument(self, wanted: str, default: str = "") -> str:
        name = self.name(wanted)
        self.parameters.append(name + default)
        return name

    def _pass(self, pins: Pins) -> tuple[str, list[str]]:
        if pins not in self._passes:
            columns = list(self.axes)
            for axis, value in pins:
                columns[axis] = self.assign(
                    f"{columns[axis]}_fixed", f"tracked(torch.full_like({columns[axis]}, {float(value)!r}))"
                )
            code = f"net(torch.stack([{', '.join(columns)}], 1)).reshape(len(points), -1)"
            self._passes[pins] = self.assign("fields", code), columns
        return self._passes[pins]

    def _jet(self, pins: Pins, field: int, derivative: Derivative) -> str:
        if (pins, field, derivative) not in self._jets:
            output, columns = self._pass(pins)
            lower = self._jet(pins, field, derivative[:-1]) if derivative else ""
            code = f"derivative({lower}, {columns[derivative[-1]]})" if derivative else f"{output}[:, {field}]"
            suffix = "".join(self.axes[axis] for axis in derivative)
            self._jets[pins, field, derivative] = self.assign(f"{self.model.fields[field].name}_{suffix}", code)
        return self._jets[pins, field, derivative]

    def _read(self, jet: Jet) -> str:
        pins = dict(jet.pinned) | dict(idle_pins(self.model, jet.field))
        return self._jet(tuple(sorted(pins.items())), jet.field, derivative_of(jet.orders))

    def _input(self, symbol: sympy.Symbol) -> str:
        symbols = [coordinate.symbol for coordinate in self.model.coordinates]
        if symbol in symbols:
            return self.axes[symbols.index(symbol)]
        if jet := jet_of(symbol):
            return self._read(jet)
        if symbol.name in self.values:
            name = self.argument(symbol.name, f"={_number(self.values[symbol.name])[0]}")
            self.lines.append(f"{name} = torch.as_tensor({name}, dtype=points.dtype, device=points.device)")
            return name
        return self.argument("region" if symbol == REGION else printing.text(self.model, symbol)[:30])

    def _call(self, index: int, orders: Sequence[int], arguments: Sequence[str]) -> str:
        entry = self.model.functions[index]
        spread = [f"({argument}).expand(len(points))" for argument in arguments]
        if isinstance(entry, Table) and len(arguments) == 1:  # the caller passes any other as a function
            if index not in self._functions:
                arrays = (f"points.new_tensor({array.tolist()!r})" for array in tables.pieces(entry))
                self._functions[index] = self.assign(entry.name, ", ".join(arrays))
            function = self._function(operations.piecewise_polynomial)
            return f"{function}(*{self._functions[index]}, {orders[0]}, {spread[0]})"
        if index not in self._functions:
            self._functions[index] = self.argument(entry.name)
        inputs = [self.assign("argument", f"tracked({argument})") for argument in spread]
        code = f"{self._functions[index]}({', '.join(f'{name}[:, None]' for name in inputs)}).reshape(-1)"
        for axis in derivative_of(orders):
            code = f"derivative({code}, {inputs[axis]})"
        return code

    def _function(self, function: object) -> str:
        name = function.__name__  # type: ignore[attr-defined]
        if not inspect.isfunction(function):
            return f"torch.{name}"
        for used in (*filter(vars(operations).__contains__, function.__code__.co_names), name):
            if not inspect.ismodule(helper := getattr(operations, used)):
                self.helpers[used] = inspect.getsource(helper)
        return name

    def _code(self, index: int, operands: Sequence[tuple[str, int]]) -> tuple[str, int]:
        kind, _, detail, _ = self.formula.instructions[index]
        node, texts = self.formula.nodes[index], [text for text, _ in operands]
        if kind == "number":
            return _number(detail)
        if kind in INFIX:
            return _infix(kind, operands)
        if kind == "tensor":
            return f"points.new_tensor({_number(detail)[0]})", _ATOM
        if kind == "input":
            return self._input(node), _ATOM
        if kind == "call":
            return self._call(detail[0], detail[1], texts), _ATOM
        function = (
            self.argument(printing.text(self.model, node)[:30]) if kind == "own" else self._function(FUNCTIONS[kind])
        )
        while kind in CHAINED and len(texts) > 2:
            texts[:2] = [f"{function}({texts[0]}, {texts[1]})"]
        return f"{function}({', '.join(texts)})", _ATOM

    def outputs(self) -> list[str]:
        steps = self.formula.instructions
        uses = Counter([*self.formula.outputs, *(operand for step in steps for operand in step.operands)])
        written: list[tuple[str, int]] = []
        for index, step in enumerate(steps):
            text, level = self._code(index, [written[operand] for operand in step.operands]) if uses[index] else ("", 0)
            if index in self.formula.outputs or (step.operands and (uses[index] > 1 or len(text) > _LONG)):
                text, level = self.assign("equation" if index in self.formula.outputs else "term", text), _ATOM
            written.append((text, level))
        return [written[index][0] for index in self.formula.outputs]


def _infix(kind: str, operands: Sequence[tuple[str, int]]) -> tuple[str, int]:
    level = _LEVELS.get(kind, _TEST)
    loosest = level if kind in ("Add", "Mul") else _SUM if level == _TEST and kind not in ("And", "Or") else _ATOM
    texts = [text if inner <= loosest else f"({text})" for text, inner in operands]
    if kind == "Add":
        texts.sort(key=lambda text: text.startswith("-"))
        return texts[0] + "".join(
            f" - {text[1:]}" if text.startswith("-") else f" + {text}" for text in texts[1:]
        ), level
    if kind == "Mul" and texts[0] == "-1":
        return "-" + " * ".join(texts[1:]), level
    return (INFIX[kind][0] if kind == "Pow" else f" {INFIX[kind][0]} ").join(texts), level


def torch_source(model: Form, values: Mapping[str, float]) -> str:
    """A module that defines `residual(net, points)`. `values` are the scalar unknowns' defaults."""
    writer = _Writer(model, values)
    outputs = ", ".join(writer.outputs())
    keywords = "".join(f", {parameter}" for parameter in ["*", *writer.parameters]) if writer.parameters else ""
    body = [
        f'"""(N, equations) left sides minus right sides, at (N, coordinates) points ({", ".join(writer.axes)})."""',
        *writer.lines,
        f"return torch.stack([value.expand(len(points)) for value in [{outputs}]], 1)",
    ]
    function = f"def residual(net, points{keywords}):\n" + "".join(f"    {line}\n" for line in body)
    return "\n\n".join([_PREAMBLE, *writer.helpers.values(), function])
