"""The square systems' linear solvers, against dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.solver.spectral.linalg.anderson import Anderson
from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.linalg.pencil import BlockPattern, Pencil

quick = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 10**6)


def neighbours(rng, layout, count):
    """Pairs of coupled elements, in both orders."""
    first = np.arange(count - (layout == "line")) if layout != "graph" else rng.integers(0, count, 2 * count)
    second = (first + 1) % count if layout != "graph" else rng.integers(0, count, 2 * count)
    return np.append(first, second), np.append(second, first)


@quick
@given(
    seed=seeds,
    layout=st.sampled_from(["line", "ring", "graph"]),
    count=st.integers(1, 40),
    width=st.sampled_from([1, 3, 12]),
    border=st.integers(0, 2),
    shift=st.sampled_from([0.0, 0.7, 0.5 + 2j]),
)
def test_a_pencil_multiplies_and_solves_as_its_dense_matrix(seed, layout, count, width, border, shift):
    rng, inner = np.random.default_rng(seed), count * width
    pattern = BlockPattern(count, *neighbours(rng, layout, count))
    blocks = [rng.normal(size=(each, width, width)) for each in (pattern.blocks, count)]
    blocks[0][:count] += 6 * width**0.5 * np.eye(width)
    columns, rows = rng.normal(size=(2, border, inner + border)), rng.normal(size=(2, border, inner))
    dense = np.zeros((2, inner + border, inner + border))
    for matrix, own in zip(dense, blocks, strict=True):
        for row, column, block in zip(width * pattern.rows, width * pattern.columns, own, strict=False):
            matrix[row : row + width, column : column + width] = block
    dense[:, :, inner:], dense[:, inner:, :inner] = columns.mT, rows
    pencil, sides = (
        Pencil(pattern, blocks, columns, rows, np.ones(inner + border)),
        rng.normal(size=(2, inner + border)),
    )
    for order, matrix in enumerate(dense):
        assert pencil.times(order, sides) == pytest.approx(sides @ matrix.T, abs=1e-10)
    sides = sides.astype(type(shift))
    expected = np.linalg.solve(dense[0] + shift * dense[1], sides.T).T
    assert pencil.factorise(shift)(sides) == pytest.approx(expected, abs=1e-8 * abs(expected).max())


@quick
@given(seed=seeds, size=st.integers(1, 12))
def test_dense_lu_is_indifferent_to_units(seed, size):
    rng = np.random.default_rng(seed)
    matrix, answer = np.linalg.qr(rng.normal(size=(size, size)))[0], rng.normal(size=size)
    equations, sizes = 10 ** rng.uniform(-20, 20, (2, size))
    found = DenseLU(equations[:, None] * matrix / sizes, sizes)(equations * (matrix @ answer))
    assert found / sizes == pytest.approx(answer, abs=1e-11)


@quick
@given(seed=seeds, size=st.integers(1, 6))
def test_anderson_solves_a_linear_system_on_which_plain_iteration_diverges(seed, size):
    rng = np.random.default_rng(seed)
    matrix, side = np.diag(np.linspace(4, 1, size)) + 0.1 * rng.normal(size=(size, size)), rng.normal(size=size)
    x, mixing = np.zeros(size), Anderson(np.ones(size))
    for _ in range(size + 3):
        x = x + mixing(side - matrix @ x)
    assert x == pytest.approx(np.linalg.solve(matrix, side), abs=1e-6)
