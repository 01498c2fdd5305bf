"""The forms of a family's members."""

from collections.abc import Callable, Hashable

from symbolic_pinn.ir.build import analysis_of, assembled
from symbolic_pinn.ir.form import Form
from symbolic_pinn.symbolic.checks.posedness import Analysis
from symbolic_pinn.symbolic.expr.program import Function
from symbolic_pinn.symbolic.families.members import Members, Values
from symbolic_pinn.symbolic.model import Context
from symbolic_pinn.symbolic.scaling.scales import Scales, estimate


class MemberForms:
    """Members of one kind share their analysis and their scales. `given(model)` evaluates a model's functions."""

    def __init__(self, members: Members, given: Callable[[Context], list[Function | None]]) -> None:
        self.members, self._given = members, given
        self._kinds: dict[Hashable, tuple[Analysis, Scales]] = {}

    def __call__(self, values: Values) -> Form:
        member = self.members.member(values)
        if (kind := self.members.kind(values, member)) not in self._kinds:
            self._kinds[kind] = analysis_of(member), estimate(member, self._given(member))
        return assembled(member, *self._kinds[kind])
