"""A compiled problem as a torch module. Lowering waits until something needs it, so `solve` pays nothing for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from symbolic_pinn import compiler
from symbolic_pinn.constants import LiveConstants, as_numbers
from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.balance import Scaling
from symbolic_pinn.ir.build import build
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.orthogonality import refuse_varying_eigenvalue
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.lowering import migration, network, source, state
from symbolic_pinn.lowering.backend import TorchBackend
from symbolic_pinn.lowering.batch import FormulaInputs
from symbolic_pinn.lowering.functions import roughly
from symbolic_pinn.lowering.grid import GridValues
from symbolic_pinn.lowering.host import as_tensor, is_traced, on_host, untraced
from symbolic_pinn.lowering.points import as_points
from symbolic_pinn.lowering.residual import LoweredQuantity
from symbolic_pinn.lowering.sampling import KeptPoints, Seed, require_counts, require_domain, rng_of
from symbolic_pinn.lowering.unknowns import Curve, Scalar, parameters_of, restart
from symbolic_pinn.lowering.weights import Weights
from symbolic_pinn.networks.channels import VALUES
from symbolic_pinn.networks.derivatives import Derivatives
from symbolic_pinn.networks.field import FieldNetwork
from symbolic_pinn.reference import Reference
from symbolic_pinn.symbolic import printing, tables
from symbolic_pinn.symbolic.model import Model, UserFunction
from symbolic_pinn.symbolic.units import unit_of

if TYPE_CHECKING:
    from symbolic_pinn.solution import Solution

Net = Callable[..., Any]
Points = Tensor | Mapping[str, Any]


class Problem(nn.Module):
    """Equations, with whatever domain, conditions and data the text gives. Its parameters are the unknowns."""

    _like: Tensor  # follows .to(), for networks that have no weights to show a dtype

    def __init__(self, model: Model, constants: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.coordinates = tuple(coordinate.name for coordinate in model.coordinates)
        self.fields = tuple(field.name for field in model.fields)
        self._scalars, self._curves = parameters_of(ParameterVector.of(model))
        sought: list[Scalar | Curve] = [*self._scalars, *self._curves.values()]
        self._unknowns = {each.name: each for each in sought}
        for name, each in self._unknowns.items():
            each.unit = unit_of(model, name)
        self.fitted = nn.ModuleList(self._unknowns.values())
        given = [entry for entry in model.functions if isinstance(entry, UserFunction)]
        modules = {entry.name: entry.function for entry in given if isinstance(entry.function, nn.Module)}
        self.given = nn.ModuleList(modules.values())
        self.live = LiveConstants(model, constants or {})
        self._keys = {f"given.{index}": f"functions.{name}" for index, name in enumerate(modules)}
        self._keys |= {f"live.weights.{index}": f"constants.{name}" for index, name in enumerate(self.live.trained)}
        self.register_buffer("_like", torch.empty(0), persistent=False)
        self.register_state_dict_post_hook(_write_state)
        self.register_load_state_dict_pre_hook(_read_state)
        self._kept, self._started = KeptPoints(), False
        self._backend: TorchBackend | None = None
        self._reference: tuple[object, Reference] | None = None

    @property
    def model(self) -> Model:
        """The problem as its text states it, with the constants' present values."""
        return self.live.present()

    @property
    def form(self) -> Form:
        """The intermediate representation, which the loss is lowered from."""
        return self._lowered().form

    @property
    def unknowns(self) -> dict[str, Scalar | Curve]:
        """The unknown numbers and functions, by name."""
        if self._unknowns and not self._started:
            self._lowered()
        return self._unknowns

    def residual(self, net: Net, points: Points) -> Tensor:
        """(N, equations) left sides minus right sides, at (N, coordinates) points or a dict of columns."""
        backend, reader = self._lowered(), self._reader(net)
        points = as_points(points, self.coordinates, self._kind(reader))
        return untraced(TorchBackend.equations, backend)(self._inputs(reader, points), points)

    def forward(self, net: Net, points: Points) -> Tensor:
        """Calling the problem gives its residual."""
        return self.residual(net, points)

    def grid_residual(self, values: Tensor) -> Tensor:
        """(B, equations, n1, n2, ...) residuals of (B, fields, n1, n2, ...) values on a regular grid over the box."""
        backend = self._lowered()
        grid = GridValues(values, untraced(TorchBackend.grid_axes, backend), self.fields)
        found = untraced(TorchBackend.equations, backend)(self._inputs(grid, grid.points), grid.points)
        return found.expand(max(len(values), found.shape[:-2].numel()), -1, -1).mT.unflatten(2, grid.counts)

    def sample(
        self, interior: int | None = None, boundary: int | None = None, data: int | None = None, generator: Seed = None
    ) -> dict[str, Tensor]:
        """A batch: (N, coordinates) points for each equation and condition, and rows for each `data` line."""
        require_counts(interior=interior, boundary=boundary, data=data)
        require_domain(self.form, "sample()")
        counts = interior or self._kept.interior, boundary or self._kept.boundary
        return self._lowered().loss().entries.sample(*counts, data, rng_of(generator), self._like)

    def resample(self, interior: int | None = None, boundary: int | None = None, generator: Seed = None) -> None:
        """Draws the points that `loss` keeps: `interior` for the equations and `boundary` for each other place."""
        self._kept.update(interior, boundary, generator)
        loss = self._lowered().loss()
        loss.resample()
        if traced := self._lowered().traced:  # a compiled step cannot make its own tensors
            self._prepare(*traced)

    def residuals(self, net: Net, batch: Mapping[str, Any]) -> dict[str, Tensor]:
        """Each entry's (N, components) left sides minus right sides. Readings are divided by their stated noise."""
        loss, reader = untraced(TorchBackend.loss, self._lowered()), self._reader(net)
        like = self._kind(reader, batch)
        return loss.residuals(self._inputs(reader, like), like, batch)

    def loss_terms(
        self, net: Net, weights: Weights = None, batch: Mapping[str, Any] | None = None, scaled: bool = True
    ) -> dict[str, Tensor]:
        """The mean squared errors "pde", "data", "boundary" and "initial", where they exist, weighted as in `loss`."""
        loss, reader = untraced(TorchBackend.loss, self._lowered()), self._reader(net)
        scaling: Scaling = "always" if isinstance(weights, str) else "unless near 1" if scaled else "never"
        like = self._kind(reader, batch)
        inputs = self._inputs(reader, like)
        if batch is None and is_traced():
            module = net if isinstance(net, nn.Module) else None
            untraced(Problem._prepare, self, module, like.dtype, like.device, scaling != "never")
        elif batch is None:
            loss.prepare(like, scaling != "never", inputs)
        return loss.terms(inputs, like, weights, batch, scaling)

    def loss(
        self, net: Net, weights: Weights = None, batch: Mapping[str, Any] | None = None, scaled: bool = True
    ) -> Tensor:
        """The sum of the terms, on a batch or on the kept points.

        `weights` maps terms and entries to numbers or to (N,) tensors. Unless `scaled` is False, residuals in real
        units are divided by their characteristic sizes.
        """
        terms = list(self.loss_terms(net, weights, batch, scaled).values())
        if not terms:
            raise UsageError("the loss has no term", fix="keep an entry in the batch, and give it a weight above 0")
        return torch.stack(terms).sum()

    def evaluate(self, net: Net, expr: str, points: Points | None = None) -> Tensor:
        """An expression of the language, differentiable: (N,) for a scalar, and further axes for a vector or a tensor.

        One that depends on no coordinate, such as an integral in a steady problem, needs no points and has no N.
        """
        if not isinstance(expr, str):
            raise UsageError(f"the expression must be text, not {type(expr).__name__}", fix='write it like "u_x"')
        self._lowered()
        quantity, reader = untraced(Problem._quantity, self, expr), self._reader(net)
        if points is None and quantity.needed:
            raise UsageError(f"`{expr}` depends on {', '.join(quantity.needed)}", fix="pass the points to read it at")
        at = as_points({} if points is None else points, self.coordinates, self._kind(reader), quantity.spare)
        values = quantity(self._inputs(reader, at), at)
        return values.squeeze(-1 - len(quantity.shape)) if points is None else values

    def error(self, net: Net) -> dict[str, float]:
        """Each field's L2 error relative to its standard deviation, as `solve` measures it.

        The truth is the `exact` lines, or else the problem solved at the unknowns' present values.
        """
        model, backend, reader = self.live.single("error()"), self._lowered(), self._reader(net)
        require_domain(model, "error()")
        # A plain function may close over anything, so with one the reference is never kept.
        changing = any(isinstance(entry, UserFunction) for entry in model.functions)
        key = object() if changing else (model, [on_host(each.raw).tolist() for each in self._unknowns.values()])
        if self._reference is None or self._reference[0] != key:
            self._reference = key, Reference(model, self._unknowns)
        points = as_tensor(self._reference[1].points).to(self._kind(reader))
        with torch.no_grad():
            found = on_host(backend.fields()(self._inputs(reader, points), points))
        return self._reference[1].errors(found, backend.form.gauged)

    def explain(self, net: Net) -> str:
        """How the network's derivatives are taken and, if by autograd, which operation is the reason."""
        reader = self._reader(net)
        points, plans = self._lowered().trial(self._kind(reader))
        return "\n".join(dict.fromkeys(reader.explain(points, plan) for plan in plans or [VALUES]))

    def network(self, hidden: Sequence[int] = (32, 32, 32), activation: str = "tanh", seed: int = 0) -> FieldNetwork:
        """A new network with the problem's scales, periodicity and materials built in."""
        require_domain(self.form, "network()")
        frame = network.frame_of(self.form, self.form.scales)
        return network.build(frame, self._lowered().pieces, hidden, activation, seed).to(self._like)

    def solve(self, **settings: Any) -> Solution:
        """Solve the problem, leaving it unchanged. `symbolic_pinn.solution.solve` lists the settings."""
        from symbolic_pinn import solution

        return solution.solve(self.live.single("solve()"), **settings)

    @property
    def equations(self) -> list[sympy.Eq]:
        """The canonical SymPy forms, `Eq(left - right, 0)`."""
        forms = (printing.sympy_form(self._shown, term.residual) for term in self._shown.equations)
        return [sympy.Eq(form, 0, evaluate=False) for form in forms]

    def latex(self) -> str:
        return printing.model_latex(self._shown)

    def torch_source(self) -> str:
        """The residual as readable, standalone torch code."""
        pairs = zip(self.form.vector.names, self._values(), strict=True)
        return source.torch_source(self.form, {name: float(on_host(value).flat[0]) for name, value in pairs})

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps the points, and lowers itself afresh so that nothing in it refers to the original's unknowns."""
        return super().__getstate__() | {"_backend": None, "_reference": None}

    def __str__(self) -> str:
        return f"{printing.describe(self._shown)}\n{self._lowered().describe()}"

    def __repr__(self) -> str:
        return f"<Problem for {', '.join(self.fields)} of ({', '.join(self.coordinates)})>"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    @property
    def _shown(self) -> Model:
        return self.live.model if self.live.batched else self.model

    def _reader(self, net: Net) -> Derivatives:
        return Derivatives(net, self.coordinates, self.fields)

    def _kind(self, reader: Derivatives, batch: Any = None) -> Tensor:
        """A tensor with the dtype and device to compute in: the network's, else the batch's, else the problem's."""
        given = [reader.weight, *(batch.values() if isinstance(batch, Mapping) else ()), self._like]
        return [each for each in given if isinstance(each, Tensor) and each.is_floating_point()][0]

    def _values(self, like: Tensor | None = None) -> list[Tensor]:
        """The values of the form's unknowns, among which are the symbols of the live constants."""
        like = torch.empty(0, dtype=torch.float64, device="cpu") if like is None else like
        values = {scalar.name: scalar(like) for scalar in self._scalars} | self.live.values(like)
        return [values[name] for name in self._lowered().unknowns]

    def _inputs(self, read: Callable[..., list[Tensor]], like: Tensor) -> FormulaInputs:
        return FormulaInputs(read, self._values(like), self._lowered().functions)

    def _lowered(self) -> TorchBackend:
        untraced(Problem._lower, self)
        assert self._backend is not None
        return self._backend

    def _lower(self) -> None:
        if self.live.refresh():
            self._backend, self._kept.arrays = None, None
        if self._backend is not None:
            return
        model = self.live.model
        refuse_varying_eigenvalue(model)
        pairs = zip(model.functions, tables.known_functions(model), strict=True)
        form = build(model, [roughly(f, self._like) if isinstance(f, UserFunction) else known for f, known in pairs])
        if not self._started and np.isfinite(form.high - form.low).all():
            restart(form.vector, self._scalars, self._curves)
        self._started = True
        self._backend = TorchBackend(self.live.without_idle_anchors(form), self._curves, self._values, self._kept)

    def _prepare(self, net: nn.Module | None, dtype: torch.dtype, device: torch.device, divided: bool) -> None:
        """Makes the kept points' tensors for a compiled step, with rules refined for its network if that is known."""
        backend, like = self._lowered(), torch.empty(0, dtype=dtype, device=device)
        backend.traced = net, dtype, device, divided
        backend.loss().prepare(like, divided, None if net is None else self._inputs(self._reader(net), like))

    def _quantity(self, expr: str) -> LoweredQuantity:
        return self._lowered().quantity(expr, lambda: compiler.quantity(self.live.model, expr))


def _write_state(problem: Problem, saved: state.State, prefix: str, metadata: Any) -> None:
    state.write(saved, prefix, problem.unknowns, problem._keys)


def _read_state(problem: Problem, saved: state.State, prefix: str, *details: Any) -> None:
    if migration.is_old(saved, prefix):
        migration.upgrade(saved, prefix, problem.form, problem.unknowns)
        saved.update({f"{prefix}live.weights.{i}": each.detach() for i, each in enumerate(problem.live.weights)})
    _, _, missing, *_ = details
    state.read(saved, prefix, problem.unknowns, problem._keys, missing)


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

    `constants` override definitions or fix unknowns, and a tensor among them stays live. `functions` are torch
    functions or modules that the text may call. `data` is a path, a DataFrame or a dict of arrays.
    """
    options = {"coordinates": coordinates, "fields": fields, "functions": functions, "data": data}
    return Problem(compiler.compile_model(text, constants=as_numbers(constants), **options), constants)


def compile_file(
    path: str | os.PathLike[str], *, constants: Mapping[str, Any] | None = None, **options: Any
) -> Problem:
    """Compile a `.pde` file, with the options of `compile`."""
    return Problem(compiler.compile_path(path, constants=as_numbers(constants), **options), constants)
