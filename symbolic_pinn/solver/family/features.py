"""The first cells of the continuous parameters, cut at the switches and peaks that the text gives them."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.ir.features import Scalars, expressions_by_place
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.family.sparse_grid import SparseGrid
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.expr.program import Function, Program
from symbolic_pinn.symbolic.features.finder import FeatureFinder, tests_of, window_on
from symbolic_pinn.symbolic.features.found import shares
from symbolic_pinn.symbolic.features.switches import switches_of
from symbolic_pinn.symbolic.features.window import Window
from symbolic_pinn.symbolic.model import Place

_GAP = 1e-12  # of a break's size: cells end this far from it, so that rounding puts no node on its other side
_LEAP = 1e-6  # a relative change across such a gap that only a jump makes
_MOST_KNOTS = 32  # rows of a table that each end a cell; of a longer one, only the steep stretches do


def stated_by_place(form: Form) -> dict[Place, list[sympy.Basic]]:
    """All that shapes a member: equations and conditions, the tests of their places, and events."""
    found = {place: [*exprs, *tests_of(place)] for place, exprs in expressions_by_place(form).items()}
    found.setdefault(Place(), []).extend(part for event in form.events for part in event.parts)
    return found


def first_cells(
    form: Form, whole: SparseGrid, axes: list[int], known: Scalars, functions: list[Function | None]
) -> tuple[list[SparseGrid], bool]:
    """Cells within which no function of the parameters along `axes` switches or hides a peak, and whether that is sure.

    `known` holds the listed parameters and the unknowns.
    """
    ranged = {form.coordinates[axis].symbol for axis in axes}
    stated = [expr for exprs in stated_by_place(form).values() for expr in exprs]
    steps = (step.node for step in Program(stated).steps if step.operands)
    nodes = [node for node in steps if (own := facts(node).symbols) & ranged and own <= ranged | known.keys()]
    if not nodes:
        return [whole], True
    found, window = FeatureFinder(form, nodes)(known, functions), window_on(form, Place(), known, functions)
    jumps = [node for node in nodes if any(not switch.order for switch in switches_of(node, form.functions))]
    pieces = []
    for slot, axis in enumerate(axes):
        knots = found.knots[axis] if len(found.knots[axis]) <= _MOST_KNOTS else np.zeros(0)
        at = np.union1d(found.breaks[axis], knots)
        gaps = _GAP * np.maximum(abs(at), 0.0 if whole.logarithmic[slot] else whole.high[slot] - whole.low[slot])
        # The break itself is read from the nearer cell, which is the one whose branch it takes.
        above = np.ones(len(at), bool)
        for node in (node for node in jumps if len(at) and window.axes(node) == [axis]):
            above &= window.at(node, [axis], at[:, None]) == window.at(node, [axis], (at + gaps)[:, None])
        starts, stops = at + gaps * np.where(above, 1, 2), at - gaps * np.where(above, 2, 1)
        ends, slivers = [whole.low[slot], whole.high[slot]], []
        for side, end in enumerate(ends):
            # A jump right at an end, as of floor(k), gives that one value a cell of its own beyond the range.
            inwards = (1 - 2 * side) * _GAP * max(abs(end), 0.0 if whole.logarithmic[slot] else np.ptp(ends))
            stepping = (node for node in jumps if window.axes(node) == [axis])
            if any(_jumps_between(window, node, axis, end, end + inwards) for node in stepping):
                ends[side] = end + inwards
                slivers.append((min(end, end - inwards), max(end, end - inwards)))
        pieces.append([*zip([ends[0], *starts], [*stops, ends[1]], strict=True), *slivers])
    # A layer at an end of a range has a node in it already.
    inner = (found.boxes[:, 0] > found.extent[0]) & (found.boxes[:, 1] < found.extent[1])
    narrow = shares(found.boxes, found.extent) < 1
    boxes = found.boxes[(inner & narrow).any(axis=1) | (narrow.sum(axis=1) > 1)]
    peaks = replace(found, extent=found.extent[:, axes], breaks=(), knots=(), boxes=boxes[:, :, axes])
    cells = (cell for piece in itertools.product(*pieces) for cell in peaks.cells(*np.array(piece).T))
    return [SparseGrid(low, high, whole.logarithmic) for low, high in cells], found.complete


def _jumps_between(window: Window, node: sympy.Basic, axis: int, *positions: float) -> bool:
    first, second = np.broadcast_to(window.at(node, [axis], np.array(positions)[:, None]), 2).astype(float)
    return bool(abs(first - second) > _LEAP * max(abs(first), abs(second), 1.0))
