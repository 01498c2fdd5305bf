"""How the time of a solve with a memory grows with the span of time.

usage: python benchmarks/memory_span.py
"""

import time

from symbolic_pinn import compiler, solution

ROD = "x in [0, 1]; u = 0 on boundary; u = sin(pi*x) at t = 0"
PROBLEMS = {
    "fractional ODE": "diff(y, t, 0.5) = sin(t) - y; y(0) = 1",
    "exponential kernel": "y' = sin(t) - integral(exp(s - t)*y(s) for s in [0, t]); y(0) = 1",
    "algebraic kernel": "y' = sin(t) - y - integral(y(s)/(1 + t - s)^2 for s in [0, t]); y(0) = 1",
    "subdiffusion": f"{ROD}; diff(u, t, 0.5) = u_xx + sin(t)",
}
SPANS = (10, 100, 1000)


def seconds(text: str, span: float) -> float:
    start = time.process_time()
    assert solution.solve(compiler.compile_model(f"t in [0, {span}]; {text}")).converged
    return time.process_time() - start


if __name__ == "__main__":
    print("| problem | " + " | ".join(f"to t = {span}" for span in SPANS) + " | largest growth |")
    print("|---" * (len(SPANS) + 2) + "|")
    for name, text in PROBLEMS.items():
        seconds(text, 1)  # imports
        times = [seconds(text, span) for span in SPANS]
        growth = max(later / earlier for earlier, later in zip(times, times[1:], strict=False))
        print(f"| {name} | " + " | ".join(f"{each:.2f} s" for each in times) + f" | {growth:.1f}× |", flush=True)
