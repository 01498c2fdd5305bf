"""Growth rates of linearised systems: the roots of det(sum of J_k * rate^k) = 0."""

import numpy as np

_SHIFT = 2.3  # over the length of a step; any number that is no root will do
_INFINITE = 1e-5  # roots farther than the shift over this belong to algebraic equations


def largest_rate(pencils: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The largest real part of a root."""
    return roots(pencils, rates).real.max(axis=-1)


def roots(pencils: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The roots, along the direction of time, of (..., orders + 1, n, n) pencils. An infinite one is -inf.

    `rates` (...) are signed inverse times of about the size that matters. The substitution rate = shift + 1/mu
    gives an ordinary eigenproblem even where the leading matrix is singular.
    """
    order, size, shift = pencils.shape[-3] - 1, pencils.shape[-1], _SHIFT * rates
    scaled = (
        np.nan_to_num(pencils, posinf=0.0, neginf=0.0) * (shift[..., None] ** np.arange(order + 1))[..., None, None]
    )
    scaled /= np.abs(scaled).max(axis=(-3, -1), keepdims=True) + 1e-300
    binomials = np.array(
        [np.pad(np.poly(-np.ones(k)), (0, order - k)) if k else np.eye(order + 1)[0] for k in range(order + 1)]
    )
    shifted = np.einsum("kj,...kab->...jab", binomials, scaled)
    companion = np.zeros((*rates.shape, order * size, order * size), pencils.dtype)
    leading = shifted[..., 0, :, :] + 1e-14 * np.eye(size)
    companion[..., :size, :] = -np.linalg.solve(leading, np.concatenate(np.moveaxis(shifted, -3, 0)[1:], axis=-1))
    companion[..., size:, :-size] = np.eye((order - 1) * size)
    inverses = np.linalg.eigvals(companion)
    finite = np.abs(inverses) > _INFINITE
    return np.where(finite, np.abs(shift)[..., None] * (1 + 1 / np.where(finite, inverses, 1.0)), -np.inf)
