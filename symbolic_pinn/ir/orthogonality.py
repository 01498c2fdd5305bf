"""The term of a loss that keeps the modes of an eigenproblem apart."""

from __future__ import annotations

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import apply, choose, compare, rounded
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative, total_derivative
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Integral, Model, Place, Shifted
from symbolic_pinn.symbolic.probing import Probe

_ALIKE = 0.05  # the relative distance within which two eigenvalues count as one


def mode_axis(model: Model) -> int | None:
    """The parameter that numbers the modes."""
    return next((a for a, c in enumerate(model.coordinates) if model.spectrum and c.name == model.spectrum.mode), None)


def refuse_varying_eigenvalue(model: Model) -> None:
    """A network's eigenvalue is one number for each mode, so it cannot follow a parameter over a range."""
    for c in (model.coordinates[axis] for axis in model.parameters if model.spectrum):
        if not c.values:
            cause = f"a network has no eigenvalue that varies over the range of `{c.name}`"
            raise UsageError(cause, fix=f"list its values, as in `parameter {c.name} in {{1, 2}}`, or use `solve()`")


def orthogonality(model: Model, integrals: list[Integral]) -> list[Block]:
    """A block with the cosine between each mode and those before it. `integrals` gains what it needs.

    Modes of a problem that is not known to be self-adjoint need be orthogonal only where they share an eigenvalue, so
    there each cosine counts only as far as the two eigenvalues are alike.
    """
    spectrum, axis = model.spectrum, mode_axis(model)
    if spectrum is None or axis is None or spectrum.modes or len(model.coordinates[axis].values) < 2:
        return []

    def added(entry: Integral) -> sympy.Symbol:
        integrals.append(entry)
        return atoms.integral(len(integrals) - 1)

    weight, mode = orthogonality_weight(model), model.coordinates[axis]
    fields = [Jet(index, (0,) * len(model.coordinates)) for index in range(len(model.fields))]

    def product(pins: tuple[tuple[int, float], ...]) -> sympy.Symbol:
        terms = (jet.symbol * jet._replace(pinned=pins).symbol for jet in fields)
        return added(Integral(model.volume * (weight or S.One) * sympy.Add(*terms)))

    square, cosines = product(()), []
    for number in sorted(mode.values)[:-1]:

        def there(expr: sympy.Expr, number: float = number) -> sympy.Symbol:
            return added(Shifted(expr, axis=axis, position=rounded(number)))

        squares = square * there(square)
        squares = choose([(squares, compare(squares, ">", S.Zero)), (S.One, S.true)])  # a network may start at zero
        cosine = product(((axis, number),)) / sympy.sqrt(squares)
        if weight is None:
            pairs = [(symbol, there(symbol)) for symbol in map(atoms.variable, spectrum.names)]
            size = sum(a**2 + b**2 for a, b in pairs) / 2 + sympy.Rational(1, 10**30)
            cosine *= apply(sympy.exp, -sum((a - b) ** 2 for a, b in pairs) / (rounded(_ALIKE) ** 2 * size))
        cosines.append(choose([(cosine, compare(mode.symbol, ">", rounded(number))), (S.Zero, S.true)]))
    return [Block("orthogonality", tuple(cosines), name="orthogonality", span=mode.span)]


def orthogonality_weight(model: Model) -> sympy.Expr | None:
    """The weight with which the modes are orthogonal, for a self-adjoint equation with the eigenvalue on its field."""
    assert model.spectrum
    value, symbols = atoms.variable(model.spectrum.names[0]), [c.symbol for c in model.coordinates]
    stated = [term for term in model.conditions if term.span != model.spectrum.sizing]
    coupled = any(term.residual.has(value) or any(jet.pinned for jet in jets(term.residual)) for term in stated)
    if len(model.fields) > 1 or len(model.equations) > 1 or coupled or model.loads:
        return None
    residual = model.equations[0].residual
    slopes = {jet: partial_derivative(residual, jet.symbol) for jet in jets(residual)}
    derivatives = {jet: slope for jet, slope in slopes.items() if any(jet.orders)}
    local = not any(jet.pinned for jet in slopes) and not any(s.name.startswith("@i") for s in residual.free_symbols)
    if not local or any(slope.has(value) for slope in derivatives.values()):
        return None
    # Green's identity holds if the equation is a divergence, or has only even derivatives with constant coefficients.
    gaps = dict.fromkeys(model.space, S.Zero)
    for jet, slope in derivatives.items():
        along = [axis for axis, order in enumerate(jet.orders) for _ in range(order)]
        if len(along) == 1:
            gaps[along[0]] -= model.volume * slope
        elif len(along) == 2:
            for first, second in (along, along[::-1]):
                gaps[first] += total_derivative(model.volume * slope, second, symbols) / 2
        elif len(along) % 2 or (model.volume * slope).has(*(symbols[axis] for axis in model.space)):
            return None
    probe = Probe(model)
    for gap in gaps.values():
        terms = probe.run(Program(sympy.Add.make_args(gap)), probe.sites(Place()))
        if (np.abs(terms.sum(axis=0)) > 1e-9 * np.abs(terms).sum(axis=0)).any():
            return None
    plain = slopes[Jet(0, (0,) * len(symbols))]
    return partial_derivative(plain, value).xreplace({value: S.One})
