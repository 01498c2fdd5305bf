"""Expressions tried at sample points before any solution exists."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import sympy

from symbolic_pinn.geometry import Samples
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import REGION, normal
from symbolic_pinn.symbolic.expr.program import Function, Program
from symbolic_pinn.symbolic.features.finder import FeatureFinder, tests_of
from symbolic_pinn.symbolic.features.found import shares
from symbolic_pinn.symbolic.model import Context, Model, Place
from symbolic_pinn.symbolic.tables import known_functions

POINTS = 128
_SLIVER = 1e-5  # of the domain: a narrower gap between two tests is left for rounding
_MOST_BOXES = 64

# Sampling a shape takes longer than all the checks together, so the passes over one model share their samples.
_SAMPLED: "WeakKeyDictionary[Model, dict[Place, Sites]]" = WeakKeyDictionary()


def scatter(name: str, count: int) -> np.ndarray:
    """Arbitrary values of either sign and of size 0.5 to 1, the same for the same name."""
    values = np.random.default_rng(zlib.crc32(name.encode())).uniform(-0.5, 0.5, count)
    return values + 0.5 * np.sign(values)


class Sites:
    """Points of one place, with normals where it has them."""

    def __init__(self, model: Context, points: np.ndarray, normals: np.ndarray | None = None) -> None:
        self.points, self.normals = points, normals
        self.values: dict[sympy.Basic, Any] = {c.symbol: points[:, axis] for axis, c in enumerate(model.coordinates)}
        if normals is not None:
            self.values |= {normal(axis): normals[:, axis] for axis in range(points.shape[1])}
        self.values[REGION] = places.region_of(model, points) if model.regions and len(points) else 0

    def __len__(self) -> int:
        return len(self.points)


class SiteEvaluator:
    """Runs expressions at sites, with stand-ins for what is not known yet."""

    def __init__(self, model: Context, functions: Sequence[Function | None] | None = None) -> None:
        self._functions = [f or _arbitrary for f in functions or known_functions(model)]

    def run(self, program: Program, sites: Sites, given: Mapping[sympy.Basic, Any] | None = None) -> np.ndarray:
        """One row for each expression. Symbols without a value take arbitrary positive ones, alike at every point."""
        values = {**sites.values, **(given or {})}
        for symbol in program.inputs:
            if symbol not in values:
                values[symbol] = np.float64(0.5 + zlib.crc32(symbol.name.encode()) / 2**33)
        rows = np.empty((len(program.outputs), len(sites)))
        for row, result in zip(rows, program(values, self._functions), strict=True):
            row[:] = result
        return rows


class Probe(SiteEvaluator):
    """Samples a model's places and runs expressions there. A bare equation gets the unit box."""

    def __init__(self, model: Model, functions: Sequence[Function | None] | None = None) -> None:
        super().__init__(model, functions)
        self.model = model
        self.low = np.nan_to_num(model.low, nan=0.0)
        self.high = np.nan_to_num(model.high, nan=1.0)
        self._sites = _SAMPLED.setdefault(model, {})

    def sites(self, place: Place) -> Sites:
        if place not in self._sites:
            self._sites[place] = self._sample(place)
        return self._sites[place]

    def thorough(self, place: Place) -> Sites:
        """The sites, and some in each narrow part that the tests of the model's places mark off."""
        model, sites = self.model, self.sites(place)
        tests = [test for term in (*model.equations, *model.conditions) for test in tests_of(term.place)]
        if not tests or model.variants:
            return sites
        found, rng = FeatureFinder(model, tests, place)(), np.random.default_rng(0)
        boxes = found.boxes[shares(found.boxes, found.extent).min(axis=1) > _SLIVER][:_MOST_BOXES]
        more = [places.sample(model, place, POINTS // 8, rng, box) for box in boxes]
        joined = Samples(sites.points, np.ones(len(sites)), sites.normals).join(more)
        return Sites(model, joined.points, joined.normals)

    def _sample(self, place: Place) -> Sites:
        model = self.model
        plain = model.shape is None and not place.boundary and place.where == sympy.true and not model.parameters
        if not plain:
            samples = places.sample(model, place, POINTS, np.random.default_rng(0))
            return Sites(model, samples.points, samples.normals)
        strata = np.tile((np.arange(POINTS)[:, None] + 0.5) / POINTS, len(self.low))
        points = self.low + (self.high - self.low) * np.random.default_rng(0).permuted(strata, axis=0)
        for axis, value in place.pinned:
            points[:, axis] = value
        return Sites(model, points)


def _arbitrary(orders: Sequence[int], *arguments: Any) -> np.float64:
    """Stands for a function that is not known yet."""
    return np.float64(0.0 if any(orders) else 1.0)
