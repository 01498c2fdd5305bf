"""The Jacobian of the discrete residual, by each order in time.

The face terms' own coefficients are held fixed, since they multiply defects, which vanish at a solution.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.assembly import Factors, Pairing, assemble
from symbolic_pinn.solver.spectral.galerkin.geometry import INNER
from symbolic_pinn.solver.spectral.galerkin.integrand import Component
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.sampling import Sample
from symbolic_pinn.solver.spectral.linalg.pencil import BlockPattern, Pencil
from symbolic_pinn.solver.spectral.linalg.split import SplitPencil

_STEP = 1e-6  # of a scalar's size, in a finite difference
_RANGE = 1e22  # of a term's largest factor in single precision, which leaves room for small elements

ByRate = dict[int, Factors]  # by the order in time


class Terms(NamedTuple):
    """Factors by element, at the points within, and on the faces for an element's own fields and its neighbour's."""

    uniform: ByRate
    inside: ByRate
    own: ByRate
    other: ByRate


class Jacobian:
    def __init__(self, operator: GalerkinOperator) -> None:
        self.operator, self.weak, self.space = operator, operator.weak, operator.space
        space, traces = self.space, self.space.traces
        firsts = np.concatenate([np.arange(b.rows.start, b.rows.stop, b.values.shape[1]) for b in traces.buckets])
        self._across = np.searchsorted(firsts, space.opposite[firsts], side="right") - 1  # each group's opposite
        idle = int(operator.active.any(axis=0).ravel()[::-1].argmax())  # as a pressure's highest modes are
        self.pattern = BlockPattern(space.count, traces.owners, traces.owners[self._across], idle)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rough size of each unknown."""
        sizes = self.operator.form.scales.field_scale[self.operator.unknowns.field]
        sizes[self.operator.distributed :] = self.weak.scalar_sizes
        return sizes

    def __call__(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues) -> Pencil:
        """At one `time` (1,) and `state` (orders + 1, 1, size)."""
        return self.rounded(time, state, setting, single=False)

    def rounded(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues, single: bool) -> Pencil:
        """The same in `single` precision, if its entries are within that range."""
        operator = self.operator
        sample = operator.sample(state, operator.inputs(time, setting))
        terms = self._terms(sample, time)
        if single:
            sizes = np.array(
                [np.abs(part).max() for each in terms for parts in each.values() for part in parts.values()]
            )
            single = bool(((sizes > 1 / _RANGE) & (sizes < _RANGE) | (sizes == 0)).all())
        blocks = self._blocks(terms, len(state), operator.active, np.float32 if single else float)
        for mean, _, coupling in operator.gauges:
            element, entry = divmod(mean, blocks[0].shape[1])
            blocks[0][element, entry, entry] += coupling
        return Pencil(self.pattern, blocks, self._columns(sample, time, state), self._rows(sample, state), self.sizes)

    def split(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues, whole: bool) -> SplitPencil:
        """The same for a form whose fields are `separate`. With `whole`, a stiff coupling gets the plain pencil."""
        operator, pairs = self.operator, defaultdict[tuple[int, int], Terms](lambda: Terms({}, {}, {}, {}))
        for index, part in enumerate(self._terms(operator.sample(state, operator.inputs(time, setting)), time)):
            for rate, factors in part.items():
                for entry, factor in factors.items():
                    own = pairs[entry.equation, entry.field][index].setdefault(rate, {})
                    own[entry._replace(equation=0, field=0)] = factor
        active, sizes = operator.active[:, :1], self.sizes.reshape(operator.shape)
        border = np.zeros((len(state), 0, active.size))
        pencils = [
            Pencil(self.pattern, self._blocks(pairs[f, f], len(state), active), border, border, sizes[:, f].ravel())
            for f in range(self.weak.fields)
        ]
        couplings: list[dict[int, np.ndarray]] = [{} for _ in pencils]
        for (equation, field), terms in pairs.items():
            if equation != field:
                couplings[equation][field] = self._blocks(terms, 1, active, coupling=True)[0]
        return SplitPencil(
            pencils, couplings, self.sizes, partial(self, time, state.copy(), setting) if whole else None
        )

    def _terms(self, sample: Sample, time: np.ndarray) -> Terms:
        uniform: ByRate = defaultdict(dict)
        for (row, c), factor in zip(self.weak.uniform, self.operator.uniform(sample, {}).ravel(), strict=True):
            uniform[c.rate][Pairing(row, (), c.field, c.orders)] = factor * self.space.volumes
        return Terms(uniform, self._inside(sample), *self._on_faces(sample, time))

    def _blocks(
        self, terms: Terms, rates: int, active: np.ndarray, precision: type = float, coupling: bool = False
    ) -> list[np.ndarray]:
        """By the order in time. Modes that are not `active` get the identity, or nothing in a `coupling`."""
        space, pattern, (_, fields, modes) = self.space, self.pattern, active.shape
        counts = [
            pattern.blocks if rate in terms.other or not (rate or coupling) else space.count for rate in range(rates)
        ]
        data: list[np.ndarray] = [np.zeros((count, fields, modes, fields, modes), precision) for count in counts]
        for rate, factors in terms.uniform.items():
            for (row, _, field, orders), factor in factors.items():
                data[rate][: space.count, row, :, field] += space.derivative_blocks(orders) * factor[:, None, None]
        width = fields * modes
        blocks, active = [each.reshape(-1, width, width) for each in data], active.reshape(-1, width)
        for table, by_rate, slots, across in (
            (space.inside, terms.inside, space.inside.owners, None),
            (space.traces, terms.own, space.traces.owners, None),
            (space.traces, terms.other, pattern.slots, self._across),
        ):
            for rate, factors in by_rate.items():
                assemble(blocks[rate], space, table, factors, slots, across)
        if not active.all():
            for each in blocks:
                for ends, view in ((pattern.rows, each), (pattern.columns, each.mT)):
                    view[np.nonzero(~active[ends[: len(each)]])] = 0.0
            blocks[0][: space.count, np.arange(width), np.arange(width)] += ~active * (not coupling)
        return blocks

    def _inside(self, sample: Sample) -> ByRate:
        volume, inside = self.weak.volume, self.space.inside
        jets = self.operator.jets(sample, inside, volume.derivatives)
        values = sample.evaluate(volume.derivatives, self.operator.site, jets, inside.size)[:, 0]
        found: ByRate = defaultdict(dict)
        for (row, c, _), factor in zip(volume.partials, np.where(np.isfinite(values), values, 0.0), strict=True):
            equation, test = self.weak.volume_tests[row]
            found[c.rate][Pairing(equation, test, c.field, c.orders)] = factor * inside.weights
        return found

    def _on_faces(self, sample: Sample, time: np.ndarray) -> tuple[ByRate, ByRate]:
        """The factors on an element's own components, and on its neighbour's."""
        operator, size = self.operator, self.space.traces.size
        sides: tuple[ByRate, ByRate] = (defaultdict(dict), defaultdict(dict))
        if not self.weak.face_terms:
            return sides
        jets = dict(zip(operator.on_faces, sample.at(self.space.traces, operator.on_faces), strict=True))
        coefficients = operator.face(sample, jets)[:, 0]
        half = (self.space.kind == INNER) / 2
        by_defect: list[dict[tuple[Component, bool], np.ndarray]] = [
            {(c, False): -half, (c, True): half * signs}
            for c, signs in zip(operator.defects, operator.reflected, strict=True)
        ]
        for conditions in operator.conditions:
            for component, other, rows in conditions.linearised(sample, jets, time):
                for index in np.flatnonzero(rows.any(axis=1)):
                    by_defect[index].setdefault((component, other), np.zeros(size))[conditions.rows] += rows[index]
        for term, defect, coefficient in zip(self.weak.face_terms, operator.term_defects, coefficients, strict=True):
            for (c, other), factor in by_defect[defect].items():
                factors, entry = sides[other][c.rate], Pairing(term.equation, term.test, c.field, c.orders)
                factors[entry] = factors.get(entry, 0.0) + coefficient * factor
        return sides

    def _columns(self, sample: Sample, time: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The (orders + 1, scalars, size) columns of the scalars."""
        operator, count = self.operator, len(self.weak.lumped)
        columns = np.zeros((len(state), count, operator.size))
        if count:
            slots = [(rate, index) for index, top in enumerate(self.weak.scalar_rates) for rate in range(top + 1)]
            slots += self.weak.past_slots
            duration = 1.0 if self.weak.form.time is None else self.weak.form.scales.lengths[self.weak.form.time]
            shaken, steps = np.repeat(state, 1 + len(slots), axis=1), []
            for row, (rate, index) in enumerate(slots, 1):
                value = shaken[rate, row, operator.distributed + index]
                typical = self.weak.scalar_sizes[index] / duration ** self.weak.symbols.order(rate)
                steps.append(typical if self.weak.linear else _STEP * (abs(value) + 1e-3 * typical))
                shaken[rate, row, operator.distributed + index] += steps[-1]
            found = operator.residual(time, shaken, sample.inputs)
            columns[*np.transpose(slots)] = (found[1:] - found[0]) / np.array(steps)[:, None]
        return columns

    def _rows(self, sample: Sample, state: np.ndarray) -> np.ndarray:
        """The scalars' equations' rows over the other unknowns."""
        operator, count = self.operator, len(self.weak.lumped)
        rows = np.zeros((len(state), count, *operator.shape))
        for index, (rule, integrand) in enumerate(zip(operator.rules, self.weak.lumped, strict=True)):
            jets = operator.jets(sample, rule.table, integrand.derivatives)
            values = sample.evaluate(integrand.derivatives, rule.site, jets, rule.table.size)[:, 0]
            for (_, c, _), factor in zip(integrand.partials, np.where(np.isfinite(values), values, 0.0), strict=True):
                tested = rule.table.tested((factor * rule.weights)[None])
                rows[c.rate, index, :, c.field] += self.space.differentiated(tested, c.orders, transposed=True)[0]
        return (rows * operator.active).reshape(len(state), count, operator.distributed)
