"""Any expression of the language on a solved network, with its derivatives by the fitted parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.ir.experiments import entry_at
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.solver import line_integrals
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, site_values
from symbolic_pinn.solver.result import SolvedFields, SolveResult
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.calculus import total_derivative
from symbolic_pinn.symbolic.families.points import by_variant
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.features.found import Features
from symbolic_pinn.symbolic.memory import with_histories
from symbolic_pinn.symbolic.model import Context, Integral, LineIntegral, Quantity, Shifted

Given = Mapping[sympy.Basic, np.ndarray]

_CHUNK = 2**17
_MOST_BOXES = 64  # of a source that an integral's cells follow; more are a front that sweeps the domain
_NUDGE = 1e-5  # the step of a finite difference, in standard errors
_MOST_NODES = 400_000  # of an integral, at one time


def evaluate(model: Context, outcome: SolveResult, quantity: Quantity, points: np.ndarray) -> np.ndarray:
    """(points, components) values."""
    return _read(model, outcome, quantity, points, slopes=False)[..., 0]


def stderr(model: Context, outcome: SolveResult, quantity: Quantity, points: np.ndarray) -> np.ndarray:
    """(points, components) standard errors: from the parameters, and from what readings leave open in the fields."""
    if outcome.fit is None:
        return np.zeros((len(points), len(quantity.components)))
    slopes = _read(model, outcome, quantity, points, slopes=True)[..., 1:]
    for entry, sides in outcome.shifted.items():
        below, above = (evaluate(model, replace(outcome, **side._asdict()), quantity, points) for side in sides)
        slopes[..., entry] = (above - below) / (sides[1].parameters - sides[0].parameters)[entry]
    size = outcome.layout.size
    if getattr(outcome.fields, "variations", None) is not None:  # the weights of trained `functions=`
        values = evaluate(model, outcome, quantity, points)
        for column, fields in enumerate(outcome.fields.varied(_NUDGE), size):  # type: ignore[attr-defined]
            slopes[..., column] += (
                evaluate(model, replace(outcome, fields=fields), quantity, points) - values
            ) / _NUDGE
    return np.hypot(outcome.fit.stderr_of(slopes[..., :size]), np.linalg.norm(slopes[..., size:], axis=-1))


def _read(model: Context, outcome: SolveResult, quantity: Quantity, points: np.ndarray, slopes: bool) -> np.ndarray:
    if quantity.variants:
        own = dict(zip(model.variants, quantity.variants, strict=True))
        return by_variant(
            model, points, lambda variant, rows: _read(variant, outcome, own[variant], points[rows], slopes)
        )
    if not outcome.chart:
        return _reader(model, outcome, quantity).read(quantity.components, points, slopes)
    reference = outcome.chart.reference
    model = next((variant for variant in reference.variants if variant.fixed == model.fixed), reference)
    rows, quantities, places_ = zip(*outcome.chart.parts(quantity, points), strict=True)
    found = [
        _reader(model, outcome, q).read(q.components, at, slopes) for q, at in zip(quantities, places_, strict=True)
    ]
    return np.concatenate(found)[np.argsort(np.concatenate(rows))]


def _reader(model: Context, outcome: SolveResult, quantity: Quantity) -> "Reader":
    model = replace(model, integrals=quantity.integrals, functions=quantity.functions)
    model = getattr(outcome.fields, "fitted", lambda same: same)(model)  # a deep network holds trained `functions=`
    return Reader(outcome.fields, ParameterValues(model, outcome.layout, outcome.parameters), outcome.tol)


class ChartedFields:
    """The fields of a result with a chart, in the user's own coordinates."""

    def __init__(self, model: Context, outcome: SolveResult) -> None:
        self.model, self.outcome = model, outcome

    def jets(self, points: np.ndarray, jets: Sequence[atoms.Jet]) -> np.ndarray:
        model, axes = self.model, tuple(range(len(self.model.coordinates)))
        still = ({axis for axis, order in enumerate(j.orders) if order} - {*model.fields[j.field].axes} for j in jets)
        exprs = tuple(sympy.S.Zero if lacking else jet.symbol for jet, lacking in zip(jets, still, strict=True))
        return evaluate(model, self.outcome, Quantity(exprs, (len(exprs),), False, axes, (), model.functions), points)


