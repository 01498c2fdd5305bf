"""A form whose kernels in space are linear operators from one field to another.

Each integral becomes a further field, and so does each operand that is not a field already. All that is not linear is
then local, and the rest is one dense matrix.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.kernels import kernel_mass
from symbolic_pinn.ir.nonlocal_terms import SpaceKernel, nonlocal_terms
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import TARGET, Jet, jet_of
from symbolic_pinn.symbolic.model import Field, LineIntegral
from symbolic_pinn.symbolic.structure import all_jets

_MOST_PRODUCTS = 64  # into which an integrand is multiplied out


@dataclass(frozen=True)
class IntegralOperator:
    """The field `target` is `entry`, whose integrand is a kernel alone, applied to the field `source`.

    The form has the local equation `stand_in` for it, `target - gain*source`, which the operator has to correct.
    """

    target: int
    source: int
    entry: LineIntegral
    gain: float
    stand_in: sympy.Expr


def kernels_of(form: Form) -> list[SpaceKernel]:
    exprs = [expr for block in form.blocks if block.kind != "data" for expr in block.residuals]
    return [term for term in nonlocal_terms(form, exprs) if isinstance(term, SpaceKernel)]


def with_kernel_fields(form: Form) -> tuple[Form, list[IntegralOperator]]:
    fields, sizes, added = list(form.fields), list(form.scales.field_scale), list[Block]()
    operators, values = list[IntegralOperator](), dict[sympy.Basic, sympy.Expr]()
    still, axes = (0,) * len(form.coordinates), tuple(range(len(form.coordinates)))

    def new_field(name: str, size: float) -> Jet:
        fields.append(Field(name, axes))
        sizes.append(size)
        return Jet(len(fields) - 1, still)

    for term in kernels_of(form):
        name, own, values[term.symbol] = printing.text(form, term.symbol), form.coordinates[term.axis].symbol, S.Zero
        for kernel, operand in _products(form, term.integrand, name):
            outside, kernel = kernel.as_independent(own, TARGET, atoms.REGION, as_Add=False)
            source = jet_of(operand) if operand.is_Symbol else None
            if source is None or source != Jet(source.field, still) or fields[source.field].axes != axes:
                source = new_field(printing.text(form, operand), form.scales.size(operand))
                added.append(Block("equation", (source.symbol - operand.xreplace(values),)))
            entry = replace(term.entry, integrand=kernel)
            gain = _gain(form, entry)
            target = new_field(name, gain * sizes[source.field])
            stand_in = target.symbol - rounded(gain) * source.symbol
            added.append(Block("equation", (stand_in,)))
            operators.append(IntegralOperator(target.field, source.field, entry, gain, stand_in))
            values[term.symbol] += outside * target.symbol
    blocks = [
        block if block.kind == "data" else replace(block, residuals=tuple(e.xreplace(values) for e in block.residuals))
        for block in form.blocks
    ]
    integrals = tuple(replace(entry, integrand=entry.integrand.xreplace(values)) for entry in form.integrals)
    scales = form.scales.extended(sizes[len(form.fields) :])
    return replace(form, fields=tuple(fields), blocks=(*blocks, *added), integrals=integrals, scales=scales), operators


def _gain(form: Form, entry: LineIntegral) -> float:
    """The rough size of the integral of the kernel's modulus."""
    mass = kernel_mass(form, entry)
    return float(f"{mass:.3g}") if 0 < mass < np.inf else 1.0


def _products(form: Form, integrand: sympy.Expr, name: str) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """The integrand as a sum of kernels, which hold no field, times operands, which do not know the outer point."""
    if not all_jets(form, integrand):
        return [(integrand, S.One)]
    if not integrand.has(TARGET) and not integrand.is_Mul:
        return [(S.One, integrand)]
    if integrand.is_Add:
        return [pair for term in integrand.args for pair in _products(form, term, name)]
    pairs = [(S.One, S.One)]
    for factor in integrand.args if integrand.is_Mul else ():
        pairs = [(a * c, b * d) for a, b in pairs for c, d in _products(form, factor, name)][: _MOST_PRODUCTS + 1]
    if not integrand.is_Mul or len(pairs) > _MOST_PRODUCTS:
        cause = f"`{name}` is no short sum of kernels times expressions of the fields"
        raise UsageError(cause, fix='write it as one, or solve with method="network"')
    return pairs
