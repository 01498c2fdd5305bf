"""Event lines, as in `when y < 0: y' = -0.8*y'`."""

from collections.abc import Iterator

import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.histories import Finish, assignments
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.model import Event, Place
from symbolic_pinn.syntax import tree


def read_events(scope: Scope, finish: Finish) -> Iterator[Event]:
    expand = Expander(scope)
    for line in scope.names.lines(tree.EventLine):
        with located(line.span):
            if scope.time is None or any(c.role == "space" for c in scope.coordinates):
                fix = "put the test into the equation, as in `q if u < 1 else 0`; a time is `t`, or `x in [0, 1] time`"
                raise CompileError("an event needs a problem whose fields depend on time alone", fix=fix)
            test = expand.checked(line.test, values.test)
            with located(line.test.span):
                _check_test(scope, test)
            resets: dict[sympy.Symbol, sympy.Expr] = {}
            for reset in line.resets:
                for jet, expr in assignments(expand, reset.left, reset.right):
                    if jet is None or sum(jet.orders) != jet.orders[scope.time]:
                        fix = "an event sets a field or its rate, as in `when y < 0: y' = -0.8*y'`"
                        raise CompileError("the left side is not a field that can take this value", reset.span, fix)
                    if jet.symbol in resets:
                        raise CompileError(f"this event sets `{reset.left.source}` twice", reset.span, "keep one")
                    resets[jet.symbol] = finish(expr, Place())
            yield Event(finish(test, Place()), tuple(resets), tuple(resets.values()), line.test.source, line.span)


def _check_test(scope: Scope, test: sympy.Basic) -> None:
    if scope.time not in scope.axes_of(test):
        raise CompileError("this test never changes", fix="test a field or the time, as in `when y < 0`")
    if test.atoms(sympy.Eq, sympy.Ne):
        fix = "say from which side, as in `when y < 0` or `when t > 5`"
        raise CompileError("an equality holds for an instant only, so it never stays true", fix=fix)
