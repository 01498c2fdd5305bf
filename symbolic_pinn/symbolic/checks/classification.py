"""What kind of differential operator a block of equations is, along each axis."""

from functools import cached_property

import numpy as np
import sympy

from symbolic_pinn.symbolic.expr.atoms import Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.memory import instantaneous
from symbolic_pinn.symbolic.model import Place
from symbolic_pinn.symbolic.probing import Probe, Sites, scatter
from symbolic_pinn.symbolic.structure import CoupledSystem, fields_in, heaviest_pairing

_ABSENT = -1000.0  # the order of a field in an equation that lacks it
_SWEEPS = 8  # of Ruiz's equilibration
_SINGULAR = 1e-12  # a singular value of an equilibrated matrix that counts as 0
_NEAR = 1e-8  # of the domain: how close to the boundary coefficients are compared
_VANISHING = 5  # a ratio that grows as much when ten times closer grows about like 1/distance


class Operator:
    """`entries` are the (equation, jet) pairs of the block's own fields; `orders` is (equation, field, axis)."""

    def __init__(self, probe: Probe, block: CoupledSystem) -> None:
        self.probe, self.block, self.model = probe, block, probe.model
        size, model = len(block.fields), probe.model
        self.axes = {axis for index in block.fields for axis in model.fields[index].axes}
        self.columns = {index: column for column, index in enumerate(block.fields)}
        self.entries: list[tuple[int, Jet]] = []
        self.orders = np.full((size, size, len(model.coordinates)), _ABSENT)
        for row, equation in enumerate(block.equations):
            for index in filter(self.columns.__contains__, fields_in(model, equation.residual)):
                self.orders[row, self.columns[index]] = 0
            for jet in jets_in(instantaneous(model, equation.residual)):
                if jet.field in self.columns and not jet.pinned:
                    self.entries.append((row, jet))
                    cell = self.orders[row, self.columns[jet.field]]
                    np.maximum(cell, jet.orders, out=cell)
        self.field_orders = self.orders.max(axis=0).astype(int)
        self.partial = bool(np.count_nonzero(self.field_orders.max(axis=0)) > 1)
        self.scalar = size == 1

    @cached_property
    def coefficients(self) -> list[sympy.Expr]:
        residuals = [instantaneous(self.model, equation.residual) for equation in self.block.equations]
        slopes = [partial_derivative(residuals[row], jet.symbol) for row, jet in self.entries]
        if self.scalar and self.partial and all(sum(jet.orders) <= 1 for _, jet in self.entries):
            return [slope.xreplace(self._initial_state()) for slope in slopes]
        return slopes

    def _initial_state(self) -> dict[sympy.Symbol, sympy.Expr]:
        """Where a field sets its own velocity, its initial values show at which faces it first flows in."""
        value = Jet(self.block.fields[0], (0,) * len(self.model.coordinates)).symbol
        for term in self.model.conditions:
            if term.group == "initial" and term.place.where == sympy.true and not jets_in(value - term.residual):
                return {value: value - term.residual}
        return {}

    @cached_property
    def _program(self) -> Program:
        return Program(self.coefficients)

    def at(self, points: np.ndarray) -> np.ndarray:
        """(entries, points): the coefficients, for arbitrary values of fields and unknowns."""
        return self.probe.run(self._program, Sites(self.model, points))

    @cached_property
    def multipliers(self) -> set[int]:
        """The fields that, like a pressure, enforce a constraint on others of a higher order in space or time."""
        if not self.partial or self.scalar:
            return set()
        spatial = self.field_orders[:, self.model.space].max(axis=1, initial=0)
        static = ~np.delete(self.field_orders, self.model.space, axis=1).any(axis=1)
        plain = {jet.field for _, jet in self.entries if not any(jet.orders)}
        lower = (spatial == 1) & static & ((spatial > 1).any() or not static.all())
        return {index for index, low in zip(self.block.fields, lower, strict=True) if low} - plain

    def degree(self, axis: int) -> int:
        """How many conditions the block takes along an axis."""
        if self.scalar or not self.field_orders[:, axis].any():
            return int(self.field_orders[:, axis].sum())
        total, tight = heaviest_pairing(self.orders[:, :, axis])
        return max(0, int(total) - self._cancelled(axis, tight))

    def _cancelled(self, axis: int, tight: np.ndarray) -> int:
        """The orders lost because leading terms cancel between equations, as for a capacitor between two nodes."""
        if np.count_nonzero(tight) == len(tight):
            return 0
        waves = scatter("waves", len(self.probe.low)) / (self.probe.high - self.probe.low)
        matrix = np.zeros(tight.shape)
        values = self.at(self.probe.sites(Place()).points[:1])[:, 0]
        for (row, jet), value in zip(self.entries, values, strict=True):
            column = self.columns[jet.field]
            if tight[row, column] and jet.orders[axis] == self.orders[row, column, axis]:
                matrix[row, column] += value * (waves**jet.orders).prod()
        if not np.isfinite(matrix).all():
            return 0
        for side in (0, 1) * _SWEEPS:  # so that units do not pass for a loss of rank
            matrix /= np.sqrt(np.abs(matrix).max(axis=side, keepdims=True)) + 1e-300
        return len(matrix) - int(np.linalg.matrix_rank(matrix, tol=_SINGULAR))

    def degenerate(self, axis: int, points: np.ndarray, inward: np.ndarray) -> np.ndarray:
        """Where a leading coefficient vanishes against another one, as at r = 0. Boundedness is a condition there."""
        if all(coefficient.is_number for coefficient in self.coefficients):
            return np.zeros(len(points), bool)
        step = inward * (self.probe.high - self.probe.low)
        near, far = np.split(
            np.abs(self.at(np.concatenate([points + _NEAR * step, points + 10 * _NEAR * step]))), 2, axis=1
        )
        rows, orders = np.array([(row, jet.orders[axis]) for row, jet in self.entries]).T
        found = np.zeros(len(points), bool)
        with np.errstate(all="ignore"):
            growth = near / far
            for row in np.unique(rows[orders > 0]):
                leading = (rows == row) & (orders == orders[rows == row].max())
                found |= np.fmax.reduce(growth[rows == row]) > _VANISHING * np.fmax.reduce(growth[leading])
        return found

    def varies(self, axis: int) -> bool:
        """Whether a coefficient of a derivative along the axis depends on the position along it, or on a field."""
        own = [c for (_, jet), c in zip(self.entries, self.coefficients, strict=True) if jet.orders[axis]]
        return bool(jets_in(*own)) or any(c.has(self.model.coordinates[axis].symbol) for c in own)

    def pure(self, axis: int) -> int | None:
        """The entry of a single equation that is its highest derivative along the axis, if that is along no other."""
        top = self.field_orders[0, axis]
        found = [i for i, (_, jet) in enumerate(self.entries) if jet.orders[axis] == top]
        alone = self.scalar and top and len(found) == 1 and sum(self.entries[found[0]][1].orders) == top
        return found[0] if alone else None

    def signed(self, entries: list[int]) -> bool:
        """Whether these coefficients are known before solving, and so are their signs."""
        coordinates = {c.symbol for c in self.model.coordinates}
        return all(self.coefficients[entry].free_symbols <= coordinates for entry in entries)

    def parabolic(self, axis: int) -> bool:
        """Whether the block is of first order along the axis, and diffuses along another."""
        others = np.delete(self.field_orders, axis, axis=1)
        return bool((self.field_orders[:, axis] == 1).all() and (others.max(axis=1, initial=0) > 1).all())

    def hyperbolic(self, axis: int) -> bool | None:
        """Whether waves can travel with the axis as their time; None where only the solution can tell."""
        even = {a: self.pure(a) for a in self.axes if self.field_orders[0, a] > 1 and self.field_orders[0, a] % 2 == 0}
        entries = {a: entry for a, entry in even.items() if entry is not None}
        if not self.scalar or len(entries) < len(even) or not self.signed(list(entries.values())):
            return None
        if axis not in entries or len(entries) < 2 or self.field_orders[0, axis] != 2:
            return False
        values = self.at(self.probe.sites(Place()).points)
        signs = {a: np.sign(values[entry]) * (-1) ** (self.field_orders[0, a] // 2) for a, entry in entries.items()}
        opposed = np.all([signs[axis] * signs[other] < 0 for other in entries if other != axis], axis=0)
        return bool(opposed.all()) if opposed.all() or not opposed.any() else None
