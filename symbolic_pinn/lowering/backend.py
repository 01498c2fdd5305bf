"""A form's lowered parts, each made when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.sliding import refuse_events, refuse_sliding
from symbolic_pinn.ir.true_ends import over_true_places, quantity_with_true_ends, with_true_ends
from symbolic_pinn.lowering import grid, residual
from symbolic_pinn.lowering.entries import in_loss
from symbolic_pinn.lowering.formula import Function
from symbolic_pinn.lowering.functions import Called
from symbolic_pinn.lowering.host import as_tensor
from symbolic_pinn.lowering.loss import Loss
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.residual import LoweredQuantity, PointExpressions
from symbolic_pinn.lowering.sampling import KeptPoints, require_domain
from symbolic_pinn.lowering.tables import Interpolated
from symbolic_pinn.lowering.unknowns import Curve
from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.families.variants import joined_quantity
from symbolic_pinn.symbolic.model import Place, Quantity, Table, UserFunction

T = TypeVar("T")

_QUANTITIES = 256  # lowered expressions that are kept
_TRIAL_POINTS = 64
_WORDS = {
    "periodic": "the fields and their slopes repeat",
    "interface": "fields and fluxes are continuous between materials",
    "jump": "the flux jumps by the load",
    "orthogonality": "each mode is orthogonal to those before it",
}


class TorchBackend:
    """`unknowns` names the scalars, and `functions` evaluates the functions, as `FormulaInputs` lists them.

    `traced` holds what a compiled step last prepared the kept points for.
    """

    def __init__(
        self, form: Form, curves: Mapping[int, Curve], values: Callable[[], Sequence[Tensor]], kept: KeptPoints
    ) -> None:
        form = with_true_ends(form) if form.mapped else form
        self._sampled = over_true_places(form) if form.mapped else form
        self.form, self.pieces, self.unknowns, self._kept = form, Subdomains(form, values), form.vector.names, kept
        self.functions: list[Function] = [
            Interpolated(entry)
            if isinstance(entry, Table)
            else Called(entry.name, entry.function if isinstance(entry, UserFunction) else curves[index])
            for index, entry in enumerate(form.functions)
        ]
        self.traced: tuple[Any, ...] = ()
        self._parts: dict[str, Any] = {}
        self._quantities: dict[str, LoweredQuantity] = {}

    def _part(self, name: str, make: Callable[[], T]) -> T:
        if name not in self._parts:
            refuse_events(self.form)
            if name == "loss":
                refuse_sliding(self.form)
            self._parts[name] = make()
        return self._parts[name]

    def equations(self) -> PointExpressions:
        return self._part("equations", lambda: residual.equations(self.form, self.pieces))

    def loss(self) -> Loss:
        return self._part("loss", lambda: Loss(self._sampled, self.pieces, self._kept))

    def fields(self) -> PointExpressions:
        still = (0,) * len(self.form.coordinates)
        values = [Jet(field, still).symbol for field in range(len(self.form.fields))]
        return self._part("fields", lambda: PointExpressions(self.form, self.pieces, values, [None] * len(values), 1))

    def grid_axes(self) -> list[grid.GridAxis]:
        require_domain(self.form, "a grid")
        for c in (c for c in self.form.coordinates if c.mapped):
            raise UsageError(f"a grid needs numbers for the ends of {c.name}", c.span, "use residual(net, points)")
        return grid.grid_axes(self.form)

    def quantity(self, text: str, read: Callable[[], Quantity]) -> LoweredQuantity:
        if text not in self._quantities:
            if len(self._quantities) >= _QUANTITIES:
                self._quantities.clear()
            quantity = joined_quantity(self.form, read())
            quantity = quantity_with_true_ends(self.form, quantity) if self.form.mapped else quantity
            self._quantities[text] = LoweredQuantity(self.form, self.pieces, quantity)
        return self._quantities[text]

    def trial(self, like: Tensor) -> tuple[Tensor, list[ChannelPlan]]:
        """Some points of the domain, and the derivatives that the equations need."""
        points = places.sample(self.form, Place(), _TRIAL_POINTS, np.random.default_rng(0)).points
        lowered = Lowered(self.form, residual.narrowed_equations(self.form))
        return as_tensor(points).to(like), [read.plan for read in lowered.reads]

    def describe(self) -> str:
        """The name of each entry of a batch, beside the line that it comes from."""
        lines = {}
        for block in in_loss(self._sampled):
            span = block.span
            own = span.text[span.column - 1 : span.column - 1 + span.length] if span else ""
            text = _WORDS.get(block.kind, own.removeprefix(f"{block.name}:").strip())
            lines[block.name] = "".join(c if c.isprintable() else " " for c in f'"{block.name}": {text}')
        return "\n".join(f"{'batch' * (index == 0):<13}{line}" for index, line in enumerate(lines.values()))
