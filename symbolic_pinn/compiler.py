"""The compiler's front end: text to a canonical `Model`, with no torch.

text -> statements -> names -> units -> scope (definitions, domain) -> terms -> materials and loads -> data -> Model
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from symbolic_pinn.data import read_text
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.checks import causality, misreadings, table_ranges
from symbolic_pinn.symbolic.expand import declarations, histories
from symbolic_pinn.symbolic.expand.domain import read_domain
from symbolic_pinn.symbolic.expand.events import read_events
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.observations import read_observations
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.terms import read_terms
from symbolic_pinn.symbolic.expand.values import components, shape_of
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import is_complex
from symbolic_pinn.symbolic.families.variants import compile_family
from symbolic_pinn.symbolic.model import Model, Place, Quantity, Source
from symbolic_pinn.symbolic.passes.canonicalize import Canonicalizer
from symbolic_pinn.symbolic.passes.eigenproblem import with_spectrum
from symbolic_pinn.symbolic.passes.impulse_trains import expand_trains
from symbolic_pinn.symbolic.passes.interfaces import derive_interfaces
from symbolic_pinn.symbolic.passes.materials import find_regions, unroll_stairs
from symbolic_pinn.symbolic.resolve import names
from symbolic_pinn.symbolic.resolve.derivative_notation import read_derivatives
from symbolic_pinn.symbolic.resolve.options import Functions, Options
from symbolic_pinn.symbolic.resolve.sources import Sources
from symbolic_pinn.symbolic.scaling import windows
from symbolic_pinn.symbolic.units import with_units
from symbolic_pinn.syntax import tree
from symbolic_pinn.syntax.parser import parse, parse_expression


def compile_model(
    text: str,
    *,
    file: str = "<text>",
    folder: str | PathLike[str] | None = None,
    coordinates: str | Sequence[str] | None = None,
    fields: str | Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    functions: Functions | None = None,
    data: Any = None,
) -> Model:
    """Paths in the text are relative to `folder`. `data` stands in for the text's data file, or adds one."""
    options = Options.given(text, coordinates, fields, constants, functions, data)
    model = _compile(text, file, options, Sources(Path(folder or ".")), functions or {}, data)
    misreadings.refuse_misreadings(model)
    return model


def compile_path(path: str | PathLike[str], **options: Any) -> Model:
    return compile_model(read_text(Path(path)), **{"file": str(path), "folder": Path(path).parent, **options})


def recompile(source: Source, functions: Functions | None = None) -> Model:
    """The model again, from its `Source` alone."""
    options, reads = Options.stored(source.options, functions or {})
    given = {name: (functions or {})[name] for name in options.functions}
    return _compile(source.text, source.file, options, Sources(None, reads, source.arrays), given, None)


@located(None)
def _compile(text: str, file: str, options: Options, sources: Sources, functions: Functions, data: Any) -> Model:
    statements = options.with_data(parse(text, file), sources, data)
    known = names.resolve(statements, options.coordinates, options.field_lines(), options.constant_trees(), functions)
    known = with_units(known, statements, options.constant_trees(), functions, sources)
    compiled = partial(_model, text, file, options, sources, functions)
    if not known.parameters:
        return compiled(known)
    scope = declarations.first_scope(known, sources)
    return compile_family(known, [scope.coordinates[axis] for axis in scope.parameters], compiled)


def _model(text: str, file: str, options: Options, sources: Sources, functions: Functions, known: names.Names) -> Model:
    scope = declarations.open_scope(known, sources, functions)
    read_domain(scope)
    equations, conditions = read_terms(scope)
    scope.coordinates = windows.provisional(scope, [*equations, *conditions])
    equations = [unroll_stairs(scope, term) for term in equations]
    regions = find_regions(scope, equations)
    equations, continuous, loads = derive_interfaces(scope, equations, bool(regions))
    loads, conditions = expand_trains(scope, loads, continuous, conditions)
    observations = read_observations(scope, known.lines(tree.Data))
    fields = declarations.read_hints(scope)

    finish = Canonicalizer(scope)
    final_equations, final_conditions = (tuple(map(finish.term, terms)) for terms in (equations, conditions))
    final_observations = tuple(map(finish.observation, observations))
    final_continuous = tuple(finish.expression(quantity, None) for quantity in continuous)
    final_loads, events = tuple(map(finish.load, loads)), tuple(read_events(scope, finish.expression))
    fields = histories.read_histories(scope, fields, finish.expression)
    finish.unknowns.update(
        name for c in scope.coordinates for end in filter(None, c.ends) for name in scope.unknowns_in(end)
    )
    model = Model(
        source=Source(text, file, options.as_json(sources.reads), dict(sources.arrays)),
        coordinates=scope.coordinates,
        fields=fields,
        unknowns=declarations.read_unknowns(scope, finish.unknowns),
        functions=tuple(scope.functions),
        integrals=tuple(finish.integrals),
        shape=scope.shape,
        regions=regions,
        system=scope.frame.system,
        directions=scope.frame.axes,
        volume=scope.frame.volume,
        vectors=declarations.named_vectors(scope),
        fixed=tuple((known.coordinates.index(name), value) for name, value in known.fixed.items()),
        scope=scope,
        equations=final_equations,
        conditions=final_conditions,
        observations=final_observations,
        continuous=final_continuous,
        loads=final_loads,
        events=events,
    )
    model = with_spectrum(model)
    model = windows.sized(model) if model.mapped else model
    model = causality.checked(histories.with_initial_values(model))
    table_ranges.check_model(model)
    return model


def quantity(model: Model, text: str) -> Quantity:
    """An expression of the language, over the names of a model."""
    if model.variants:
        variants = tuple(quantity(cast(Model, variant), text) for variant in model.variants)
        differ = any(each.components != variants[0].components for each in variants)
        varying = {*variants[0].axes, *(axis for axis, _ in model.variants[0].fixed if differ)}
        return replace(variants[0], axes=tuple(sorted(varying)), variants=variants)
    scope: Scope = model.scope.fork()
    expand = Expander(scope)
    node = read_derivatives(parse_expression(text), scope.names.coordinates, expand)
    finish = Canonicalizer(scope, model.integrals)
    with located(node.span):
        value = expand(node)
        if scope.names.units and scope.inferred.keys() <= model.scope.inferred.keys():
            scope.names.units.check(node)
        parts = components(value)
        is_pair = any(map(is_complex, parts))
        reals = [half for part in parts for half in split(part)] if is_pair else parts
        exprs = tuple(finish.expression(part, Place()) for part in reals)
    fitted = {unknown.name for unknown in model.unknowns} | {function.name for function in model.functions}
    for name in sorted((finish.unknowns - fitted) & scope.inferred.keys()):
        fix = (
            f"the fields are {', '.join(scope.names.fields)}, and the coordinates {', '.join(scope.names.coordinates)}"
        )
        raise CompileError(f"the problem has no `{name}`", scope.inferred[name], fix)
    for expr in exprs:
        extended = replace(model, functions=tuple(scope.functions), integrals=tuple(finish.integrals))
        table_ranges.check_expression(extended, expr, Place(), node.span)
        causality.check_expression(extended, expr, Place(), node.span)
    axes = tuple(sorted(set().union(*map(scope.inputs_of, [*reals, *exprs]))))
    return Quantity(exprs, shape_of(value), is_pair, axes, tuple(finish.integrals), tuple(scope.functions))
