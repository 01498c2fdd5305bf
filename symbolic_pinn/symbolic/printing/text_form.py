"""Canonical expressions written in the language itself."""

import re
from collections.abc import Sequence
from decimal import Decimal

import sympy
from sympy.core.relational import Relational

from symbolic_pinn.symbolic.expr.atoms import REGION, TARGET, Call, Jet, integral, jet_of, normal
from symbolic_pinn.symbolic.expr.nodes import Inside, facts
from symbolic_pinn.symbolic.expr.operations import operation_of
from symbolic_pinn.symbolic.model import Context, FractionalDerivative, Integral, LineIntegral, Shifted

CHOICE, OR, AND, NOT, RELATION, SUM, PRODUCT, POWER, ATOM = range(9)
Written = tuple[str, int]  # the text, and how tightly its outermost operator binds


def split_part(name: str) -> tuple[str, str]:
    """The part of a complex field and the field's name: ("re", "h") for "re(h)", and ("", "u") for "u"."""
    match = re.fullmatch(r"(re|im)\((.*)\)", name)
    return (match[1], match[2]) if match else ("", name)


def decimal(number: sympy.Rational) -> str | None:
    """A fraction that is not negative as a literal, if one is exact and reads better than a quotient."""
    if number.q in (2, 4) and number.p == 1:
        return None
    text = repr(number.p / number.q)
    if Decimal(text).as_integer_ratio() != (number.p, number.q):
        return str(number.p) if number.q == 1 else None
    short = f"{Decimal(text).normalize():e}".replace("e+", "e")
    plain = f"{Decimal(text).normalize():f}"
    return short if len(short) + 2 < len(plain) or plain.startswith("0.000") or number >= 10**9 else plain


def pin_value(model: Context, axis: int, pin: float) -> sympy.Expr:
    end = model.coordinates[axis].end_at(pin)
    return sympy.Rational(repr(float(pin))) if end is None else end


def variable_name(model: Context) -> str:
    """A name for the variable of an integral that nothing else in the model has."""
    taken = {
        split_part(each.name)[1] for each in (*model.coordinates, *model.fields, *model.unknowns, *model.functions)
    }
    return next(name for name in ("s", *(f"s{n}" for n in range(1, len(taken) + 1))) if name not in taken)


