"""Problems in tens of dimensions, whose networks start from the sums in the text."""

import numpy as np
import pytest
import torch

import symbolic_pinn as spn
from symbolic_pinn import compiler
from symbolic_pinn.ir.build import build
from symbolic_pinn.lowering.network import frame_of
from symbolic_pinn.solver.network.ansatz import series
from symbolic_pinn.solver.network.sums import given_sums

NAMES = [f"x{i}" for i in range(1, 31)]


def total(term):
    return "(" + " + ".join(term.format(x=x, i=i) for i, x in enumerate(NAMES)) + ")"


def box(interval):
    return "".join(f"{x} in {interval}\n" for x in NAMES)


def test_the_inputs_span_a_sum_that_moves():
    form = build(compiler.compile_model(
        box("[0, 2]") + f"t in [0, 3]; u_t = laplace(u) + tanh({total('sin({x} + {i} + t)')}/5)\n"
        "u = 0 at t = 0; u = 0 on boundary"
    ))  # fmt: skip
    frame = frame_of(form, form.scales)
    sums, points = given_sums(form, frame), np.random.default_rng(0).uniform(form.low, form.high, (200, 31))
    inputs = series(frame, frame.scaled(torch.from_numpy(points)), sums.degree).numpy() @ sums.weight.T
    wanted = np.column_stack([np.sin(points[:, :30] + np.arange(30) + 0.7).sum(axis=1), points[:, 30]])
    basis = np.column_stack([inputs, np.ones(200)])
    assert inputs.shape[1] == 3 and inputs.std(axis=0) == pytest.approx(1 / 3, rel=0.2)
    assert basis @ np.linalg.lstsq(basis, wanted, rcond=None)[0] == pytest.approx(wanted, abs=1e-5)


def test_a_function_of_a_sum_is_solved_saved_and_resumed(tmp_path):
    text = box("[0, 1]") + f"m = {total('sin(2*{x})')}/4 - 5; -laplace(u) + u = -laplace(sin(m)) + sin(m)\n"
    problem = spn.compile(text + "u = sin(m) on boundary")
    problem.solve(tol=1e-2).save(tmp_path / "rough.safetensors")
    solution = problem.solve(tol=1e-3, resume=tmp_path / "rough.safetensors")
    points = np.random.default_rng(0).random((30, 2000))
    exact = np.sin(np.sin(2 * points).sum(axis=0) / 4 - 5)
    error = solution.evaluate("u", **dict(zip(NAMES, points, strict=True))) - exact
    assert solution.converged and np.sqrt(np.mean(error**2)) < 1e-3 * exact.std()
