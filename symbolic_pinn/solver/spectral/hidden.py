"""Terms that act only in a narrow band of a field's values, as latent heat does, and that fall between samples.

The fields pass through all values between two neighbouring samples. Interval arithmetic says on which such segments a
band may lie, and subdivision then measures what the equations hold there beyond their values at both ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import Kernel, ParameterValues, Values
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jets_in
from symbolic_pinn.symbolic.features import bands
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.features.leaves import sections
from symbolic_pinn.symbolic.model import Table

_PARTS, _DEPTH = 16, 7  # a segment is cut into so many parts so many times, which finds bands of 4e-9 of it
_USUAL, _PEAK = 0.1, 10.0  # the quantile of a coefficient outside its peak, and the factor on that within it
_MISPLACED = 0.5  # of a segment: how far a jump may be from where the quadrature takes it to be
_EDGE = 0.03  # of the range over an element's points: by how much its edges may lie beyond
_MOST_PARTS = 2**16  # in one round; beyond this the bounds have stopped helping

Stretches = tuple[tuple[float, float], ...]


def narrow_functions(node: sympy.Basic, functions: Sequence[Any]) -> Iterator[tuple[bands.Watched, Stretches]]:
    """A function that may change fast, and for a table the stretches of its argument where it does."""
    table = functions[node.index] if isinstance(node, Call) else None
    function = bands.watched(node)
    if function and not (function.profile == "pole" and function.argument.has(sympy.exp, sympy.cosh)):
        yield function, ()  # under a pole, the exponential itself is watched
    for slot, knots, lines in sections(node, table) if isinstance(table, Table) and table.kind != "step" else ():
        if len(knots) > 2 and jets_in(argument := node.arguments[slot]):
            stretches = bands.steep_stretches(knots, abs(np.diff(lines, axis=0)).max(axis=1))
            yield from [(bands.Watched(argument, "table"), tuple(map(tuple, stretches)))] * bool(len(stretches))


def may_hide(
    function: bands.Watched, stretches: Stretches, low: np.ndarray, high: np.ndarray, seen: float = 2 * bands.TAIL
) -> np.ndarray:
    """Whether a range of the argument may hold a feature that is a small part of it."""
    if not stretches:
        return bands.hides(function, low, high, seen)
    return np.any([(low < b) & (high > a) & (high - low > 2 * (b - a)) for a, b in stretches], axis=0)


def _with_edges(bound: Values, symbol: sympy.Symbol, elements: np.ndarray) -> tuple[Values, np.ndarray]:
    """Two more samples for each element, with the values that `symbol` may reach between its points and its edges."""
    values = np.broadcast_to(bound[symbol], len(elements))
    order = np.lexsort((values, elements))
    starts = np.flatnonzero(np.diff(elements[order], prepend=-1))
    least, most = order[starts], order[np.roll(starts - 1, -1)]
    margin, ends = _EDGE * (values[most] - values[least]), np.append(least, most)
    reached = np.clip(values[ends] + np.append(-margin, margin), values.min(), values.max())
    samples = {each: np.append(value, value[ends]) if np.ndim(value) else value for each, value in bound.items()}
    return samples | {symbol: np.append(values, reached)}, np.append(elements, elements[ends])


class HiddenTerms:
    """The switches and narrow functions of some equations that depend on the fields. False if there are none."""

    def __init__(self, form: Form, exprs: Sequence[sympy.Expr]) -> None:
        self._form, self.kernel = form, Kernel(form, exprs)
        nodes = [step.node for step in self.kernel.program.steps if step.operands and jets_in(step.node)]
        switches = [s for s in Enclosure(exprs, form.functions).switches if s.order < 2 and jets_in(s.level)]
        self.switches = [s for s in switches if not (isinstance(s.node, Call) and s.order)]
        if len(self.switches) == 1 and self.switches[0].order:  # one kink makes no band
            self.switches = []
        self.narrow = list(dict.fromkeys(each for node in nodes for each in narrow_functions(node, form.functions)))
        arguments = [*(s.level for s in self.switches), *(function.argument for function, _ in self.narrow)]
        self._arguments = Enclosure(arguments, form.functions)
        self.jets = jets_in(*arguments)

    def __bool__(self) -> bool:
        return bool(self.jets)

    def missed(
        self, setting: ParameterValues, bound: Values, first: np.ndarray, second: np.ndarray, placing: bool = False
    ) -> np.ndarray:
        """(equations, segments): the mean of what is hidden between the samples `first` and `second`.

        With `placing` that includes a share of each jump, since the samples do not show where between them it lies.
        """
        bound = {symbol: bound[symbol] for symbol in self.kernel.program.inputs}
        varying, moving = [s for s in bound if np.ndim(bound[s])], self._arguments.program.inputs
        ends = {symbol: (bound[symbol][first], bound[symbol][second]) for symbol in varying}

        def along(segments: np.ndarray, shares: np.ndarray) -> Values:
            return bound | {
                s: a[segments] + (b - a)[segments] * (shares if s in moving else 0.5) for s, (a, b) in ends.items()
            }

        def values(segments: np.ndarray, shares: np.ndarray) -> np.ndarray:
            return self.kernel.values(setting, along(segments, shares), len(segments))

        found = np.zeros((len(self.kernel), len(first)))
        segments = np.flatnonzero(self.suspects(bound, first, second))
        if not len(segments):
            return found
        starts, width, hull = np.zeros(len(segments)), 1.0, np.zeros((2, *found.shape))
        hull[..., segments] = np.sort([values(segments, starts), values(segments, starts + 1)], axis=0)
        peaks, leaps = np.zeros_like(found), np.nan_to_num(hull[1] - hull[0], posinf=0.0) * placing
        for depth in range(_DEPTH):
            width /= _PARTS
            segments, starts = segments.repeat(_PARTS), (starts[:, None] + width * np.arange(_PARTS)).ravel()
            low, high = along(segments, starts), along(segments, starts + width)
            open_ = self._suspect(bound | {s: (np.fmin(low[s], high[s]), np.fmax(low[s], high[s])) for s in varying})
            open_ = open_ & (depth + 1 < _DEPTH) & (open_.sum() * _PARTS <= _MOST_PARTS)
            done = segments[~open_]
            middle = values(done, starts[~open_] + width / 2)
            beyond = np.nan_to_num(abs(middle - np.clip(middle, *hull[..., done])), posinf=0.0)
            np.add.at(found.T, done, width * beyond.T)
            np.maximum.at(peaks.T, done, beyond.T)
            if not len(segments := segments[open_]):
                break
            starts = starts[open_]
        if leaps.any():
            found += _MISPLACED * leaps * self._jumps(self._ranges(bound, first, second))
        return np.maximum(found, peaks / _PARTS)  # however narrow a band is, it may hold the fields up

    def missed_in_space(
        self, setting: ParameterValues, bound: Values, weights: np.ndarray, elements: np.ndarray
    ) -> np.ndarray:
        """Each element's part of what is hidden, as a share of the equations' size.

        Samples that are next in value are neighbours: within each element, and also over the whole of one material,
        since the fields may leap over a band from one element to the next.
        """
        found = np.zeros((len(self.kernel), elements.max() + 1))
        for jet, local in product(self.jets, [True] if self._form.regions else [True, False]):
            samples, places = _with_edges(bound, jet.symbol, elements) if local else (bound, elements)
            values, groups = np.broadcast_to(samples[jet.symbol], len(places)), places * local
            order = np.lexsort((values, groups))
            within = groups[order[1:]] == groups[order[:-1]]
            first, second = order[:-1][within], order[1:][within]
            gaps, owners = values[second] - values[first], groups[first]
            volumes = np.bincount(elements * local, weights) / weights.sum()
            shares = volumes[owners] * gaps / (np.bincount(owners, gaps)[owners] + 1e-300)
            parts = self.missed(setting, samples, first, second, True) * shares
            for ends in (first, second):
                found = np.maximum(found, [np.bincount(places[ends], row, found.shape[1]) for row in parts])
        if not (found.any() or self.conducts):
            return found[0]
        sizes = self.sizes(setting, bound, len(weights))
        usual = np.quantile(sizes, _USUAL, axis=1, method="inverted_cdf", weights=weights)
        if self.conducts:  # within its peak a residual looks small, yet it changes the flux all the same
            left = abs(self.kernel.values(setting, bound, len(weights))) * (sizes > _PEAK * usual[:, None])
            found += [np.bincount(elements, row * weights / weights.sum()) for row in left]
        return np.divide(found.T, usual, out=np.zeros(found.T.shape), where=usual > 0).max(axis=1)

    def suspects(self, bound: Values, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether something may lie between the samples `first` and `second`."""
        return self._suspect(self._ranges(bound, first, second))

    def _ranges(self, bound: Values, first: np.ndarray, second: np.ndarray) -> Values:
        ends = {s: (bound[s][first], bound[s][second]) for s in self._arguments.program.inputs if np.ndim(bound[s])}
        return bound | {symbol: (np.fmin(*pair), np.fmax(*pair)) for symbol, pair in ends.items()}

    def _jumps(self, ranges: Values) -> np.ndarray:
        levels = zip(self.switches, self._arguments(ranges), strict=False)
        return np.atleast_1d(sum(switch.crossed(level) for switch, level in levels if not switch.order)) > 0

    def _suspect(self, ranges: Values) -> np.ndarray:
        """Whether each range may hold a jump, two kinks or a narrow peak."""
        bounds, count = self._arguments(ranges), len(self.switches)
        with np.errstate(all="ignore"):
            crossed = sum(s.crossed(each) * (2 - s.order) for s, each in zip(self.switches, bounds, strict=False))
            narrow = sum(
                may_hide(*each, low, high, bands.CORE)
                for each, (low, high) in zip(self.narrow, bounds[count:], strict=True)
            )
        return np.atleast_1d((crossed > 1) | (narrow > 0))

    def sizes(self, setting: ParameterValues, bound: Values, count: int) -> np.ndarray:
        """(equations, samples): how large the terms with time derivatives, or else with any, are for typical fields."""
        kernel, form, sizes = self.kernel, self._form, np.zeros((2, len(self.kernel), count))
        for (row, column, _), slope in zip(kernel.by_input, kernel.linearised(setting, bound, count)[1], strict=True):
            jet = kernel.jets[column]
            typical = form.scales.field_scale[jet.field] / np.prod((form.high - form.low) ** jet.orders)
            sizes[int(self._is_rate(jet)), row] += np.nan_to_num(abs(slope)) * typical * any(jet.orders)
        return np.where(sizes[1].any(axis=1, keepdims=True), sizes[1], sizes[0])

    def _is_rate(self, jet: Jet) -> bool:
        return self._form.time is not None and jet.orders[self._form.time] > 0

    @cached_property
    def conducts(self) -> bool:
        """Whether a narrow peak multiplies a second derivative, as a conductivity does."""
        slopes = [slope for _, i, slope in self.kernel.by_input if sum(self.kernel.jets[i].orders) > 1]
        return any(function.profile != "pole" for function, _ in HiddenTerms(self._form, slopes).narrow)

    @cached_property
    def capacities(self) -> list[int]:
        """The equations in which such a term multiplies a time derivative, as a heat capacity does."""
        rates = [(row, slope) for row, i, slope in self.kernel.by_input if self._is_rate(self.kernel.jets[i])]
        return sorted({row for row, slope in rates if HiddenTerms(self._form, [slope])})
