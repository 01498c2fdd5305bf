"""The shift and scale of each field and the magnitude of each unknown, found before solving.

Values in conditions and readings come first. What they leave open follows from the balance of terms: a field varies
by as much as it takes to answer the forces on it. Every step is covariant under a change of units.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import REGION, variable
from symbolic_pinn.symbolic.expr.program import Function, Program
from symbolic_pinn.symbolic.model import Model, Place, Term
from symbolic_pinn.symbolic.probing import Sites
from symbolic_pinn.symbolic.scaling.readings import field_readings, slopes, thinned
from symbolic_pinn.symbolic.scaling.state import Linearized, StandIn, typical
from symbolic_pinn.symbolic.scaling.unknowns import settle_unknowns
from symbolic_pinn.symbolic.structure import CoupledSystem, blocks, governing

_SWEEPS = 40  # of the damped iteration for the scales of a nonlinear system
_RUNAWAY = 1e20  # the growth of a scale that ends it, before an overflow can pass for a balance
_ROUND_OFF = 1e-13  # of a field's level: a smaller variation is none
_DENSE = 32  # fields in a system whose eigenvalues are cheap
_SETTLED = 0.1  # a scale that changes by less is good enough
_FLAT = 0.05  # of the rate that the domain's size suggests: readings that vary more slowly say nothing of it


@dataclass(frozen=True, eq=False)
class Scales:
    """Field i is expected within about field_shift[i] ± field_scale[i]. `lengths` are the domain's extents.

    The fields in `forced` have a source or a condition that varies. Its lobes may cancel, and leave far less than the
    scale.
    """

    field_shift: np.ndarray
    field_scale: np.ndarray
    lengths: np.ndarray
    unknowns: Mapping[str, float]
    forced: frozenset[int]
    _state: StandIn = field(repr=False)

    def size(self, expr: sympy.Expr, place: Place | None = None) -> float:
        """By how much the expression changes as the fields vary by their scales; its own size if it has no field."""
        sites = self._state.probe.sites(place or Place())
        term = Linearized(self._state, expr, sites)
        with np.errstate(all="ignore"):
            return typical(term.change(term.responses(), term.fields)) or typical(term.forcing()) or 1.0

    def forcing(self, expr: sympy.Expr, points: np.ndarray, normals: np.ndarray | None) -> float:
        """The expression's size at some points while each field rests at its shift."""
        with np.errstate(all="ignore"):
            return typical(Linearized(self._state, expr, Sites(self._state.model, points, normals)).forcing())

    def extended(self, sizes: Sequence[float]) -> "Scales":
        """With further fields of these sizes, about 0."""
        state = self._state.extended(sizes)
        return replace(self, field_shift=state.shift, field_scale=np.append(self.field_scale, sizes), _state=state)


def estimate(model: Model, functions: Sequence[Function | None] | None = None) -> Scales:
    """`functions` evaluate `model.functions` on arrays; without them a user's own function counts as 1."""
    state = StandIn(model, functions)
    state.unknowns = {variable(u.name): abs(u.guess) for u in state.sought if u.guess}
    with np.errstate(all="ignore"):
        estimator = _Estimator(state)
        estimator.run()
        return Scales(state.shift, state.scale, state.lengths, _within_bounds(state), estimator.forced(), state)


def _within_bounds(state: StandIn) -> dict[str, float]:
    sizes = {}
    for unknown in state.sought:
        least, most = max(unknown.low, -unknown.high, 0.0), max(unknown.high, -unknown.low)
        sizes[unknown.name] = state.unknowns[variable(unknown.name)] = min(
            max(state.unknowns[variable(unknown.name)], least), most
        )
    return sizes


def _perron_root(gains: np.ndarray) -> float:
    """The spectral radius of a matrix that is not negative; of a large one, roughly, by the power method."""
    if len(gains) <= _DENSE:
        return float(np.abs(np.linalg.eigvals(gains)).max()) if len(gains) > 1 else 0.0
    (rows, columns), growth = np.nonzero(gains), []
    vector: np.ndarray = np.ones(len(gains))
    for _ in range(2 * _DENSE):
        vector = np.bincount(rows, gains[rows, columns] * vector[columns], len(gains))
        growth.append(vector.max())
        vector = vector / (growth[-1] or 1.0)
    return float(np.exp(np.log(growth[_DENSE:]).mean()))


