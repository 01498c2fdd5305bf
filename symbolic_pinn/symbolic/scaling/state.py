"""A stand-in for the solution, of the right size, on which terms can be weighed."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import TARGET, Call, Jet, integral, jet_of, jets_in, variable
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Function, Program
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.features.found import shares
from symbolic_pinn.symbolic.model import LineIntegral, Model, Place, Shifted, UnknownFunction
from symbolic_pinn.symbolic.probing import Probe, Sites, scatter
from symbolic_pinn.symbolic.structure import sought

_FEWEST = 16  # points, from which on they are a sample of a place
_LONE = 2.0  # times the largest value: a sum below this is that of the tail of a peak
_MOST_BOXES, _IN_BOX = 16, 128


def typical(values: np.ndarray) -> float:
    """The mean size of the finite values; 0 if there are none."""
    finite = np.abs(values[np.isfinite(values)])
    return float(finite.sum() / finite.size) if finite.size else 0.0


class StandIn:
    """Each field as shift ± scale, and each unknown as its magnitude. A scale of 0 is one that is not known yet.

    `rates[field, axis]` is the share of its scale by which a field changes per unit of a coordinate.
    """

    def __init__(self, model: Model, functions: Sequence[Function | None] | None = None) -> None:
        self.model, self.probe = model, Probe(model, functions)
        self.lengths = self.probe.high - self.probe.low
        self.shift, self.scale = np.zeros(len(model.fields)), np.zeros(len(model.fields))
        self.rates = np.tile(2 / self.lengths, (len(model.fields), 1))
        self.sought = sought(model)
        self.unknowns: dict[sympy.Symbol, float] = {}
        self._symbols = {variable(unknown.name) for unknown in self.sought}
        self._scatter: dict[tuple[Jet, int], np.ndarray] = {}

    def extended(self, sizes: Sequence[float]) -> "StandIn":
        """With further fields of these sizes, about 0."""
        wider = copy(self)
        wider.shift, wider.scale = np.append(self.shift, np.zeros(len(sizes))), np.append(self.scale, sizes)
        wider.rates = np.vstack([self.rates, np.tile(2 / self.lengths, (len(sizes), 1))])
        return wider

    def localized(self, expr: sympy.Expr) -> sympy.Expr:
        """Integrals as their integrands times the domain's size, and unknown functions as constants."""
        model = self.model
        for index, entry in reversed(list(enumerate(model.integrals))):
            if isinstance(entry, Shifted):
                expr = expr.xreplace({integral(index): self._elsewhere(entry)})
                continue
            if isinstance(entry, LineIntegral):  # the variable at a third of the way, clear of a singular limit
                c = model.coordinates[entry.axis]
                window = {-sympy.oo: c.low, sympy.oo: c.high}
                low, high = (rounded(window[end]) if end in window else end for end in (entry.low, entry.high))
                variable_at = {c.symbol: (2 * low + high) / 3}
                typical_value = entry.integrand.xreplace({**variable_at, TARGET: c.symbol})
                expr = expr.xreplace({integral(index): (high - low) * typical_value})
                continue
            extents = [self.lengths[axis] for axis in model.space if axis not in dict(entry.place.pinned)]
            measure = np.prod(extents) ** (1 - entry.place.boundary / max(1, len(extents)))
            expr = expr.xreplace({integral(index): rounded(measure) * entry.integrand})
        calls = [(call, model.functions[call.index]) for call in expr.atoms(Call)] if model.functions else []
        constants = {c: 0 if any(c.orders) else variable(f.name) for c, f in calls if isinstance(f, UnknownFunction)}
        return sympy.S(expr.xreplace(constants))

    def _elsewhere(self, entry: Shifted) -> sympy.Expr:
        """A delayed field as one at the start, so that it does not cancel against its present value."""
        jet = jet_of(entry.integrand) if entry.integrand.is_Symbol and entry.axis == self.model.time else None
        start = (entry.axis, float(self.probe.low[entry.axis]))
        return jet._replace(pinned=(*jet.pinned, start)).symbol if jet else entry.integrand

    def unsettled(self, expr: sympy.Basic) -> set[sympy.Symbol]:
        """The unknowns in the expression that have no magnitude yet."""
        return (expr.free_symbols & self._symbols) - self.unknowns.keys()

    def rate(self, jet: Jet) -> float:
        return float((self.rates[jet.field] ** jet.orders).prod()) if any(jet.orders) else 1.0

    def values(self, program: Program, sites: Sites, varied: bool = True) -> dict[sympy.Basic, Any]:
        """The program's fields and unknowns. Unless `varied`, each field is constant at its shift."""
        given: dict[sympy.Basic, Any] = {}
        for symbol in program.inputs:
            if jet := jet_of(symbol):
                level = np.float64(0.0) if any(jet.orders) else self.shift[jet.field]
                given[symbol] = level + self._variation(jet, len(sites)) if varied else level
            elif symbol in self._symbols:
                given[symbol] = np.float64(self.unknowns.get(symbol, 0.0))
        return given

    def run(self, program: Program, sites: Sites, varied: bool = True) -> np.ndarray:
        return self.probe.run(program, sites, self.values(program, sites, varied))

    def _variation(self, jet: Jet, count: int) -> np.ndarray:
        if (jet, count) not in self._scatter:
            self._scatter[jet, count] = scatter(jet.symbol.name, count)
        return self.scale[jet.field] * self.rate(jet) * self._scatter[jet, count]


