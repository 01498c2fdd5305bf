import pytest

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import Error
from symbolic_pinn.symbolic import checks

X, T = "x in [0, 1]; ", "t in [0, 1]; "
XY = X + "y in [0, 1]; "
RING = "hole = disk((0, 0), 0.5); (x, y) in disk((0, 0), 1) - hole; laplace(u) = 1; "
HEAT = X + T + "u = sin(pi*x) at t = 0; u = 0 on boundary; "
CHAIN = T + "a' = -k1*a; b' = k1*a - k2*b; a(0) = 1; b(0) = 0"


def check(text, **options):
    checks.check(compile_model(text.replace("; ", "\n"), **options))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("u_t = u_xx", "domain is not declared.*x, t"),
        (X + "u'' = 1; u(0) = 0; u(2) = 0", "x = 2 .*outside"),
        (X + "u'' = 1; u(0) = 0; u(1) = u(-1)", "x = -1 .*outside"),
        (X + "u'' = delta(x - 3); u = 0 on boundary", "x = 3 .*outside"),
        (RING + "u = 0 on boundary; u = 1 at x = 0, y = 0", "outside"),
        (RING + "u = 0 on boundary; u = 1 on boundary where x > 5", "selects nothing"),
        (RING + "far = disk((9, 9), 1); u = 0 on boundary; u = 1 on far", "no part of the boundary"),
        (RING + "u = 0 on boundary; u = 1 elsewhere", "`elsewhere` selects nothing"),
        ("x in [0, 1] periodic; u'' = u; u = 0 on boundary", "periodic faces"),
        (X + "u'' = 1; u = 0 on boundary; u = 1 at x = 1", "lines 3 and 4.*x = 1.* u the values 0 and 1"),
        (X + "u'' = u; dn(u) = 1 on boundary; u'(0) = 1", "contradict.*-1 and 1"),
        (X + "u'' = 1; u = 0 on boundary; 2*u(1) = 1e-20", "contradict"),
        (XY + "laplace(u) = 0; u = 0 on boundary; u = x at y = 1", "contradict.*y = 1"),
        (XY + "laplace(u) = 0; u = 0 on boundary; u = 1 at x = 0, y = 0.5", "contradict"),
        (HEAT + "u_t = u_xx; u = 0 at t = 0", "contradict"),
        (X + "tau in [0, 1]; u_tau = u_xx; u = x on boundary", "tau acts like time"),
        (XY + "u_yy = u_xx; u = x on boundary", "y acts like time"),
        ("s in [0, 1]; y' = y; y = 1 on boundary", "s acts like time"),
        (HEAT + "u_t = kappa*u_xx", "nothing can determine kappa"),
        (HEAT + "unknown q(x); u_t = u_xx + q", "nothing can determine q"),
        (HEAT + "unknown a; u_t = u_xx", "nothing can determine a|never used|not used"),
        (T + "y' = a*y + b; y(0) = 1; y(1) = 2", "2 unknowns.*only 1"),
    ],
)
def test_refusals_give_their_cause(text, said):
    with pytest.raises(Error, match=said):
        check(text)


def test_a_final_profile_determines_a_source():
    assert (
        checks.problems(
            compile_model((HEAT + "unknown q(x); u_t = u_xx + q; u = x*(1 - x) at t = 1").replace("; ", "\n"))
        )
        == []
    )


def test_an_unknown_must_affect_what_is_read():
    times = {"t": [0.1, 0.5, 0.9]}
    check(CHAIN, data=times | {"b": [1, 2, 3]})
    with pytest.raises(Error, match="determine k2: it affects only b"):
        check(CHAIN, data=times | {"a": [1, 2, 3]})


def test_readings_outside_are_counted_and_located():
    check(T + "y' = k*y", data={"t": [0, 0.5, 1 + 1e-8], "y": [1, 2, 3]})
    with pytest.raises(Error, match="1 of 3 readings.*outside.*t = 60"):
        check(T + "y' = k*y", data={"t": [0, 0.5, 60], "y": [1, 2, 3]})


def test_a_table_must_cover_where_it_is_used(tmp_path):
    (tmp_path / "q.csv").write_text("t,q\n0,1\n0.5,2\n0.999,3\n")
    text = T + 'q(t) = table("q.csv", "t", "q"); y(0) = 0; '
    check(text + "y' = q(t) if t < 0.9 else 0", folder=tmp_path)
    with pytest.raises(Error, match="extrapolate"):
        check(text + "y' = q(t)", folder=tmp_path)
