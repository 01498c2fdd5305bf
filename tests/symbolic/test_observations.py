import json

import numpy as np
import pytest

from symbolic_pinn.compiler import compile_model, compile_path, quantity, recompile
from symbolic_pinn.errors import CompileError, DataError, UsageError
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, variable
from symbolic_pinn.symbolic.model import Source

ROD = "x in [0, 1]; t in [0, 120]; u_t = a*u_xx\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rod.csv").write_text("x,t,u,note\n0.1,1,5,0\n0.2,2,,0\n0.3,3,7,0\n")
    (tmp_path / "log.csv").write_text("Time (min),TC0,TC1,TC2,err\n0,10,20,30,1\n1,11,21,NaN,2\n2,14,22,32,3\n")
    return tmp_path


def test_columns_bind_by_name_and_missing_readings_are_counted(folder):
    (found,) = compile_model(ROD + 'data "rod.csv" +- 0.05', folder=folder).observations
    assert (found.expr, found.label, found.missing, found.origin) == (Jet(0, (0, 0)).symbol, "u", 1, "rod.csv")
    assert (found.points.tolist(), found.values.tolist(), found.sigma.tolist()) == (
        [[0.1, 1], [0.3, 3]],
        [5, 7],
        [0.05] * 2,
    )


def test_a_field_without_a_column_is_unobserved(folder):
    model = compile_model(ROD + 'v_t = u; data "rod.csv": t = 2*"t"', folder=folder)
    assert [(one.label, one.points[:, 1].tolist()) for one in model.observations] == [("u", [2, 6])]


def test_a_wide_table_has_a_line_for_each_sensor(folder):
    first, second, third = compile_model(
        ROD
        + """
        data "log.csv": t = 60*"Time (min)", x = 0.25, u = "TC1" +- column(5), log(u) = log("TC0")
        data "log.csv": t = 60*column(1), u(0.5, t) = "TC2"
        """,
        folder=folder,
    ).observations
    assert (first.points.tolist(), first.sigma.tolist()) == ([[0.25, 0], [0.25, 60], [0.25, 120]], [1, 2, 3])
    assert (second.label, second.sigma, second.values) == ("log(u)", None, pytest.approx(np.log([10, 11, 14])))
    assert (third.expr, third.label, third.points.tolist(), third.missing) == (
        first.expr,
        "u",
        [[0.5, 0], [0.5, 120]],
        1,
    )


def test_an_observed_integral_needs_no_position(folder):
    model = compile_model(ROD + 'data "log.csv": t = column(1), integral(b*u) = "TC0"', folder=folder)
    assert model.observations[0].points.tolist() == [[0.5, 0], [0.5, 1], [0.5, 2]]
    assert [unknown.name for unknown in model.unknowns] == ["a", "b"]


def test_a_flux_can_be_observed_on_a_face(folder):
    model = compile_model(ROD + 'data "log.csv": t = column(1), x = 0, dn(u) = "TC0"', folder=folder)
    assert model.observations[0].expr == -Jet(0, (1, 0)).symbol


def test_data_from_python_add_a_line_or_stand_in_for_the_file():
    given = {"x": [0.5, 0.6], "t": [1, 2], "u": [3, 4]}
    assert compile_model(ROD, data=given).observations[0].values.tolist() == [3, 4]
    assert compile_model(ROD + 'data "gone.csv": u = 2*"u"', data=given).observations[0].values.tolist() == [6, 8]
    with pytest.raises(UsageError, match="several"):
        compile_model(ROD + 'data "a.csv"; data "b.csv"', data=given)


@pytest.mark.parametrize(("kind", "written"), [("cubic", ""), ("linear", ", linear"), ("step", ", step")])
def test_a_table_is_a_function_of_its_argument(folder, kind, written):
    text = f'edge(s) = table("log.csv", 60*"Time (min)", "TC2"{written}); u = edge(t) at x = 0'
    model = compile_model(ROD + text, folder=folder)
    (table,) = model.functions
    assert (table.name, table.kind, table.knots.tolist(), table.values.tolist()) == ("edge", kind, [0, 120], [30, 32])
    assert model.conditions[0].residual == Jet(0, (0, 0)).symbol - Call.of(0, [variable("t")])


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ('data "rod.csv": u = "Temp"', DataError, "Temp"),
        ('data "none.csv"', DataError, "none.csv"),
        ('data "log.csv": t = column(1), x = 0', DataError, "named like a field"),
        ('data "log.csv": t = column(1), u = "TC0"', DataError, '"x"'),
        ('data "log.csv": t = column(1), x = 0, u = log(column(1))', DataError, "row 1"),
        ('data "rod.csv" +- 0', DataError, "positive"),
        ('data "rod.csv": u = TC0', CompileError, "quotes"),
        ('data "rod.csv": "u" = u', CompileError, "column"),
        ('data "rod.csv": y = "x", u = "u"', CompileError, "`y`"),
        ('data "rod.csv": w = "u"', CompileError, "does not depend on a field"),
        ('data "rod.csv": x = "x" +- 1', CompileError, "noise"),
        ('data "rod.csv": x = 1, x = 0', CompileError, "twice"),
        ('data "rod.csv": u = column(0)', CompileError, "whole number"),
        ('f = table("log.csv", column(1), "TC0")', CompileError, "defines a function"),
        ('f(t) = table("rod.csv", "note", "x")', DataError, "two different values"),
        ('f(t) = table("log.csv", column(1), "TC0"); u = f(t) at x = 0', DataError, "extrapolate"),
        ('f(t) = table("log.csv", 60*column(1), "TC0", step); u = f_t at x = 0', CompileError, "jumps"),
    ],
)
def test_mistakes_are_refused_at_their_line(folder, text, error, words):
    with pytest.raises(error, match=words) as caught:
        compile_model(ROD + text, folder=folder)
    assert caught.value.span.line == 2


@pytest.mark.parametrize(
    "text",
    [
        ROD + "u = (f(t) if t < 2 else 0) at x = 0",
        ROD + "u = f(t) at x = 0 where t < 2",
        ROD + "u = f(t) at t = 1",
        "(x, y) in disk((0, 0), 2); laplace(u) = f(norm((x, y)))",
        "x in [0, 4]; ((f(x) if x < 2 else 1)*u')' = 0",
    ],
)
def test_a_table_need_cover_only_the_places_where_it_is_used(folder, text):
    model = compile_model(f'f(s) = table("log.csv", column(1), "TC0")\n{text}', folder=folder)
    with pytest.raises(DataError, match="needed at"):
        quantity(model, "f(3*x)")


def test_a_model_compiles_again_without_its_files(folder):
    path = folder / "rod.pde"
    path.write_text(ROD + 'unused(t) = table("log.csv", column(1), "TC0"); u = b*f(t) at x = 0; data "rod.csv" +- 1')
    model = compile_path(path, constants={"b": 2}, functions={"f": max}, data={"x": [0.5], "t": [1], "u": [3]})
    for file in folder.iterdir():
        file.unlink()
    source = Source(
        model.source.text, model.source.file, json.loads(json.dumps(model.source.options)), model.source.arrays
    )
    again = recompile(source, {"f": max})
    assert (again.equations, again.conditions, again.unknowns) == (model.equations, model.conditions, model.unknowns)
    assert again.observations[0].values.tolist() == [3]
    assert quantity(again, "unused(t/60)").functions[1].values.tolist() == [10, 11, 14]
    assert again.source.options == source.options
    with pytest.raises(UsageError, match="`f`"):
        recompile(source)