class Linearized:
    """An expression with its slopes against each derivative of a field."""

    def __init__(self, state: StandIn, expr: sympy.Expr, sites: Sites) -> None:
        self.state, self.sites, self.expr = state, sites, state.localized(expr)
        self.jets = jets_in(self.expr)
        slopes = [partial_derivative(self.expr, jet.symbol) for jet in self.jets]
        self.fields = {jet.field for jet in self.jets}
        self.linear = not jets_in(*slopes)
        self.value, self.slopes = Program([self.expr]), Program(slopes)

    def forcing(self) -> np.ndarray:
        """The value at each point while every field rests at its shift. Half of them share a peak that all miss."""
        values = self.state.run(self.value, self.sites, varied=False)[0]
        sizes = np.abs(np.nan_to_num(values))
        if len(sizes) < _FEWEST or sizes.sum() > _LONE * sizes.max() or not len(self._narrow[0]):
            return values
        sites, weights = self._narrow
        missed = typical(weights * self.state.run(self.value, sites, varied=False)[0])
        return values + 2 * missed * (np.arange(len(values)) % 2)

    @cached_property
    def _narrow(self) -> tuple[Sites, np.ndarray]:
        """Points in the narrow features, and weights by which their mean is that over the whole place."""
        model, points = self.state.model, self.sites.points
        if self.sites.normals is not None or model.variants or not np.isfinite(model.high - model.low).all():
            return Sites(model, points[:0]), np.zeros(0)
        flat = tuple((axis, float(column[0])) for axis, column in enumerate(points.T) if not np.ptp(column))
        found = FeatureFinder(model, [self.expr], Place(flat))()
        boxes = found.boxes[:: len(found.boxes) // _MOST_BOXES + 1]
        inside = np.random.default_rng(0).uniform(boxes[:, 0], boxes[:, 1], (_IN_BOX, *boxes[:, 0].shape))
        volumes = shares(boxes, found.extent).prod(axis=1) * len(found.boxes)
        return Sites(model, inside.reshape(-1, points.shape[1])), np.tile(volumes, _IN_BOX)

    def responses(self) -> dict[int, np.ndarray]:
        """For each of its fields, the change in the expression at each point for a unit by which the field varies."""
        result = {index: np.zeros(len(self.sites)) for index in self.fields}
        for jet, row in zip(self.jets, self.state.run(self.slopes, self.sites), strict=True):
            result[jet.field] += np.abs(row) * self.state.rate(jet)
        return result

    def change(self, responses: dict[int, np.ndarray], fields: Iterable[int]) -> np.ndarray:
        """The change at each point as some of the fields vary by their scales."""
        return sum((self.state.scale[index] * responses[index] for index in fields), np.zeros(len(self.sites)))