class Reader:
    """Reads expressions off a network. Integrals are refined until they change by much less than `tol`."""

    def __init__(self, network: SolvedFields, setting: ParameterValues, tol: float) -> None:
        self.network, self.setting, self.model = network, setting, setting.model
        self._own = {unknown.symbol: index for index, unknown in enumerate(self.model.unknowns) if unknown.axes}
        if self._own:
            self.model = replace(self.model, unknowns=setting.layout.unknowns)
        self.tol = tol if tol > 0 else 1e-6

    def kernel(self, exprs: Sequence[sympy.Expr]) -> Kernel:
        symbols = set().union(*(expr.free_symbols for expr in exprs))
        integrals = [atoms.integral(index) for index in range(len(self.model.integrals))]
        return Kernel(self.model, exprs, [symbol for symbol in (*integrals, *self._own) if symbol in symbols])

    def read(
        self, exprs: Sequence[sympy.Expr], points: np.ndarray, slopes: bool, given: Given | None = None
    ) -> np.ndarray:
        """`given` has the values of further symbols at the points."""
        return self.run(self.kernel(exprs), points, slopes, given=given)

    def run(
        self,
        kernel: Kernel,
        points: np.ndarray,
        slopes: bool,
        normals: np.ndarray | None = None,
        given: Given | None = None,
    ) -> np.ndarray:
        """(points, expressions, 1 + parameters): the value, then with `slopes` its derivatives."""
        model, setting = self.model, self.setting
        width = 1 + max(setting.layout.size, self.network.sensitivities(points[:1], []).shape[2]) if slopes else 1
        if normals is None and any(atoms.normal(axis) in kernel.program.inputs for axis in model.space):
            normals = places.normals_at(model, points)
        integrals = [self._input(symbol, points, width) for symbol in kernel.inputs[len(kernel.jets) :]]
        result = np.empty((len(points), len(kernel), width))
        for start in range(0, len(points), chunk := max(1024, _CHUNK // width)):
            rows = slice(start, start + chunk)
            some = points[rows]
            inputs = np.concatenate([self._jets(kernel.jets, some, width), *(v[rows, None] for v in integrals)], axis=1)
            site = site_values(model, some, places.region_of(model, some), None if normals is None else normals[rows])
            site |= {symbol: column[rows] for symbol, column in (given or {}).items()}
            bound = kernel.bind(setting, site, inputs[..., 0].T)
            result[rows, :, 0] = kernel.values(setting, bound, len(some)).T
            if width > 1:
                result[rows, :, 1:] = kernel.total_slopes(setting, bound, inputs[..., 1:]).transpose(1, 0, 2)
        return result

    def _input(self, symbol: sympy.Symbol, points: np.ndarray, width: int) -> np.ndarray:
        """(points, width): an integral, or an unknown that each experiment has for itself."""
        if symbol not in self._own:
            return self._integral(self.model.integrals[int(symbol.name[2:])], points, width)
        entries = entry_at(self.setting.model, self._own[symbol], points)
        return np.column_stack([self.setting.parameters[entries], entries[:, None] == np.arange(width - 1)])

    def _jets(self, jets: Sequence[atoms.Jet], points: np.ndarray, width: int) -> np.ndarray:
        result = np.zeros((len(points), len(jets), width))
        for pinned in dict.fromkeys(jet.pinned for jet in jets):
            columns = [column for column, jet in enumerate(jets) if jet.pinned == pinned]
            plain, moved = [jets[column]._replace(pinned=()) for column in columns], points.copy()
            for axis, value in pinned:
                moved[:, axis] = value
            if any(field.history for field in self.model.fields):  # before the start, a history is chosen instead
                moved[:, self.model.time] = np.maximum(moved[:, self.model.time], self.model.low[self.model.time])
            result[:, columns, 0] = self.network.jets(moved, plain)
            if width > 1 and (through := self.network.sensitivities(moved, plain)).size:
                result[:, columns, 1 : 1 + through.shape[2]] = through
        return result

    def _integral(self, integral: Integral, points: np.ndarray, width: int) -> np.ndarray:
        """(points, width): the integral at each point's time and parameters."""
        if isinstance(integral, LineIntegral):
            term = nonlocal_terms(self.model, [atoms.integral(self.model.integrals.index(integral))])[-1]
            return line_integrals.summed(self.model, term.stencil(self.model), self.read, points, width, self.tol)
        if isinstance(integral, Shifted):
            return self._shifted(integral, points, width)
        if self.model.variants:
            return by_variant(self.model, points, lambda own, rows: self._over(own, integral, points[rows], width))
        return self._over(self.model, integral, points, width)

    def _over(self, domain: Context, integral: Integral, points: np.ndarray, width: int) -> np.ndarray:
        kernel, outer = self.kernel([integral.integrand]), points.copy()
        for axis, value in integral.place.pinned:
            outer[:, axis] = value
        outer[:, domain.space] = 0.0
        times, back = np.unique(outer, axis=0, return_inverse=True)
        found, pinned = FeatureFinder(domain, [integral.integrand], integral.place), integral.place.pinned
        free = [axis for axis in range(outer.shape[1]) if axis not in (*domain.space, *dict(pinned))]
        if moving := [axis for axis in free if found.moves_along(axis)]:
            pins = (tuple(sorted([*pinned, *((axis, float(at[axis])) for axis in moving)])) for at in times)
            fixed = (replace(integral, place=replace(integral.place, pinned=own)) for own in pins)
            parts = [self._over(domain, each, at[None], width) for each, at in zip(fixed, times, strict=True)]
            return np.concatenate(parts)[back.ravel()]
        features = [found(self.setting.scalars, self.setting.given), *self._sources]
        totals = np.zeros((len(times), width))
        open_, order, pieces = np.arange(len(times)), 8 if len(self.model.space) <= 3 else 4, 1
        while len(open_):
            boxes = places.cells(domain, integral.place, pieces, features)
            rule = places.rule_on_cells(domain, integral.place, order, boxes, [integral.integrand])
            finer, sizes = self._sums(kernel, rule, times[open_], width)
            settled = np.abs(finer[:, 0] - totals[open_, 0]) <= 0.05 * self.tol * sizes
            totals[open_] = finer
            open_ = open_[~settled & np.isfinite(sizes)] if pieces > 1 or order > 8 else open_
            order, pieces = (order, 2 * pieces) if len(self.model.space) <= 3 and pieces < 16 else (2 * order, pieces)
            if len(rule.points) * 2 ** min(len(self.model.space), 4) > _MOST_NODES or order > 256:
                break
        return totals[back.ravel()]

    @cached_property
    def _sources(self) -> list[Features]:
        """The features of the problem's own terms, around which its fields vary as sharply."""
        terms = (*getattr(self.model, "equations", ()), *getattr(self.model, "conditions", ()))
        finders = (FeatureFinder(self.model, [term.residual], term.place) for term in terms)
        found = (finder(self.setting.scalars, self.setting.given) for finder in finders)
        return [each for each in found if len(each.boxes) <= _MOST_BOXES]

    def _shifted(self, entry: Shifted, points: np.ndarray, width: int) -> np.ndarray:
        position, moved = self.read([entry.position], points, width > 1)[:, 0], points.copy()
        moved[:, entry.axis] = position[:, 0]
        operand = with_histories(self.model, entry.integrand) if entry.axis == self.model.time else entry.integrand
        values = self.read([operand], moved, width > 1)[:, 0]
        if position[:, 1:].any():
            slope = total_derivative(operand, entry.axis, [c.symbol for c in self.model.coordinates])
            values[:, 1:] += self.read([slope], moved, slopes=False)[:, 0] * position[:, 1:]
        return values

    def _sums(
        self, kernel: Kernel, rule: places.Samples, times: np.ndarray, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rule's sums at each of the points `times`, and those of the integrand's absolute value."""
        sums, sizes, count = np.zeros((len(times), width)), np.zeros(len(times)), max(1, len(rule.points))
        for start in range(0, len(times), chunk := max(1, _CHUNK // count)):
            some = times[start : start + chunk]
            points = np.repeat(some, len(rule.points), axis=0)
            points[:, self.model.space] = np.tile(rule.points[:, self.model.space], (len(some), 1))
            normals = None if rule.normals is None else np.tile(rule.normals, (len(some), 1))
            values = self.run(kernel, points, width > 1, normals).reshape(len(some), len(rule.points), width)
            sums[start : start + chunk] = rule.weights @ values
            sizes[start : start + chunk] = np.abs(values[..., 0]) @ rule.weights
        return sums, sizes
