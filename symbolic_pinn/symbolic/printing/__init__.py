"""What was understood, as text in the language, as LaTeX, and as ordinary SymPy expressions."""

import math
from collections.abc import Iterator

import sympy

from symbolic_pinn.symbolic.expr.atoms import REGION, TARGET, Call, Jet, integral, jet_of, normal, output
from symbolic_pinn.symbolic.model import (
    Context,
    Integral,
    LineIntegral,
    ListedTable,
    Model,
    Observation,
    Shifted,
    Table,
    Term,
    Unknown,
    UnknownFunction,
)
from symbolic_pinn.symbolic.printing.latex_form import LatexWriter, words
from symbolic_pinn.symbolic.printing.text_form import TextWriter, pin_value, split_part, variable_name
from symbolic_pinn.symbolic.structure import Sought, sought

_LOADS_SHOWN = 8


def text(model: Context, expr: sympy.Basic) -> str:
    """The expression in the language, where it reads back as the same expression (but for `region`)."""
    return TextWriter(model)(expr)


def position(model: Context, axis: int, value: float, digits: int = 6) -> str:
    """A position along an axis, or the end that it stands for."""
    end = model.coordinates[axis].end_at(value)
    return f"{value:.{digits}g}" if end is None else text(model, end)


def latex(model: Context, expr: sympy.Basic) -> str:
    """The expression as LaTeX, with long numbers rounded."""
    return LatexWriter(model, exact=False)(expr)


def sympy_form(model: Context, expr: sympy.Basic) -> sympy.Basic:
    """The expression over `Function`, `Derivative` and `Integral`, with plain symbols."""
    symbols = [sympy.Symbol(c.name) for c in model.coordinates]
    forms = {normal(axis): sympy.Symbol(f"n_{symbol}") for axis, symbol in enumerate(symbols)}
    forms[REGION] = sympy.Symbol("region")
    for index, entry in enumerate(model.integrals):
        if expr.has(integral(index)):
            forms[integral(index)] = _integral_form(model, entry, symbols)
    for symbol in expr.free_symbols - forms.keys():
        forms[symbol] = _jet_form(model, jet, symbols) if (jet := jet_of(symbol)) else sympy.Symbol(symbol.name)
    for call in expr.atoms(Call):
        forms[call] = _call_form(model, call)
    return expr.xreplace(forms)


def _jet_form(model: Context, jet: Jet, symbols: list[sympy.Symbol]) -> sympy.Expr:
    field = model.fields[jet.field]
    part, name = split_part(field.name)
    form = sympy.Function(f"{name}_{part}" if part else name)(*(symbols[axis] for axis in field.axes))
    if any(jet.orders):
        form = sympy.Derivative(form, *(pair for pair in zip(symbols, jet.orders, strict=True) if pair[1]))
    return form.subs([(symbols[axis], sympy_form(model, pin_value(model, axis, value))) for axis, value in jet.pinned])


def _call_form(model: Context, call: Call) -> sympy.Expr:
    function = sympy.Function(model.functions[call.index].name)
    arguments = [sympy_form(model, argument) for argument in call.arguments]
    if not any(call.orders):
        return function(*arguments)
    slots = [sympy.Dummy("xi") for _ in arguments]
    derivative = sympy.Derivative(function(*slots), *zip(slots, call.orders, strict=True))
    return derivative.subs(list(zip(slots, arguments, strict=True)))


def _integral_form(model: Context, entry: Integral, symbols: list[sympy.Symbol]) -> sympy.Expr:
    integrand, place = sympy_form(model, entry.integrand), entry.place
    if isinstance(entry, Shifted):
        return integrand.subs(symbols[entry.axis], sympy_form(model, entry.position))
    if isinstance(entry, LineIntegral):
        variable = sympy.Symbol(variable_name(model))
        integrand = integrand.xreplace({symbols[entry.axis]: variable, sympy.Symbol(TARGET.name): symbols[entry.axis]})
        return sympy.Integral(integrand, (variable, sympy_form(model, entry.low), sympy_form(model, entry.high)))
    if place.text:  # SymPy has no integral over a named place
        return sympy.Function("integral")(integrand, sympy.Symbol(place.text))
    ranges = [(symbols[axis], model.coordinates[axis]) for axis in model.space]
    if model.mapped:
        ends = (
            [sympy_form(model, pin_value(model, a, at)) for at in (model.low[a], model.high[a])] for a in model.space
        )
        return sympy.Integral(integrand, *((symbol, *pair) for (symbol, _), pair in zip(ranges, ends, strict=True)))
    boxed = model.shape is None and not any(math.isnan(c.low) for _, c in ranges)
    return sympy.Integral(integrand, *((symbol, c.low, c.high) if boxed else symbol for symbol, c in ranges))


