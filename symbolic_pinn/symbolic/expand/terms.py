"""Equations and conditions, as real scalar residuals with their places."""

from collections.abc import Sequence
from dataclasses import replace

import sympy
from sympy import S

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.point_evaluation import Pins, places_of, unpinned
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.sites import pins_text, read_place, snapped
from symbolic_pinn.symbolic.expand.tensors import matched
from symbolic_pinn.symbolic.expand.values import components
from symbolic_pinn.symbolic.expr.algebra import bounded
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import Over, Sweep, find, has, jets
from symbolic_pinn.symbolic.model import Place, Term
from symbolic_pinn.syntax import tree


def read_terms(scope: Scope) -> tuple[list[Term], list[Term]]:
    """The equations, and the conditions."""
    lines = scope.names.lines(tree.Equation)
    groups = []
    for line in lines:
        with located(line.span):
            groups.append(_terms(scope, line))
    _check_labels(lines)
    elsewhere = [bool(line.place and line.place.elsewhere) for line in lines]
    others = [group for group, rest in zip(groups, elsewhere, strict=True) if not rest]
    groups = [
        _uncovered(scope, group, others) if rest else group for group, rest in zip(groups, elsewhere, strict=True)
    ]
    equations = [term for group in groups for term in group if term.group == "pde"]
    _check_count(scope, equations, lines)
    return equations, [term for group in groups for term in group if term.group != "pde"]


def _terms(scope: Scope, line: tree.Equation) -> list[Term]:
    expand = Expander(scope)
    left, right = matched(scope.frame, [expand(line.left), expand(line.right)], "the two sides are")
    differences = [bounded(a - b) for a, b in zip(components(left), components(right), strict=True)]
    residuals = [part for difference in differences for part in split(difference) if part != 0]
    if not residuals or not all(_constrains(scope, residual) for residual in residuals):
        fix = "check the names and the `field` line; a complex value needs `complex field`"
        raise CompileError("this line, or a component of it, says nothing about a field", fix=fix)
    place = read_place(expand, line.place)
    if pins := _textbook_pins(scope, residuals, place):
        place = replace(
            place, pinned=tuple(sorted(place.pinned + pins)), text=f"{pins_text(scope, pins)} {place.text}".strip()
        )
    residuals = [unpinned(residual, place.pinned) for residual in residuals]
    place = replace(place, pinned=snapped(scope, place.pinned))
    if scope.time in dict(place.pinned):
        return [Term(residual, place, "initial", line.label, line.span) for residual in residuals]
    everywhere = not (place.pinned or place.boundary) and any(_holds_all_over(scope, r) for r in residuals)
    return [Term(residual, place, "pde" if everywhere else "boundary", line.label, line.span) for residual in residuals]


def _holds_all_over(scope: Scope, residual: sympy.Expr) -> bool:
    """Whether the residual reads a field at each point: directly, or through an integral that varies along its axis."""
    sweeps = (sweep for sweep in find(residual, Sweep) if jets(sweep.args[0]))
    return bool(jets(residual)) or any(int(sweep.args[2]) in scope.axes_of(sweep) for sweep in sweeps)


def _constrains(scope: Scope, residual: sympy.Expr) -> bool:
    return bool(jets(residual) or has(residual, Over) or scope.unknowns_in(residual))


def _textbook_pins(scope: Scope, residuals: Sequence[sympy.Expr], place: Place) -> Pins:
    """The place of a condition such as u(0, t) = 2*u(1, t), which reads no field along the axes that it fixes."""
    places = places_of(residuals)
    if not places:
        return ()
    pins = max(places, key=len)
    axes = set(dict(pins))
    used = [jet for residual in residuals for jet in jets(residual)]
    if axes & set(dict(place.pinned)) or place.boundary and axes - {scope.time}:
        if all(jet.pinned for jet in used) and not set(pins) <= set(place.pinned):
            raise CompileError("this condition is given two places", fix="keep the arguments, or the place after it")
        return ()
    if any(axes & scope.axes_of(jet.symbol) for jet in used):
        if all(jet.pinned for jet in used):
            raise CompileError("these places fix different coordinates", fix="write a condition for each")
        return ()
    return () if any(_evolves(scope, jet, axes) for jet in used) and not place.pinned else pins


def _evolves(scope: Scope, jet: Jet, axes: set[int]) -> bool:
    """Whether this is the rate of a field that lacks the axes, as T' is in the equation T' = -u_x(0, t)."""
    return not jet.pinned and any(jet.orders) and axes.isdisjoint(scope.fields[jet.field].axes)


def _fields_of(terms: Sequence[Term]) -> set[int]:
    return {jet.field for term in terms for jet in jets(term.residual)}


def _uncovered(scope: Scope, group: list[Term], others: Sequence[list[Term]]) -> list[Term]:
    """The terms of an `elsewhere` line, without the places of the other conditions on its fields."""
    covered = []
    for other in others:
        if other[0].group == "boundary" and _fields_of(other) & _fields_of(group):
            place = other[0].place
            covered += [place, *(replace(place, pinned=pins) for pins in places_of([t.residual for t in other]))]
    faces = tuple(dict.fromkeys(place for place in covered if place.boundary + len(place.pinned) == 1))
    return [replace(term, place=replace(term.place, without=faces)) for term in group]


def _check_labels(lines: Sequence[tree.Equation]) -> None:
    for line in lines:
        if line.label in ("pde", "data", "boundary", "initial"):
            raise CompileError(f"`{line.label}` names a whole group of loss terms", line.span, "choose another label")


def _check_count(scope: Scope, equations: Sequence[Term], lines: Sequence[tree.Equation]) -> None:
    """Fields that were only inferred must be as many as the equations."""
    if not equations:
        fix = "write one without a place; `u = ...` is a definition unless a `field` line declares `u`"
        raise CompileError("there are conditions, but no equation", lines[0].span, fix)
    whole = sum(term.place.where is S.true for term in equations)
    if not scope.names.fields_inferred or max(whole, 1) <= len(scope.fields) <= len(equations):
        return
    names = ", ".join(scope.names.fields)
    count = f"{len(equations)} equation{'s' * (len(equations) > 1)}"
    fix = "write one equation for each field, or name the fields in a line such as `field u, v`"
    raise CompileError(f"the names that carry a derivative are {names}, for {count}", equations[-1].span, fix)