class TextWriter:
    """The structure is found here; the methods from `bracket` on spell it, and LaTeX replaces those.

    Unless `exact`, the text is for reading only: long numbers are rounded, and the normal's components are named.
    """

    def __init__(self, model: Context, exact: bool = True) -> None:
        self.model, self.exact = model, exact
        self._normals = {normal(axis): axis for axis in model.space}
        self._integrals = {integral(index): entry for index, entry in enumerate(model.integrals)}
        self._variable: tuple[int, str] | None = None  # inside an integral along an axis: that, and its variable
        self._moment: tuple[int, str] | None = None  # inside a delay: its axis, and where it reads

    def __call__(self, expr: sympy.Basic, binding: int = CHOICE) -> str:
        text, own = self._write(expr)
        return text if own >= binding else self.bracket(text)

    def equation(self, residual: sympy.Expr) -> tuple[str, str]:
        """The two sides, with what holds no field on the right."""
        terms = sympy.Add.make_args(residual)
        held = [term for term in terms if _rank(term) or facts(term).symbols & self._integrals.keys()] or terms
        sign = -1 if max(held, key=lambda term: _rank(term, self.model.time)).as_coeff_Mul()[0] < 0 else 1
        left, right = [sign * term for term in held], [-sign * term for term in terms if term not in held]
        return self(sympy.Add(*left), SUM), self(sympy.Add(*right), SUM)

    def _write(self, expr: sympy.Basic) -> Written:
        if expr.is_Symbol:
            return self._symbol(expr)
        if expr in (sympy.oo, -sympy.oo):
            return (self.operator("inf"), ATOM) if expr > 0 else (f"-{self.operator('inf')}", SUM)
        if expr.is_Add:
            return self._sum(expr)
        if expr.is_Mul or expr.is_Number or (expr.is_Pow and expr.exp.is_Number and expr.exp < 0):
            return self._product(expr)
        if expr.is_Pow:
            return self.root(expr.base) if expr.exp == sympy.S.Half else self.power(expr.base, expr.exp)
        if isinstance(expr, sympy.Piecewise):
            return self.choice([tuple(pair) for pair in expr.args])
        if isinstance(expr, Relational):
            return f"{self(expr.lhs, SUM)} {self.operator(expr.rel_op)} {self(expr.rhs, SUM)}", RELATION
        if isinstance(expr, sympy.And | sympy.Or):
            word, level = ("and", AND) if isinstance(expr, sympy.And) else ("or", OR)
            return f" {self.operator(word)} ".join(self(test, level + 1) for test in expr.args), level
        if isinstance(expr, sympy.Not):
            return f"{self.operator('not')} {self(expr.args[0], NOT)}", NOT
        return self._function(expr)

    def _symbol(self, symbol: sympy.Symbol) -> Written:
        if jet := jet_of(symbol):
            return self.jet(jet)
        if symbol in self._integrals:
            entry = self._integrals[symbol]
            if isinstance(entry, Shifted):
                return self._delayed(entry)
            if isinstance(entry, FractionalDerivative):
                return self.fractional(entry.function, self.model.coordinates[entry.axis].name, entry.order)
            return self._along(entry) if isinstance(entry, LineIntegral) else self.integral(entry)
        if self._variable and symbol in (TARGET, (c := self.model.coordinates[self._variable[0]]).symbol):
            return self.name(c.name if symbol == TARGET else self._variable[1]), ATOM
        if symbol in self._normals:
            return self.normal(self._normals[symbol]), ATOM
        return self.name("region" if symbol == REGION else symbol.name), ATOM

    def _delayed(self, entry: Shifted) -> Written:
        own = self.model.coordinates[entry.axis].symbol
        terms = sorted(sympy.Add.make_args(entry.position), key=lambda term: not term.has(own))
        self._moment = entry.axis, self._joined(terms)
        written = self._write(entry.integrand)
        self._moment = None
        return written

    def _along(self, entry: LineIntegral) -> Written:
        name, outer = variable_name(self.model), self._variable
        low, high = self(entry.low), self(entry.high)
        self._variable = entry.axis, name
        written = self.line_integral(entry.integrand, name, low, high)
        self._variable = outer
        return written

    def _function(self, expr: sympy.Basic) -> Written:
        if isinstance(expr, Call):
            return self.call(expr)
        if isinstance(expr, Inside):
            return self.inside(expr.args[0].text)
        if expr is sympy.pi:
            return self.name("pi"), ATOM
        if expr is sympy.E:
            return self.function("exp", [sympy.S.One])
        if expr in (sympy.true, sympy.false):
            return f"0 {self.operator('==' if expr else '!=')} 0", RELATION
        operation = operation_of(expr)
        if operation and operation.names:
            return self.function(operation.names.split()[0], expr.args[: operation.arity or None])
        return self.function(type(expr).__name__, expr.args)

    def _sum(self, expr: sympy.Add) -> Written:
        terms = sorted(expr.args, key=lambda term: _rank(term, self.model.time), reverse=True)
        return self._joined(self._outward(terms)), SUM

    def _joined(self, terms: Sequence[sympy.Expr]) -> str:
        texts = [self._product(t)[0] if t.is_Mul or t.is_Number else self(t, SUM) for t in terms]
        return texts[0] + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in texts[1:])

    def _outward(self, terms: list[sympy.Expr]) -> list[sympy.Expr]:
        """The terms, with those that add up to a multiple of dn(u) written as that."""
        model = self.model
        for index in range(len(model.fields)) if len(model.space) > 1 else ():
            plain = Jet(index, (0,) * len(model.coordinates))
            parts = [normal(axis) * plain.raised(axis).symbol for axis in model.space]
            for term in [term for term in terms if facts(parts[0]).symbols <= facts(term).symbols]:
                group = [term / parts[0] * part for part in parts]
                if all(member in terms for member in group):
                    rest = [other for other in terms if other not in group]
                    terms = [term / parts[0] * Outward(plain.symbol), *rest]
        return terms

    def _product(self, expr: sympy.Expr) -> Written:
        number, rest = expr.as_coeff_Mul()
        factors = sorted((f for f in sympy.Mul.make_args(rest) if f != 1), key=lambda f: (f.is_Add, _rank(f)))
        below = [f for f in factors if f.is_Pow and f.exp.is_Number and f.exp < 0]
        top = [self(f, POWER) for f in factors if f not in below]
        bottom = [self(f.base if f.exp == -1 else sympy.Pow(f.base, -f.exp, evaluate=False), POWER) for f in below]
        literal = decimal(abs(number)) if number.is_Rational else repr(abs(float(number)))
        if not self.exact and number.is_Rational and len(literal or str(number)) > 9:
            literal = decimal(sympy.Rational(f"{abs(float(number)):.7g}"))
        if literal is None:
            literal, bottom = str(abs(number.p)), [str(number.q), *bottom]
        if literal != "1" or not top:
            top.insert(0, self.number(literal))
        text = self.quotient(top, bottom)
        if number < 0:
            return f"-{text}", SUM
        return text, ATOM if not factors and not bottom and text == literal else PRODUCT

    def suffix(self, jet: Jet) -> list[str]:
        """The coordinates that a jet is differentiated along, each as often as it is."""
        return [c.name for c, order in zip(self.model.coordinates, jet.orders, strict=True) for _ in range(order)]

    def at(self, jet: Jet) -> str:
        """The arguments of a field that is read at another place."""
        pins = dict(jet.pinned)
        axes = self.model.fields[jet.field].axes if pins or self._variable or self._moment else ()
        moment = self._moment[0] if self._moment else None
        axes = tuple(axis for axis in axes if axis in (*pins, moment) or axis not in self.model.parameters)
        places = [
            self(pin_value(self.model, a, pins[a]) if a in pins else self.model.coordinates[a].symbol) for a in axes
        ]
        if self._moment and moment in axes:
            places[axes.index(self._moment[0])] = self._moment[1]
        return self.bracket(", ".join(places)) if places else ""

    def bracket(self, text: str) -> str:
        return f"({text})"

    def name(self, name: str) -> str:
        return name

    def number(self, literal: str) -> str:
        return literal

    def operator(self, word: str) -> str:
        return word

    def quotient(self, top: Sequence[str], bottom: Sequence[str]) -> str:
        return "/".join(["*".join(top), *bottom])

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> Written:
        return f"{self(base, ATOM)}^{self(exponent, ATOM)}", POWER

    def root(self, base: sympy.Expr) -> Written:
        return self.function("sqrt", [base])

    def function(self, name: str, arguments: Sequence[sympy.Basic]) -> Written:
        return f"{name}({', '.join(map(self, arguments))})", ATOM

    def choice(self, branches: Sequence[tuple[sympy.Expr, ...]]) -> Written:
        tested = "".join(f"{self(value, SUM)} if {self(test, OR)} else " for value, test in branches[:-1])
        return tested + self(branches[-1][0], SUM), CHOICE

    def inside(self, shape: str) -> Written:
        return f"1 if inside({shape}) else 0", CHOICE

    def normal(self, axis: int) -> str:
        if not self.exact:
            return f"normal_{self.model.coordinates[axis].name}"
        units = ", ".join(str(int(other == axis)) for other in self.model.space)
        return f"dot(normal, ({units}))" if len(self.model.space) > 1 else f"dn({self.model.coordinates[axis].name})"

    def integral(self, entry: Integral) -> Written:
        radius = self.model.coordinates[self.model.space[0]].symbol
        volume = {"cartesian": 1, "cylindrical": radius, "spherical": radius**2}[self.model.system]
        return f"integral({f'{self(entry.integrand / volume)} {entry.place.text}'.strip()})", ATOM

    def line_integral(self, integrand: sympy.Expr, variable: str, low: str, high: str) -> Written:
        return f"integral({self(integrand)} for {variable} in [{low}, {high}])", ATOM

    def fractional(self, function: sympy.Expr, time: str, order: sympy.Expr) -> Written:
        return f"diff({self(function)}, {time}, {self(order)})", ATOM

    def call(self, call: Call) -> Written:
        name = self.model.functions[call.index].name
        if len(call.orders) == 1 or not any(call.orders):
            return f"{name}{chr(39) * call.orders[0]}({', '.join(map(self, call.arguments))})", ATOM
        along = [self(part) for part, order in zip(call.arguments, call.orders, strict=True) for _ in range(order)]
        return f"diff({', '.join([self.function(name, call.arguments)[0], *along])})", ATOM

    def jet(self, jet: Jet) -> Written:
        field, along = self.model.fields[jet.field], self.suffix(jet)
        part, name = split_part(field.name)
        own = [c.name for c in self.model.coordinates if c.role != "parameter"]
        if len({*own, *along}) == 1 and len(along) <= 4:
            name += "'" * len(along)
        elif along and (jet.pinned or len(along) == 1 or max(map(len, along)) == 1):
            name += "_" + "".join(along)
        elif along:
            name = f"diff({', '.join([name, *along])})"
        return f"{part}({name}{self.at(jet)})" if part else name + self.at(jet), ATOM


Outward = sympy.Function("dn", real=True)


def _rank(term: sympy.Basic, time: int | None = None) -> tuple:
    """Orders terms by their highest derivative, those in time first. Empty for a term without a field."""
    jets = [jet for symbol in facts(term).symbols if (jet := jet_of(symbol))]
    return max(((time is not None and j.orders[time], sum(j.orders), j.orders, -j.field) for j in jets), default=())
