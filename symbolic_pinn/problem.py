"""A compiled problem as a torch module. Lowering waits until something needs it, so `solve` pays nothing for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from symbolic_pinn import compiler
from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.build import build
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering import network, source
from symbolic_pinn.lowering.batch import Inputs, Quadratures
from symbolic_pinn.lowering.formula import Function
from symbolic_pinn.lowering.functions import Called, Interpolated
from symbolic_pinn.lowering.loss import Loss, Weights, mean_squares, require_domain
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.residual import Residual, as_points
from symbolic_pinn.lowering.unknowns import Curve, Scalar, parameters_of
from symbolic_pinn.networks.derivatives import Derivatives, eagerly
from symbolic_pinn.networks.field import FieldNetwork
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.model import Model, Table, UserFunction
from symbolic_pinn.symbolic.structure import sought

if TYPE_CHECKING:
    from symbolic_pinn.solution import Solution

Net = Callable[..., Any]


class Problem(nn.Module):
    """Equations, with whatever domain, conditions and data the text gives. Its parameters are the unknowns."""

    _like: Tensor  # follows .to(), for networks that have no weights to show a dtype

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.coordinates = tuple(coordinate.name for coordinate in model.coordinates)
        self.fields = tuple(field.name for field in model.fields)
        scalars, curves = parameters_of(self.form) if sought(model) else ([], {})
        self._scalars, self._curves = scalars, curves
        self.unknowns: dict[str, Scalar | Curve] = {scalar.name: scalar for scalar in scalars}
        self.unknowns |= {model.functions[index].name: curve for index, curve in curves.items()}
        # Lists, because a ModuleDict refuses names such as "type".
        self.fitted = nn.ModuleList(self.unknowns.values())
        given = (entry.function for entry in model.functions if isinstance(entry, UserFunction))
        self.given = nn.ModuleList(function for function in given if isinstance(function, nn.Module))
        self.register_buffer("_like", torch.empty(0), persistent=False)

    def residual(self, net: Net, points: Tensor | Mapping[str, Any]) -> Tensor:
        """(N, equations) left sides minus right sides, at (N, coordinates) points or a dict of columns."""
        points = as_points(points, self.coordinates)
        return eagerly(lambda: self._residual)(self._state(self._reader(net), points), points)

    def forward(self, net: Net, points: Tensor | Mapping[str, Any]) -> Tensor:
        """Calling the problem gives its residual."""
        return self.residual(net, points)

    def loss_terms(self, net: Net, weights: Weights = None) -> dict[str, Tensor]:
        """The mean squared errors "pde", "data", "boundary" and "initial", where they exist, weighted as in `loss`."""
        reader = self._reader(net)
        like = self._like if reader.weight is None else reader.weight
        parts = eagerly(lambda: self._loss.parts(like, weights))
        return mean_squares(parts, self._state(reader, like))

    def loss(self, net: Net, weights: Weights = None) -> Tensor:
        """The weighted sum of the terms. `weights` maps terms and labels to numbers, or is "auto"."""
        terms = list(self.loss_terms(net, weights).values())
        if not terms:
            raise UsageError("every term has weight 0", fix="give at least one of them a weight above 0")
        return torch.stack(terms).sum()

    def resample(
        self,
        interior: int | None = None,
        boundary: int | None = None,
        generator: torch.Generator | np.random.Generator | int | None = None,
    ) -> None:
        """Draw new collocation points: `interior` for the equations and `boundary` for each condition's place."""
        for name, count in (("interior", interior), ("boundary", boundary)):
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise UsageError(f"{name} is {count!r}", fix="pass a positive whole number of points")
        loss = self._loss
        if isinstance(generator, torch.Generator):
            generator = int(torch.randint(2**62, (), generator=generator, device=generator.device))
        if generator is not None:
            loss.rng = np.random.default_rng(generator)
        loss.interior, loss.boundary = interior or loss.interior, boundary or loss.boundary
        loss.resample()

    def network(self, hidden: Sequence[int] = (32, 32, 32), activation: str = "tanh", seed: int = 0) -> FieldNetwork:
        """A new network with the problem's scales, periodicity and materials built in."""
        require_domain(self.model, "network()")
        frame = network.frame_of(self.form, self.form.scales)
        return network.build(frame, self._setting.pieces, hidden, activation, seed).to(self._like)

    def solve(self, **settings: Any) -> Solution:
        """Solve the problem, leaving it unchanged. `symbolic_pinn.solution.solve` lists the settings."""
        from symbolic_pinn import solution

        return solution.solve(self.model, **settings)

    @property
    def equations(self) -> list[sympy.Eq]:
        """The canonical SymPy forms, `Eq(left - right, 0)`."""
        forms = (printing.sympy_form(self.model, term.residual) for term in self.model.equations)
        return [sympy.Eq(form, 0, evaluate=False) for form in forms]

    def latex(self) -> str:
        return printing.model_latex(self.model)

    def torch_source(self) -> str:
        """The residual as readable, standalone torch code."""
        return source.torch_source(self.form, {scalar.name: scalar.value for scalar in self._scalars})

    def __getstate__(self) -> dict[str, Any]:
        """A copy lowers itself afresh, so that nothing in it refers to the original's unknowns."""
        lazy = {name for name, member in vars(Problem).items() if isinstance(member, cached_property)}
        return {name: value for name, value in super().__getstate__().items() if name not in lazy}

    def __str__(self) -> str:
        return printing.describe(self.model)

    def __repr__(self) -> str:
        return f"<Problem for {', '.join(self.fields)} of ({', '.join(self.coordinates)})>"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _reader(self, net: Net) -> Derivatives:
        return Derivatives(net, self.coordinates, self.fields)

    def _state(self, reader: Derivatives, like: Tensor) -> Inputs:
        return Inputs(reader, [scalar(like) for scalar in self._scalars], eagerly(lambda: self._functions))

    def _values(self) -> list[float]:
        return [scalar.value for scalar in self._scalars]

    @cached_property
    def form(self) -> Form:
        """The intermediate representation, which the loss is lowered from."""
        return build(self.model)

    @cached_property
    def _setting(self) -> Quadratures:
        return Quadratures(Subdomains(self.form, self._values))

    @cached_property
    def _residual(self) -> Residual:
        return Residual(self.form, self._setting)

    @cached_property
    def _loss(self) -> Loss:
        return Loss(self.form, self._setting)

    @cached_property
    def _functions(self) -> list[Function]:
        return [
            Interpolated(entry)
            if isinstance(entry, Table)
            else Called(entry.name, entry.function if isinstance(entry, UserFunction) else self._curves[index])
            for index, entry in enumerate(self.model.functions)
        ]


def compile(
    text: str,
    *,
    coordinates: str | Sequence[str] | None = None,
    fields: str | Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    data: Any = None,
) -> Problem:
    """Compile an equation or a whole problem.

    `constants` override definitions or fix unknowns. `functions` are torch functions or modules that the text may
    call. `data` is a path, a DataFrame or a dict of arrays.
    """
    return Problem(
        compiler.compile_model(
            text, coordinates=coordinates, fields=fields, constants=constants, functions=functions, data=data
        )
    )


def compile_file(path: str | os.PathLike[str], **options: Any) -> Problem:
    """Compile a `.pde` file, with the options of `compile`."""
    return Problem(compiler.compile_path(path, **options))
