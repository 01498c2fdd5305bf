"""The Jacobian of the residual on a line, by each order in time. The face terms' coefficients are held fixed."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.galerkin.integrand import Integrand
from symbolic_pinn.solver.spectral.galerkin.jacobian import Jacobian
from symbolic_pinn.solver.spectral.galerkin.sampling import Sample
from symbolic_pinn.solver.spectral.galerkin.traces import Jets
from symbolic_pinn.solver.spectral.linalg.pencil import BlockPattern, Pencil
from symbolic_pinn.solver.spectral.line.frame import opposite_traces
from symbolic_pinn.solver.spectral.line.operator import LineOperator
from symbolic_pinn.solver.spectral.line.space import end_nodes
from symbolic_pinn.solver.spectral.line.terms import LineTerms, Selection


class LineJacobian(Jacobian):
    operator: LineOperator

    def __init__(self, operator: LineOperator) -> None:
        self.operator, self.weak, self.space = operator, operator.weak, operator.space
        self.pattern = _pattern(operator.space.count, operator.frame.periodic)

    def __call__(self, time: np.ndarray, state: np.ndarray, setting: ParameterValues, single: bool = False) -> Pencil:
        """A band is always kept in double precision."""
        operator, terms, (count, fields, modes) = self.operator, self.operator.terms, self.operator.shape
        sample, placed = operator.sample(state, operator.inputs(time, setting)), operator.placed(time)
        coupled = 1 + max((c.rate for c in terms.at_ends.components if terms.defects), default=0)
        counts = [self.pattern.blocks if rate < coupled else count for rate in range(len(state))]
        data = [np.zeros((each, fields, modes, fields, modes)) for each in counts]
        if partials := terms.volume.partials:
            tests = tuple(terms.volume_tests.orders[row] for row, _, _ in partials)
            trials = tuple(c.orders[0] for _, c, _ in partials)
            factors = self._partials(terms.volume, time, state, sample, True).reshape(len(partials), count, -1)
            factors *= placed.stretch[tests, 0] * placed.stretch[trials, 0] * placed.sizes
            products = (factors @ operator.space.nodes.products(tests, trials)).reshape(-1, count, modes, modes)
            for (row, c, _), product in zip(partials, products, strict=True):
                data[c.rate][:count, terms.volume_tests.pairs[row][0], :, c.field] += product
        width = fields * modes
        blocks = [each.reshape(-1, width, width) for each in data]
        if terms.defects:
            self._add_faces(blocks[:coupled], time, state, sample)
        if not (active := operator.active.ravel()).all():
            for each in blocks:
                each *= active[:, None] & active
            blocks[0][:count, np.arange(width), np.arange(width)] += ~active
        for mean, _, coupling in operator.gauges:
            blocks[0][mean // width, mean % width, mean % width] += coupling
        columns, rows = self._columns(sample, time, state), self._scalar_rows(sample, time, state)
        return Pencil(self.pattern, blocks, columns, rows, self.sizes)

    def _jets(self, wanted: Selection, time: np.ndarray, state: np.ndarray, within: bool) -> Jets:
        operator = self.operator
        nodes = operator.space.nodes if within else operator.space.ends
        return dict(zip(wanted.components, operator.read(state, operator.placed(time), nodes, wanted), strict=True))

    def _partials(
        self, integrand: Integrand, time: np.ndarray, state: np.ndarray, sample: Sample, within: bool
    ) -> np.ndarray:
        """(partials, points), at the Gauss points or else at the traces."""
        operator, placed = self.operator, self.operator.placed(time)
        jets = self._jets(operator.terms.inside if within else operator.terms.at_ends, time, state, within)
        count = operator.space.count * (len(operator.space.nodes.shares) if within else 2)
        values = operator.evaluated(
            sample, integrand.derivatives, placed.inside if within else placed.ends, jets, count
        )
        return np.where(np.isfinite(values), values, 0.0)[:, 0]

    def _add_faces(self, blocks: list[np.ndarray], time: np.ndarray, state: np.ndarray, sample: Sample) -> None:
        operator, terms, space = self.operator, self.operator.terms, self.operator.space
        placed, jets, traces = operator.placed(time), self._jets(terms.at_ends, time, state, False), 2 * space.count
        # The derivatives of each defect by the components on its own side of an edge, and on the other.
        slopes = np.zeros((2, traces, len(terms.defects), len(jets)))
        halves = (operator.opposite != np.arange(traces))[:, None, None] * np.eye(*slopes.shape[2:]) / 2
        slopes[0], slopes[1] = -halves, halves
        at_joints = {component: values[..., space.joints] for component, values in jets.items()}
        for conditions in operator.conditions:
            rows = space.joints[conditions.rows]
            slopes[:, rows, : len(terms.met)] = 0.0
            for component, other, values in conditions.linearised(sample, at_joints, time):
                slopes[int(other), rows, : len(terms.met), terms.at_ends.components.index(component)] += values.T
        values = operator.face_coefficients(sample, placed, jets)[:, 0].T
        coefficients = (values[:, None] * terms.to_tests) @ np.eye(len(terms.defects))[terms.term_defects]
        stretch = placed.stretch[:, 0, :, 0].T.repeat(2, axis=0)
        slopes *= stretch[:, terms.at_ends.orders][[np.arange(traces), operator.opposite], None]
        factors = (coefficients * stretch[:, terms.face_tests.orders, None]) @ slopes
        tests, trials = _end_tables(terms, space.degree, len(blocks))
        own, other = tests @ factors.reshape(2, space.count, 2, *factors.shape[2:])
        for each, table in zip(blocks, trials, strict=True):
            each[: space.count] += (own @ table).sum(axis=1)
            across = other @ table[::-1]
            for side in range(2):
                each[self.pattern.slots[side::2]] += across[:, side]

    def _scalar_rows(self, sample: Sample, time: np.ndarray, state: np.ndarray) -> np.ndarray:
        operator, placed = self.operator, self.operator.placed(time)
        rows = np.zeros((len(state), len(operator.terms.lumped), *operator.shape))
        for index, integrand in enumerate(operator.terms.lumped):
            within, weights = operator.rule_weights(index, placed)
            nodes = operator.space.nodes if within else operator.space.ends
            factors = self._partials(integrand, time, state, sample, within) * weights
            for (_, c, _), factor in zip(integrand.partials, factors, strict=True):
                tested = factor.reshape(operator.space.count, -1) @ nodes.table(c.orders)[0]
                rows[c.rate, index, :, c.field] += tested * placed.stretch[c.orders[0], 0]
        return (rows * operator.active).reshape(*rows.shape[:2], operator.distributed)


@lru_cache(maxsize=64)
def _pattern(count: int, periodic: bool) -> BlockPattern:
    return BlockPattern(count, np.arange(2 * count) // 2, opposite_traces(count, periodic) // 2)


@lru_cache(maxsize=8)
def _end_tables(terms: LineTerms, degree: int, rates: int) -> tuple[np.ndarray, np.ndarray]:
    """At both ends: the (2, block, tests) test functions, and the (rates, 2, components, block) trial functions."""
    nodes, rows, wanted = end_nodes(degree), terms.face_tests.rows, terms.at_ends
    tests = np.einsum("ft,tsm->sfmt", rows, nodes.table(terms.face_tests.orders)).reshape(2, -1, rows.shape[1])
    places = np.eye(rates)[wanted.rates][:, :, None] * np.eye(len(rows))[wanted.fields][:, None]
    trials = np.einsum("crf,csm->rscfm", places, nodes.table(wanted.orders))
    return tests, trials.reshape(rates, 2, len(wanted.orders), -1)
