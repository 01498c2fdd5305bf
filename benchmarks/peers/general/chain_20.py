"""Twenty species in a row, to 1e-6. The reference is DOP853 at rtol = 1e-13."""

import numpy as np

K, T = np.round(1 + 4 * (7 * np.arange(20) % 19) / 18, 2), (np.arange(600) + 0.5) / 40


def reference():
    return {"t": T}, with_scipy(1e-13, "DOP853")()


def with_scipy(rtol=2e-7, method="LSODA"):
    from scipy.integrate import solve_ivp

    def rate(t, c):
        return np.append(0, K[:-1] * c[:-1]) - K * c - 0.5 * c * c

    found = solve_ivp(rate, (0, 15), np.eye(20)[0], method, dense_output=True, rtol=rtol, atol=rtol / 100)
    return lambda: {f"c{i + 1}": row for i, row in enumerate(found.sol(T))}
