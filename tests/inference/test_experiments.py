"""Block-arrow Jacobians, which must give what the same Jacobian gives as a dense array."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from symbolic_pinn.inference import Fit, ParameterVector, fit, linalg
from symbolic_pinn.inference.scoring import _dispersion_information
from symbolic_pinn.symbolic.model import Context, Coordinate, Observation, Unknown

T = np.linspace(0.2, 4, 8)


def study(count, dense=False, ordered=False):
    """Each experiment has its own size and offset, and all share a rate."""
    own = [Unknown(f"a({i})", low=0, above=f"b({i})" if ordered else None) for i in range(count)]
    unknowns = (Unknown("k", low=0), *own, *(Unknown(f"b({i})", low=0) for i in range(count)))
    layout = ParameterVector.of(Context(coordinates=(Coordinate("t", 0, 4, role="time"),), unknowns=unknowns))
    rng, which, t = np.random.default_rng(0), np.repeat(np.arange(count), len(T)), np.tile(T, count)
    y = (
        rng.uniform(5, 9, count)[which] * np.exp(-0.7 * t)
        + rng.uniform(1, 2, count)[which]
        + rng.normal(0, 0.05, len(t))
    )

    def predict(p, rough):
        decay, a = np.exp(-p[0] * t), p[1 + which]
        columns = np.concatenate([0 * which, 1 + which, 1 + count + which])
        entries = np.concatenate([-t * a * decay, decay, 1 + 0 * t])
        jacobian = sparse.csr_array((entries, (np.tile(np.arange(len(t)), 3), columns)))
        return a * decay + p[1 + count + which], jacobian.toarray() if dense else jacobian

    observations = [Observation(None, "y", T[:, None], part) for part in np.split(y, count)]
    return fit(predict, layout, observations, [layout.start()], tol=1e-4, expired=lambda: False, experiments=count)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_sparse_fit_matches_the_dense_one_and_is_restored(ordered):
    full, found = study(40, dense=True), study(40, ordered=ordered)
    assert found.settled and linalg.is_sparse(found.posterior.root) and found.notes == []
    restored = Fit.restore(found.layout, found.arrays(), json.loads(json.dumps(found.metadata())))
    assert restored.parameters == pytest.approx(full.parameters, abs=1e-3)
    assert restored.covariance == pytest.approx(full.covariance, rel=2e-3)
    assert restored.correlation == pytest.approx(full.correlation, abs=1e-3)
    assert restored.stderr_of(np.ones((1, 2, 81))) == pytest.approx(full.stderr_of(np.ones((1, 2, 81))), rel=1e-3)
    assert (restored.aic, restored.freedom) == pytest.approx((full.aic, full.freedom), abs=0.01)


def test_the_covariance_of_many_experiments_grows_linearly():
    found = study(500)
    assert found.settled and abs(found.parameters[0] - 0.7) < 3 * found.estimates["k"].stderr
    assert found.posterior.root.nnz < 4 * len(found.parameters)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_an_arrow_is_inverted_on_all_but_its_null_space(seed, local_tie, shared_tie):
    rng = np.random.default_rng(seed)
    matrix = np.column_stack([sparse.block_diag(list(rng.normal(size=(4, 5, 2)))).toarray(), rng.normal(size=(20, 2))])
    matrix[:, 1] = matrix[:, 0] if local_tie else matrix[:, 1]
    matrix[:, 9] = matrix[:, :8:2].sum(axis=1) if shared_tie else matrix[:, 9]
    order = rng.permutation(10)
    matrix = matrix[:, order] * 10.0 ** rng.uniform(-6, 6, 10)
    root, null = linalg.arrow_root(sparse.csr_array(matrix), order >= 8)
    seen = matrix @ root.toarray()
    assert null.shape[1] == local_tie + shared_tie and matrix @ null == pytest.approx(0, abs=1e-8)
    assert np.linalg.eigvalsh(seen.T @ seen)[null.shape[1] :] == pytest.approx(1)


@pytest.mark.parametrize(("mean", "phi"), [(0.3, 0.5), (5, 2), (300, 10), (40, 500), (2e4, 0.8)])
def test_the_information_about_a_dispersion_is_the_variance_of_its_score(mean, phi):
    y = np.arange(stats.nbinom.isf(1e-12, phi, phi / (phi + mean)))
    below, at, above = (stats.nbinom.logpmf(y, f, f / (f + mean)) for f in phi * np.array([0.999, 1, 1.001]))
    expected = np.exp(at) @ ((above - below) / (0.002 * phi)) ** 2
    assert _dispersion_information(np.array([mean]), np.array([phi])) == pytest.approx(expected, rel=0.01)
