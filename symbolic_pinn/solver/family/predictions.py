"""The readings of several experiments as one prediction, whose Jacobian is a sparse block arrow."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse

from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.fields import FamilyFields
from symbolic_pinn.solver.family.lockstep.solver import FEWEST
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
        self.tightening, self.calls, self._tol, self._one = 1.0, 0, tol, layout.of_one()
        self._arrays, self._lockstep = self._one.arrays(), workers.state.lockstep if len(chosen) >= FEWEST else None
        self.columns = np.array([layout.of_member(values) for values in chosen])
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
        self._rows, self._owners = [np.concatenate(parts) for parts in self.rows], np.empty(self._size, int)
        for number, rows in enumerate(self._rows):
            self._owners[rows] = number

    def unknowns(self, values: Values, p: np.ndarray) -> MemberUnknowns:
        return MemberUnknowns(p[self.layout.of_member(values)], self._arrays)

    def predict(self, p: np.ndarray, rough: bool) -> Sparse | None:
        self.calls += 1
        values, slopes = np.empty(self._size), np.empty((self._size, self.columns.shape[1]))
        left = self._together(p, rough, values, slopes) if self._lockstep else range(len(self.chosen))
        chosen = list(self.chosen.items())
        jobs = [
            (chosen[i][1], (chosen[i][0], MemberUnknowns(p[self.columns[i]], self._arrays), rough, self.tightening))
            for i in left
        ]
        for index, prediction in self.workers.map("predict", jobs):
            if prediction is None:
                return None
            values[self._rows[left[index]]], slopes[self._rows[left[index]]] = prediction
        self._lockstep = self._lockstep if 2 * len(left) <= len(chosen) or rough else None
        return self._whole(p, values, slopes)

    def _together(self, p: np.ndarray, rough: bool, values: np.ndarray, slopes: np.ndarray) -> Sequence[int]:
        """Fills in the rows of the experiments that can be solved in lockstep, and returns the others."""
        lockstep, chosen, left = self._lockstep, list(self.chosen), []
        assert lockstep
        for batch in lockstep.batches(len(chosen)):
            lanes = lockstep.lanes(chosen[batch], self._one, p[self.columns[batch]])
            paths, offset = lockstep.paths(lanes, self.tightening * self._tol, rough), 0
            left += (batch.start + np.flatnonzero(~paths.whole if paths else np.ones(len(lanes.points)))).tolist()
            for each in (
                self.observations[: len(self.observations) - len(self._conditions.observations)] if paths else ()
            ):
                rows = offset + np.arange(len(each.outputs) * len(each.values)).reshape(len(each.outputs), -1)
                owners, offset = self._owners[rows[0]] - batch.start, offset + rows.size
                if (own := (owners >= 0) & (owners < len(lanes.points))).any():
                    values[rows[:, own]], slopes[rows[:, own]] = lockstep.read(
                        paths, lanes, each.take(own), owners[own]
                    )
        return left

    def joined(self, p: np.ndarray, predictions: Iterable[Prediction]) -> Sparse:
        """Those of the experiments, in their order, as one."""
        values, slopes = np.empty(self._size), np.empty((self._size, self.columns.shape[1]))
        for rows, prediction in zip(self._rows, predictions, strict=True):
            values[rows], slopes[rows] = prediction
        return self._whole(p, values, slopes)

    def _whole(self, p: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> Sparse:
        """`slopes` are by the unknowns of each row's own experiment."""
        entries = slopes.ravel(), self.columns[self._owners].ravel(), np.arange(self._size + 1) * slopes.shape[1]
        whole = values, sparse.csr_array(entries, shape=(self._size, self.layout.size))
        if not self._conditions.observations:
            return whole
        nothing = FamilyFields(self.form, self.layout, [])
        return stacked([whole, self._conditions.of(nothing, ParameterValues(self.form, self.layout, p))])


def stacked(predictions: Sequence[tuple[np.ndarray, np.ndarray | sparse.csr_array]]) -> Sparse:
    jacobian = sparse.vstack([sparse.csr_array(jacobian) for _, jacobian in predictions], format="csr")
    return np.concatenate([values for values, _ in predictions]), jacobian
