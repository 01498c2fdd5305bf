"""The readings of several experiments as one prediction, whose Jacobian is a sparse block arrow."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.fields import FamilyFields
from symbolic_pinn.solver.family.members import MemberUnknowns, Prediction
from symbolic_pinn.solver.family.workers import Workers
from symbolic_pinn.solver.inverse.predictions import Predictor
from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.model import Observation

Sparse = tuple[np.ndarray, sparse.csr_array]


class Experiments:
    """Some experiments of a family. `observations` are the family's, cut down to their rows, then its conditions."""

    def __init__(
        self, form: Form, layout: ParameterVector, workers: Workers, tol: float, chosen: Mapping[Values, int]
    ) -> None:
        """`chosen` numbers the experiments, as `Workers` needs."""
        self.form, self.layout, self.workers, self.chosen = form, layout, workers, chosen
        self.tightening, self.calls, self._arrays = 1.0, 0, layout.of_one().arrays()
        self._columns = [layout.of_member(values) for values in chosen]
        self.observations: list[Observation] = []
        self.rows: list[list[np.ndarray]] = [[] for _ in chosen]  # of a prediction, for each experiment's outputs
        self.readings: list[list[np.ndarray]] = [[] for _ in chosen]  # and among the readings
        own, self._size, count = [form.members.rows(values) for values in chosen], 0, 0
        for index, whole in enumerate(each for each in form.observations if each.role == "reading"):
            parts = {number: rows[index] for number, rows in enumerate(own) if index in rows}
            if not parts:
                continue
            kept = np.sort(np.concatenate(list(parts.values())))
            self.observations.append(whole.take(kept))
            for number, rows in parts.items():
                ranks = kept.searchsorted(rows)
                self.rows[number] += [self._size + output * len(kept) + ranks for output in range(len(whole.outputs))]
                self.readings[number].append(count + ranks)
            self._size, count = self._size + len(whole.outputs) * len(kept), count + len(kept)
        conditions = [each for each in form.observations if each.role == "condition"]
        self._conditions = Predictor(conditions, tol)
        self.observations += conditions
        rows = [np.concatenate(parts) for parts in self.rows]
        self._rows = np.concatenate(rows)
        pairs = [np.broadcast_arrays(r[:, None], c) for r, c in zip(rows, self._columns, strict=True)]
        self._entries = tuple(np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))

    def unknowns(self, values: Values, p: np.ndarray) -> MemberUnknowns:
        return MemberUnknowns(p[self.layout.of_member(values)], self._arrays)

    def predict(self, p: np.ndarray, rough: bool) -> Sparse | None:
        jobs = [
            (number, (values, MemberUnknowns(p[columns], self._arrays), rough, self.tightening))
            for (values, number), columns in zip(self.chosen.items(), self._columns, strict=True)
        ]
        found: dict[int, Prediction] = {}
        self.calls += 1
        for index, prediction in self.workers.map("predict", jobs):
            if prediction is None:
                return None
            found[index] = prediction
        return self.joined(p, [found[index] for index in range(len(jobs))])

    def joined(self, p: np.ndarray, predictions: Iterable[Prediction]) -> Sparse:
        """Those of the experiments, in their order, as one."""
        own, jacobians = zip(*predictions, strict=True)
        values, slopes = np.empty(self._size), np.concatenate([jacobian.ravel() for jacobian in jacobians])
        values[self._rows] = np.concatenate(own)
        whole = values, sparse.csr_array((slopes, self._entries), shape=(self._size, self.layout.size))
        if not self._conditions.observations:
            return whole
        nothing = FamilyFields(self.form, self.layout, [])
        return stacked([whole, self._conditions.of(nothing, ParameterValues(self.form, self.layout, p))])


def stacked(predictions: Sequence[tuple[np.ndarray, np.ndarray | sparse.csr_array]]) -> Sparse:
    jacobian = sparse.vstack([sparse.csr_array(jacobian) for _, jacobian in predictions], format="csr")
    return np.concatenate([values for values, _ in predictions]), jacobian