class _Estimator:
    def __init__(self, state: StandIn) -> None:
        self.state, model = state, state.model
        self.readings = field_readings(state)
        self.equations = {term: self._linearized(term) for term in model.equations}
        self.conditions = [self._linearized(term) for term in model.conditions] + self._loads() + self._observed()
        self.on_field: list[list[Linearized]] = [[] for _ in model.fields]
        for term in self.conditions:
            for index in term.fields:
                self.on_field[index].append(term)
        self.alone: dict[int, list[Linearized]] = {}  # the equations that have one field only
        for term in (term for term in self.equations.values() if len(term.fields) == 1):
            self.alone.setdefault(min(term.fields), []).append(term)
        self.blocks = blocks(model, governing(model, model.equations))
        self.spread = np.zeros(len(model.fields))
        self.measured: set[int] = set()

    def run(self) -> None:
        state = self.state
        self._take_values()
        terms = [*self._equations_at_readings(), *self.conditions]
        while True:
            self._balance_fields(strict=True)
            if settle_unknowns(state, terms):
                continue
            if len(state.unknowns) == len(state.sought) and state.scale.all():
                return
            known = np.count_nonzero(state.scale)
            self._balance_fields(strict=False)
            if np.count_nonzero(state.scale) == known:
                self._assume_one()

    def forced(self) -> frozenset[int]:
        owned = [(index, term) for term in self.conditions if len(term.fields) == 1 for index in term.fields]
        for block in self.blocks:
            owned += zip(block.fields, (self.equations[equation] for equation in block.equations), strict=True)
        coordinates = {c.symbol for c in self.state.model.coordinates}
        return frozenset(
            index
            for index, term in owned
            if len(term.sites) and not coordinates.isdisjoint(term.expr.free_symbols) and np.ptp(term.forcing()) > 0
        )

    def _linearized(self, term: Term) -> Linearized:
        model, sites = self.state.model, self.state.probe.sites(term.place)
        if term.group != "pde" and term.residual.has(REGION) and len(sites):
            # A flux through a face goes on through every material, and the poorest conductor sets the scale.
            rows = np.arange(len(sites) * len(model.regions)) % len(sites)
            sites = Sites(model, sites.points[rows], None if sites.normals is None else sites.normals[rows])
            sites.values[REGION] = np.sort(np.arange(len(rows)) % len(model.regions))
        return Linearized(self.state, term.residual, sites)

    def _loads(self) -> list[Linearized]:
        model, sites = self.state.model, self.state.probe.sites(Place())
        pairs = (pair for load in model.loads for pair in zip(model.continuous, load.jumps, strict=False))
        return [Linearized(self.state, flux - jump, sites) for flux, jump in pairs if jump != 0]

    def _observed(self) -> list[Linearized]:
        """Readings of anything but a field's own values weigh in as conditions do."""
        model, terms = self.state.model, []
        for observation in model.observations:
            points, values = thinned(observation)
            term = Linearized(self.state, observation.expr - rounded(typical(values)), Sites(model, points))
            if self.state.unsettled(term.expr) or not term.fields <= self.readings.keys():
                terms.append(term)
        return terms

    def _equations_at_readings(self) -> list[Linearized]:
        """The readings' slopes hold where they were taken, so that is where unknowns are weighed."""
        if not self.readings or not self.state.sought:
            return list(self.equations.values())
        sites = Sites(self.state.model, max((points for points, _ in self.readings.values()), key=len))
        return [Linearized(self.state, term.expr, sites) for term in self.equations.values()]

    def _take_values(self) -> None:
        state = self.state
        for index in range(len(state.shift)):
            values = self._values(index)
            if len(values):
                state.shift[index] = (values.max() + values.min()) / 2 + 0.0  # never -0
                spread = np.ptp(values) / 2
                self.spread[index] = spread if spread > _ROUND_OFF * abs(state.shift[index]) else 0.0
        state.scale[:] = self.spread
        for index, (points, values) in self.readings.items():
            if len(values) > 2 and np.ptp(values) and self.spread[index]:
                self.measured.add(index)
                rates = slopes(points, values) / self.spread[index]
                state.rates[index] = np.where(rates > _FLAT * state.rates[index], rates, state.rates[index])

    def _values(self, index: int) -> np.ndarray:
        """Values that the field takes or, failing those, the ambient values of its Robin conditions."""
        state, guess = self.state, self.state.model.fields[index].guess
        own = [t for t in self.on_field[index] if len(t.fields) == 1 and t.linear and not state.unsettled(t.expr)]
        values = [self._level(term) for term in own if not any(any(jet.orders) for jet in term.jets)]
        if index in self.readings:
            values.append(self.readings[index][1])
        if guess is not None:
            values.append(state.run(Program([guess]), state.probe.sites(Place()))[0])
        joined = np.concatenate(values or [self._level(term) for term in own] or [np.empty(0)])
        joined = joined[np.isfinite(joined)]
        return joined if len(joined) else self._equilibrium(index)

    def _equilibrium(self, index: int) -> np.ndarray:
        """The level that a field's own equation draws it to, as in u'' = u - 300, where that is a clear one."""
        for term in self.alone.get(index, ()):
            if term.linear and len(term.sites) and not self.state.unsettled(term.expr):
                levels = self._level(term)
                if abs(levels.mean()) > 10 * levels.std():
                    return levels.mean(keepdims=True)
        return np.empty(0)

    def _level(self, term: Linearized) -> np.ndarray:
        """The constant that meets a linear condition, at each of its points."""
        plain = [not any(jet.orders) for jet in term.jets]
        return -term.forcing() / self.state.run(term.slopes, term.sites)[plain].sum(axis=0)

    def _balance_fields(self, strict: bool) -> None:
        """Unless `strict`, terms with unsettled unknowns count too, with those at 0."""
        for block in self.blocks:
            terms = [self.equations[equation] for equation in block.equations]
            terms += dict.fromkeys(term for index in block.fields for term in self.on_field[index])
            usable = [term for term in terms if not (strict and self.state.unsettled(term.expr))]
            if usable and not self.measured.issuperset(block.fields):
                self._settle(block, usable)

    def _settle(self, block: CoupledSystem, terms: Sequence[Linearized]) -> None:
        """Slopes of nonlinear terms depend on the scales themselves, hence a damped iteration."""
        scale, members = self.state.scale, list(block.fields)
        linear = all(term.linear for term in terms)
        first = np.zeros(len(members))
        for _ in range(_SWEEPS):
            old, new = scale[members], np.nan_to_num(self._responses(block, terms), posinf=0.0)  # a loop may overflow
            damped = new if linear else np.where(old > 0, np.sqrt(old) * np.sqrt(new), new)
            scale[members] = np.where(new > 0, damped, old)
            if (scale[members] > _RUNAWAY * first)[first > 0].any():
                break
            if linear or (np.abs(scale[members] - old) <= _SETTLED * old).all():
                return
            first = np.where(first > 0, first, np.where(old > 0, old, new))
        scale[members] = first  # a field that feeds itself has no balance to settle at

    def _responses(self, block: CoupledSystem, terms: Sequence[Linearized]) -> np.ndarray:
        """How far each field of the block must vary to answer its conditions, its sources and the other fields."""
        state, members = self.state, list(block.fields)
        held, driven = self.spread[members], np.zeros(len(members))
        gains = np.zeros((len(members), len(state.scale)))
        rows = {index: row for row, index in enumerate(members)}
        owners = {id(self.equations[equation]): row for row, equation in enumerate(block.equations)}
        for term in terms:
            responses, forcing = term.responses(), term.forcing()
            if (row := owners.get(id(term))) is not None:
                own = responses.get(members[row], 0.0)
                driven[row] = typical(forcing / own)
                gains[row, list(term.fields)] = [typical(responses[other] / own) for other in term.fields]
                gains[row, members[row]] = 0.0
                continue
            top = max(sum(jet.orders) for jet in term.jets)
            for index in {jet.field for jet in term.jets if sum(jet.orders) == top and jet.field in rows}:
                row, upstream = rows[index], [other for other in term.fields if other not in block.reach]
                pull = np.abs(forcing) + term.change(responses, upstream)
                held[row] = max(held[row], typical(pull / responses[index]))
        return self._coupled(members, held, driven, gains)

    def _coupled(self, members: list[int], held: np.ndarray, driven: np.ndarray, gains: np.ndarray) -> np.ndarray:
        scale = self.state.scale
        inner, gains[:, members] = gains[:, members], 0.0
        # A gain above 1 around a loop means faster variation than the domain's size suggests, not larger fields.
        loop = max(1.0, _perron_root(inner))
        free = np.array([index not in self.measured for index in members])
        result = np.maximum(held, free * np.maximum(driven, (gains * scale).max(axis=1)) / loop)
        rows, columns = np.nonzero(inner)
        for _ in members[1:]:
            before, result = result, result.copy()
            np.maximum.at(result, rows, free[rows] * inner[rows, columns] * before[columns] / loop)
            if (result == before).all():
                break
        result[result < _ROUND_OFF * np.abs(self.state.shift[members])] = 0.0
        return np.where(free, result, scale[members])

    def _assume_one(self) -> None:
        """Breaks a deadlock with the mildest assumption left."""
        state = self.state
        unscaled = np.flatnonzero(state.scale == 0)
        level = next((index for index in unscaled if state.shift[index]), None)
        waiting = [variable(u.name) for u in state.sought if variable(u.name) not in state.unknowns]
        # A mode's size does not affect its eigenvalue, but a trial window for an infinite interval does.
        bounded_modes = state.model.spectrum and not any(c.infinite for c in state.model.coordinates)
        if level is not None:
            state.scale[level] = self.spread[level] = abs(state.shift[level])
        elif waiting and not (bounded_modes and len(unscaled)):
            state.unknowns[waiting[0]] = 1.0
        else:
            state.scale[unscaled[0]] = 1.0