def describe(model: Model) -> str:
    """A summary of the whole model, a section a kind."""
    write = TextWriter(model, exact=False)
    sections = {
        "coordinates": list(_domain(model)),
        "units": model.scope.names.units.described() if model.scope.names.units else [],
        "fields": [", ".join(_fields(model))],
        "unknowns": [_unknown(model, unknown) for unknown in sought(model)],
        "equations": [_statement(write, term) for term in model.equations],
        "conditions": [_statement(write, term) for term in model.conditions],
        "histories": [f"{' = '.join(sides)}  {before}" for *sides, before in _histories(model, write)],
        "events": [f"when {test}: {', '.join(resets)}" for test, resets in _events(model, write)],
        "interfaces": list(_interfaces(model)),
        "tables": [_table(table) for table in model.functions if isinstance(table, Table) and table.span],
        "data": [_readings(model, observation) for observation in model.observations],
        "times": model.source.time_zeros,
    }
    rows = [(title * (i == 0), line) for title, lines in sections.items() for i, line in enumerate(lines)]
    return "\n".join(f"{title:<13}" + "".join(c if c.isprintable() else " " for c in line) for title, line in rows)


def _domain(model: Context) -> Iterator[str]:
    shaped = model.space if model.shape is not None else []
    if shaped:
        names = ", ".join(model.coordinates[axis].name for axis in shaped)
        box = " x ".join(_interval(model, axis) for axis in shaped)
        yield f"({names}) in a shape within {box}"
    for axis, c in enumerate(model.coordinates):
        if c.role == "parameter":
            yield f"{c.name} in {'{' + c.choices + '}' if c.values else _interval(model, axis)} (parameter)"
        elif axis not in shaped:
            extent = "" if math.isnan(c.low) else f" in {_interval(model, axis)}"
            yield c.name + extent + " periodic" * c.periodic + " (time)" * c.time
    if model.system != "cartesian":
        yield f"operators are {model.system}"


def _interval(model: Context, axis: int) -> str:
    c = model.coordinates[axis]
    return f"[{position(model, axis, c.low, 10)}, {position(model, axis, c.high, 10)}]"


def _fields(model: Context) -> Iterator[str]:
    for field in model.fields:
        part, name = split_part(field.name)
        if part != "im":
            yield f"{name}({', '.join(model.coordinates[axis].name for axis in field.axes)})" + " complex" * bool(part)


def _unknown(model: Context, unknown: Sought) -> str:
    line = unknown.name
    if isinstance(unknown, UnknownFunction):
        line += f"({', '.join(text(model, argument) for argument in unknown.arguments)})"
    elif unknown.axes:
        line += f"({', '.join(model.coordinates[axis].name for axis in unknown.axes)})"
    if unknown.guess is not None:
        line += f" ~ {unknown.guess:.10g}"
    if isinstance(unknown, Unknown):
        line += f" +- {unknown.deviation:.10g}" if unknown.deviation else ""
        line += "".join(f" {sign} {name}" for sign, name in ((">", unknown.above), ("<", unknown.below)) if name)
    bounds = [f" {sign} {at:.10g}" for sign, at in ((">", unknown.low), ("<", unknown.high)) if math.isfinite(at)]
    line += f" in [{unknown.low:.10g}, {unknown.high:.10g}]" if len(bounds) == 2 else "".join(bounds)
    if model.spectrum and unknown.name in model.spectrum.names:
        return f"{line} (eigenvalue)"
    return line + " (inferred: it has no value, so it will be fitted)" * getattr(unknown, "inferred", False)


