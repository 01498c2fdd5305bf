"""Integrals that hold no field, such as the volume under a mean, which are summed once."""

import sympy

from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.kernels import site_values
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Place

_NODES, _PIECES = 16, 2  # of the rule along each axis, which sums a volume element to rounding


def is_measure(form: Form, integrand: sympy.Expr) -> bool:
    """Whether an integrand depends on space alone, and is as smooth as a volume element."""
    return integrand.free_symbols <= {form.coordinates[axis].symbol for axis in form.space} and all(
        node.is_Atom or node.is_Mul or isinstance(node, sympy.sin) or (node.is_Pow and node.exp == 2)
        for node in sympy.preorder_traversal(integrand)
    )


def measure(form: Form, integrand: sympy.Expr, place: Place) -> sympy.Expr:
    rule = places.spatial_rule(form, place, _NODES, _PIECES)
    values = Program([integrand])(site_values(form, rule.points, 0, None))[0]
    return sympy.Rational(float((rule.weights * values).sum()))
