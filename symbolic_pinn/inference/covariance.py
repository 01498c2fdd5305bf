"""The Laplace approximation at an estimate: its covariance, and the directions that the readings leave undetermined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from symbolic_pinn.inference import linalg
from symbolic_pinn.inference.likelihood import Point, Readings, Weights
from symbolic_pinn.ir.unknowns import ParameterVector

INERT = 1e-9  # a parameter whose whole size moves the predictions by less than this share of theirs has no effect
LEAK = 1e-3  # a gradient with more than this share along an undetermined direction is undetermined


@dataclass(frozen=True, eq=False)
class Posterior:
    """The covariance is `root @ root.T`, plus infinity along the columns of `null`.

    `units` are changes of equal effect on the predictions; `null / units` is orthonormal where they are not 0.
    """

    root: linalg.Matrix
    null: np.ndarray
    units: np.ndarray

    @classmethod
    def at(cls, readings: Readings, point: Point, weights: Weights) -> Posterior:
        layout, matrix = readings.layout, point.system(weights)[0]
        # Dependence is judged with the groups on an equal footing, lest a very precise one hide the others.
        balanced = point.system(readings.balanced(point))[0]
        sizes = layout.sizes(point.p) / np.sqrt(readings.count)
        inert = layout.flat & (linalg.norms(balanced, 0) * sizes <= INERT)
        matrix, balanced = matrix * ~inert, balanced * ~inert
        if linalg.is_sparse(matrix):
            shared = np.bincount(layout.families)[layout.families] == 1
            return cls(*linalg.arrow_root(matrix, shared), 1 / linalg.column_norms(matrix))
        directions = unpenalised(layout, point.p) * np.where(inert, sizes, 1.0)[:, None]
        null = directions @ linalg.null_space(balanced @ directions)
        units = np.where(inert, sizes, 1 / linalg.column_norms(balanced)) * layout.flat
        return cls(linalg.covariance_root(matrix, null), null, units)

    def averaged(self, point: Point, choices: Sequence[Weights]) -> Posterior:
        """The mean squared error about `point`, over several choices of smoothness."""
        columns = []
        for weights in choices:
            matrix, offset = point.system(weights)
            root = linalg.covariance_root(matrix, self.null)
            columns += [root, root @ ((matrix @ root).T @ offset)]
        return replace(self, root=linalg.compress(np.column_stack(columns).T).T / np.sqrt(len(choices)))

    def undetermined(self, gradient: np.ndarray) -> np.ndarray:
        """Which of the quantities with these (..., size) gradients the data leave free."""
        leak = np.linalg.norm(gradient @ self.null, axis=-1)
        return np.asarray(leak > LEAK * np.linalg.norm(gradient * self.units, axis=-1))

    @property
    def loose(self) -> np.ndarray:
        """Which parameters are undetermined."""
        return np.asarray(np.linalg.norm(self.null, axis=1) > LEAK * self.units)

    def stderr(self, gradient: np.ndarray) -> np.ndarray:
        finite = np.linalg.norm(gradient.reshape(-1, gradient.shape[-1]) @ self.root, axis=-1) if gradient.size else 0.0
        return np.where(self.undetermined(gradient), np.inf, np.resize(finite, gradient.shape[:-1]))

    def leverages(self, point: Point, weights: Weights) -> np.ndarray:
        """For each group, how many parameters it determines: its part of the trace of the hat matrix."""
        squares = [np.sum(linalg.norms(part.matrix @ self.root, 0) ** 2) for part in point.parts]
        return np.array(squares) / weights.at(point).levels ** 2


def unpenalised(layout: ParameterVector, p: np.ndarray) -> np.ndarray:
    """Directions along which the prior decides nothing: the flat entries, and the amplitude of a function's shape."""
    directions = [np.eye(layout.size)[:, layout.flat]]
    for index, where in layout.slices.items():
        shape = np.zeros((layout.size, 1))
        shape[where.start + 1 : where.stop, 0] = p[where][1:]
        if layout.bases[index].link.linear and abs(shape).max() > 1e-2 * abs(p[where.start]):
            directions.append(shape)
    return np.hstack(directions)
