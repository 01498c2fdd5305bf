"""Robertson's kinetics to 1e-6. The reference is Radau at rtol = 1e-12."""

import common
import numpy as np

T = (np.arange(2000) + 0.5) * 5


@common.cached
def reference():
    return {"t": T}, with_scipy(1e-12, "Radau")()


def with_scipy(rtol=1e-7, method="LSODA"):
    from scipy.integrate import solve_ivp

    def rate(t, y):
        a, b, c = y
        return -0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b

    found = solve_ivp(rate, (0, 1e4), [1, 0, 0], method, dense_output=True, rtol=rtol, atol=rtol * 1e-5)
    return lambda: dict(zip("ABC", found.sol(T), strict=False))


def with_casadi(rtol=3e-8):
    import casadi

    a, b, c = casadi.vertsplit(y := casadi.SX.sym("y", 3))
    rate = casadi.vertcat(-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b)
    found = casadi.integrator("f", "cvodes", dict(x=y, ode=rate), 0, T, dict(reltol=rtol, abstol=rtol * 1e-5))(
        x0=[1, 0, 0]
    )
    return lambda: dict(zip("ABC", found["xf"].full(), strict=False))
