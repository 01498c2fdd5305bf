"""Tensors in `constants=`, which stay live: they may be trained, changed in place, or differ over a batch.

The loss is compiled with a symbol for each. One that the compiler needs as a number, such as a length of the domain,
is compiled with its value, and again whenever that changes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from symbolic_pinn import compiler
from symbolic_pinn.errors import Error, UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.host import on_host
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.model import Model, UserFunction
from symbolic_pinn.symbolic.resolve.options import literal
from symbolic_pinn.symbolic.units import declared_unit
from symbolic_pinn.syntax import tree


def is_batch(tensor: Tensor) -> bool:
    return tensor.dim() == 3 and tensor.shape[1:] == (1, 1)


def numbers_of(value: Any) -> Any:
    """A constant as the compiler takes it: of a batch, its first member."""
    if not isinstance(value, Tensor):
        return value
    return (value[0, 0, 0] if is_batch(value) else value.squeeze()).tolist()


def as_numbers(constants: Any) -> Any:
    """The `constants=` option for the compiler, which refuses anything but a dict."""
    if not isinstance(constants, Mapping):
        return constants
    return {name: numbers_of(value) for name, value in constants.items()}


def recompiled(
    model: Model,
    constants: Mapping[str, Any],
    functions: Mapping[str, Any] | None = None,
    lines: str = "",
    without: tuple[type, ...] = (),
) -> Model:
    """The model with further constants, functions and lines of text, and without some kinds of statement."""
    given = {f.name: f.function for f in model.functions if isinstance(f, UserFunction)} | dict(functions or {})
    options = dict(model.source.options)
    options["constants"] = {**options["constants"], **{name: literal(name, value) for name, value in constants.items()}}
    options |= {"functions": list(given), "omitted": tuple(kind.__name__ for kind in without)}
    return compiler.recompile(replace(model.source, text=model.source.text + lines, options=options), given)


def fresh_names(stem: str, model: Model) -> Iterator[str]:
    """Names that the problem does not use."""
    used = model.source.text + str(model.source.options)
    return (name for count in itertools.count() if (name := f"{stem}_now{count or ''}") not in used)


class LiveConstants(nn.Module):
    """`symbols` names the real numbers of each tensor that has symbols, and `model` is the model over them."""

    def __init__(self, model: Model, constants: Mapping[str, Any]) -> None:
        super().__init__()
        tensors = {name: value for name, value in constants.items() if isinstance(value, Tensor)}
        self.trained = [name for name, tensor in tensors.items() if isinstance(tensor, nn.Parameter)]
        self.weights = nn.ParameterList([tensors[name] for name in self.trained])
        # Not buffers, which `.to()` would replace by copies.
        self._plain = {name: tensor for name, tensor in tensors.items() if name not in self.trained}
        self.batched = [name for name, tensor in tensors.items() if is_batch(tensor)]
        if len(sizes := {len(tensors[name]) for name in self.batched} - {1}) > 1:
            raise UsageError(f"the constants are batches of {sorted(sizes)} members", fix="give each the same number")
        self.symbols: dict[str, list[str]] = {}
        self._present = (self._numbers(tensors), model)
        self.model = self._with_symbols(model, tensors)
        self._watched = self._numbers(self._numeric())

    def tensors(self) -> dict[str, Tensor]:
        return {**self._plain, **dict(zip(self.trained, self.weights, strict=True))}

    def _numeric(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors().items() if name not in self.symbols}

    @staticmethod
    def _numbers(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
        return {name: numbers_of(tensor) for name, tensor in tensors.items()}

    def _with_symbols(self, model: Model, tensors: Mapping[str, Tensor]) -> Model:
        wanted = {name: t for name, t in tensors.items() if t.is_floating_point() or t.is_complex() or is_batch(t)}
        try:
            return self._symbolic(model, wanted)
        except Error:
            found, kept = self._symbolic(model, {}), dict[str, Tensor]()
        for name, tensor in wanted.items():
            try:
                found = self._symbolic(model, kept | {name: tensor})
                kept[name] = tensor
            except Error as error:
                if tensor.requires_grad or is_batch(tensor):
                    cause = f"`{name}` must be one known number here, so it cannot be trained or be a batch"
                    fix = "pass a float, or declare it with `unknown`"
                    raise UsageError(cause, error.span, fix) from error
        return found

    def _symbolic(self, model: Model, tensors: Mapping[str, Tensor]) -> Model:
        symbols: dict[str, list[str]] = {}
        lines, constants = "", {}
        for name, tensor in tensors.items():
            guesses = [float(on_host(part).flat[0]) for part in _components(tensor)]
            symbols[name] = list(itertools.islice(fresh_names(name, model), len(guesses)))
            lines += "".join(
                f"\nunknown {each} {declared_unit(model, name)} ~ {guess!r}"
                for each, guess in zip(symbols[name], guesses, strict=True)
            )
            constants[name] = _spelled(numbers_of(tensor), iter(symbols[name]))
        # `exact` and `guess` lines take no unknowns, and the loss does not read them.
        found = recompiled(model, constants, lines=lines, without=(tree.Hint,)) if tensors else model
        if any(now.ends != before.ends for now, before in zip(found.coordinates, model.coordinates, strict=True)):
            raise UsageError("a live constant would move an end of the domain")
        self.symbols = symbols
        return found

    def values(self, like: Tensor) -> dict[str, Tensor]:
        """The value of each symbol: a number, or (B, 1) for a batch."""
        tensors = self.tensors()
        return {
            symbol: part.to(like)
            for name, symbols in self.symbols.items()
            for symbol, part in zip(symbols, _components(tensors[name]), strict=True)
        }

    def present(self) -> Model:
        """The model with the present values as numbers."""
        if (numbers := self._numbers(self.tensors())) != self._present[0]:
            self._present = numbers, recompiled(self._present[1], numbers)
        return self._present[1]

    def single(self, purpose: str) -> Model:
        if self.batched:
            raise UsageError(
                f"{purpose} takes one problem, but `{self.batched[0]}` is a batch", fix="give it one value"
            )
        return self.present()

    def refresh(self) -> bool:
        """Compiles `model` again if a tensor without symbols has changed, and says whether one had."""
        if not self._watched or self._numbers(self._numeric()) == self._watched:
            return False
        tensors = self.tensors()
        self.model = self._symbolic(self.present(), {name: tensors[name] for name in self.symbols})
        self._watched = self._numbers(self._numeric())
        return True

    def without_idle_anchors(self, form: Form) -> Form:
        """An equation that holds a constant which is not trained cannot shrink, so it needs no divisor."""
        tensors = self.tensors()
        fixed = {variable(s) for name, own in self.symbols.items() if not tensors[name].requires_grad for s in own}
        held = [block.divisors and any(expr.free_symbols & fixed for expr in block.residuals) for block in form.blocks]
        blocks = (
            replace(block, divisors=None) if idle else block for block, idle in zip(form.blocks, held, strict=True)
        )
        return replace(form, blocks=tuple(blocks)) if any(held) else form


def _components(tensor: Tensor) -> list[Tensor]:
    parts = [tensor[:, :, 0]] if is_batch(tensor) else list(tensor.flatten().unbind())
    return [half for part in parts for half in ((part.real, part.imag) if part.is_complex() else (part,))]


def _spelled(numbers: Any, names: Iterator[str]) -> str:
    """Nested numbers in the language, with a name in place of each real one."""
    if isinstance(numbers, list):
        return f"({', '.join(_spelled(each, names) for each in numbers)})"
    return f"({next(names)} + 1j*{next(names)})" if isinstance(numbers, complex) else next(names)