def _statement(write: TextWriter, term: Term) -> str:
    label = f"{term.label}: " if term.label else ""
    return f"{label}{' = '.join(write.equation(term.residual))}  {term.place.text}".rstrip()


def _histories(model: Context, write: TextWriter) -> Iterator[tuple[str, str, str]]:
    for index, field in enumerate(model.fields):
        if history := field.history:
            before = f"before {model.coordinates[model.time or 0].name} = {history.start:g}"
            yield write(Jet(index, (0,) * len(model.coordinates)).symbol), write(history.value), before


def _events(model: Context, write: TextWriter) -> Iterator[tuple[str, list[str]]]:
    for event in model.events:
        yield write(event.test), [f"{write(a)} = {write(b)}" for a, b in zip(event.targets, event.values, strict=True)]


def _interfaces(model: Model) -> Iterator[str]:
    if model.regions:
        yield f"{len(model.regions)} materials, numbered from 0 as `region`; fields and fluxes are continuous"
    for axis in dict.fromkeys(load.axis for load in model.loads):
        name, loads = model.coordinates[axis].name, [load for load in model.loads if load.axis == axis]
        if len(loads) > _LOADS_SHOWN or any(load.position.has(Call) for load in loads):
            yield f"{'up to ' * bool(model.parameters)}{len(loads)} loads along {name}"
        else:
            yield from (f"a load at {name} = {text(model, load.position)}" for load in loads)


def _table(table: Table) -> str:
    if isinstance(table, ListedTable):
        return f"{table.name}: one for each {', '.join(c.name for c in table.listed.values())}, {table.kind}"
    extents = " by ".join(f"{len(knots)} rows from {knots[0]:.10g} to {knots[-1]:.10g}" for knots in table.grid)
    return f"{table.name}: {extents}, {table.kind}"


def _readings(model: Context, observation: Observation) -> str:
    origin = f" from {observation.origin}" * bool(observation.origin)
    missing = f", {observation.missing} missing" * bool(observation.missing)
    noise = noise_text(model, observation)
    return f"{observation.label}: {len(observation.values)} readings{origin}{missing}, noise {noise}"


def noise_text(model: Context, observation: Observation) -> str:
    """The kind of noise, as in "estimated", "b*C" or "student(4), stated"."""
    level = "estimated" if observation.sigma is None else "stated"
    if not (noise := observation.noise):
        return level

    def written(expr: sympy.Expr) -> str:
        operands = {output(1 + index): operand for index, operand in enumerate(noise.operands)}
        return "from columns" if expr.has(*noise.columns) else TextWriter(model, exact=False)(expr.xreplace(operands))

    family = noise.family + ("" if noise.shape is None else f"({written(noise.shape)})")
    if noise.family not in ("gaussian", "student"):
        return family
    return f"{family}, " * (noise.family == "student") + (level if noise.scale is None else written(noise.scale))


def model_latex(model: Model) -> str:
    """The equations, conditions, domain and unknowns as one `aligned` environment, for use in display mode."""
    write = LatexWriter(model, exact=False)
    rows = []
    for term in (*model.equations, *model.conditions):
        place = f" && {words(term.place.text)}" * bool(term.place.text)
        rows.append(" &= ".join(write.equation(term.residual)) + place)
    for axis, c in enumerate(model.coordinates):
        if c.values:
            rows.append(rf"{write.name(c.name)} &\in \left\{{{words(c.choices)}\right\}}")
        elif not math.isnan(c.low) and (model.shape is None or axis not in model.space):
            ends = ", ".join(
                write.number(f"{at:.6g}") if end is None else write(end)
                for at, end in zip((c.low, c.high), c.ends, strict=True)
            )
            rows.append(rf"{write.name(c.name)} &\in \left[{ends}\right]" + f" && {words('periodic')}" * c.periodic)
    rows += [f"{left} &= {right} && {words(before)}" for left, right, before in _histories(model, write)]
    rows += [f"{words('when ')} {test} &: " + r",\ ".join(resets) for test, resets in _events(model, write)]
    if unknowns := sought(model):
        rows.append(f"{words('unknown: ')} & " + r",\ ".join(write.name(unknown.name) for unknown in unknowns))
    return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"
