"""Materials: the parts of space between the jumps of an equation's coefficients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy
from sympy import S

from symbolic_pinn import geometry, limits
from symbolic_pinn.errors import CompileError, GeometryError
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic.expand.derivatives import is_fixed
from symbolic_pinn.symbolic.expand.domain import space_shape
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expr.algebra import choose, compare, logic, substitute
from symbolic_pinn.symbolic.expr.atoms import REGION
from symbolic_pinn.symbolic.expr.nodes import Inside, Slope, facts, has, jets
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.model import Coordinate, Term
from symbolic_pinn.symbolic.passes.level_sets import Sides, as_test, is_planar

_STEPS = {sympy.Heaviside: S.Zero, sympy.sign: S.NegativeOne, Inside: S.Zero}  # the value where the test fails
_STAIRS = (sympy.floor, sympy.Mod)
_PROBES = 1024  # points that find which combinations of tests occur
_BESIDE = 1e-7  # of the domain: the step off an interface, and so the thinnest layer
_JITTER = 1e-11  # moves probes off the interfaces that they were not aimed at


def unroll_stairs(scope: Scope, term: Term) -> Term:
    """The equation with each `floor` and `mod` that divides materials written as a choice among its steps."""
    if not has(term.residual, *_STAIRS) or any(math.isnan(scope.coordinates[axis].low) for axis in scope.space):
        return term
    domain = {c.symbol: (c.low, c.high) for c in scope.coordinates}

    def rule(node: sympy.Basic) -> sympy.Basic | None:
        if node not in stairs:
            return None
        value, period = (substitute(part, rule) for part in (*node.args, S.One)[:2])
        low, high = Enclosure([value / period], scope.functions)(domain)[0] if period != 0 else (math.nan,) * 2
        if math.isnan(high - low):
            raise CompileError(f"this `{node.func.__name__.lower()}` has no value", fix="keep its divisor away from 0")
        limits.enforce(high - low, limits.MATERIALS, "there are too many layers", "use a smooth coefficient")
        steps = range(math.floor(low + ROUND_OFF), max(math.ceil(high - ROUND_OFF), math.floor(low + ROUND_OFF) + 1))
        tests = [*(compare(value / period, "<", S(step + 1)) for step in steps[:-1]), S.true]
        branches = [S(step) if node.func is sympy.floor else value - step * period for step in steps]
        return choose(list(zip(branches, tests, strict=True)))

    with located(term.span):
        tests = _dividing_tests(scope, term.residual)
        stairs = {switch for test in tests for switch in facts(test).switches if isinstance(switch, _STAIRS)}
        residual = substitute(term.residual, rule)
    # Where a step has cancelled an unknown or a field, a further one now divides materials.
    return term if residual == term.residual else unroll_stairs(scope, replace(term, residual=residual))


def find_regions(scope: Scope, equations: Sequence[Term]) -> tuple[geometry.Shape, ...]:
    """The regions, or none for one material. `scope.materials` gains the tests that tell them apart."""
    found: dict[sympy.Basic, Term] = {}
    for term in equations:
        with located(term.span):
            found |= dict.fromkeys(_dividing_tests(scope, term.residual), term)
    if not found:
        return ()
    for test, term in found.items():
        if any(scope.coordinates[axis].moving for axis in scope.axes_of(test)):
            fix = "smooth the jump, as in `(1 + tanh((x - a)/width))/2`"
            raise CompileError("a coefficient jumps inside an interval whose end is not a number", term.span, fix)
    if any(math.isnan(scope.coordinates[axis].low) for axis in scope.space):
        if sloped := [term for term in equations if has(term.residual, Slope)]:
            cause = "a jump under a derivative needs a domain, to place its interface"
            raise CompileError(cause, sloped[0].span, "give each coordinate an interval")
        return ()
    with located(next(iter(found.values())).span):
        limits.enforce(len(found), limits.MATERIALS, "there are too many jumps", "use a smooth coefficient or a table")
        sides = Sides([scope.symbols[axis] for axis in scope.space], scope.functions, space_shape(scope))
        tests = list(found)
        kinds = np.unique(sides.holds(tests, _probes(sides, tests)), axis=0)[::-1]
        limits.enforce(len(kinds), limits.MATERIALS, "there are too many materials", "use a smooth coefficient")
        scope.materials = {test: _in_regions(column) for test, column in zip(tests, kinds.T, strict=True)}
        return tuple(sides.region(tests, kind) for kind in kinds) if len(kinds) > 1 else ()


def regions_within(scope: Scope, count: int, coordinates: Sequence[Coordinate]) -> tuple[geometry.Shape, ...]:
    """The `count` regions that were found, in another box."""
    if not count:
        return ()
    box = geometry.Box(*zip(*((coordinates[axis].low, coordinates[axis].high) for axis in scope.space), strict=True))
    sides, tests = Sides([scope.symbols[axis] for axis in scope.space], scope.functions, box), list(scope.materials)
    kinds = ([bool(test.subs(REGION, index)) for test in scope.materials.values()] for index in range(count))
    return tuple(sides.region(tests, kind) for kind in kinds)


def by_region(scope: Scope, expr: sympy.Expr) -> sympy.Expr:
    """The expression with the tests that divide materials written as tests on REGION."""

    def rule(node: sympy.Basic) -> sympy.Basic | None:
        if not facts(node).switches:
            return node
        if node.func in _STEPS and (test := scope.materials.get(as_test(node))) is not None:
            return choose([(S.One, test), (_STEPS[node.func], S.true)])
        return scope.materials.get(node)

    return substitute(expr, rule) if scope.materials else expr


def _in_regions(holds: np.ndarray) -> sympy.Basic:
    if holds.all():
        return S.true
    return logic(sympy.Or, *[compare(REGION, "==", S(int(index))) for index in np.flatnonzero(holds)])


def _dividing_tests(scope: Scope, residual: sympy.Expr) -> Iterator[sympy.Basic]:
    """The tests of jumps that touch a derivative, and of those in a source that no axis is normal to."""
    touching = _touching(residual)
    for switch in touching:
        axes = scope.axes_of(switch)
        if scope.time in axes and len(axes) > 1 and scope.is_given(switch):
            fix = "smooth the jump, as in `(1 + tanh((x - v*t)/width))/2`"
            raise CompileError("a coefficient jumps across an interface that moves", fix=fix)
    for test in _fixed_tests(scope, residual):
        switches = facts(test).switches
        if not touching.isdisjoint(switches | _steps_of(residual, test)) or not is_planar(test):
            yield test


def _steps_of(residual: sympy.Expr, test: sympy.Basic) -> set[sympy.Basic]:
    return {switch for switch in facts(residual).switches if switch.func in _STEPS and as_test(switch) == test}


def _fixed_tests(scope: Scope, expr: sympy.Basic) -> list[sympy.Basic]:
    """The largest tests that depend on space alone, in reading order."""
    tests: dict[sympy.Basic, None] = {}
    pending, seen = [expr], set()
    while pending:
        node = pending.pop()
        if node in seen or not facts(node).switches:
            continue
        seen.add(node)
        is_switch = node in facts(node).switches or isinstance(node, sympy.And | sympy.Or | sympy.Not)
        if is_switch and is_fixed(scope, node) and not has(node, Slope):
            tests[as_test(node)] = None
        else:
            pending += reversed(node.args)
    return list(tests)


def _touching(residual: sympy.Expr) -> set[sympy.Basic]:
    """The switches that sit under a derivative, or in one term of the equation with one."""
    switches: set[sympy.Basic] = set()
    pending = [residual]
    while pending:
        node = pending.pop()
        if not facts(node).switches or not (has(node, Slope) or any(any(jet.orders) for jet in jets(node))):
            continue
        varying = [part for part in node.args if facts(part).symbols]
        if node.is_Add or (node.is_Mul and len(varying) == 1):
            pending += varying
        else:
            switches |= facts(node).switches
    return switches


def _probes(sides: Sides, tests: Sequence[sympy.Basic]) -> np.ndarray:
    """Points all over the domain and just beside every interface, so that no thin layer is missed."""
    domain, rng = sides.domain, np.random.default_rng(0)
    low, high = map(np.asarray, domain.bounds)
    points = [domain.sample(_PROBES, rng).points]
    for test in tests:
        try:
            edge = sides.region([test], [True]).sample_boundary(_PROBES // 4, rng)
        except GeometryError:  # the test holds nowhere in the domain
            continue
        points += [edge.points + side * _BESIDE * (high - low) * edge.normals for side in (-1, 1)]
    probes = np.concatenate(points)
    probes += _JITTER * (high - low) * rng.uniform(-1, 1, probes.shape)
    return probes[domain.contains(probes)]
