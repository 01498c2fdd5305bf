"""jinns: natural gradient, with the conditions built in and sizes tuned for each case."""

from itertools import pairwise
from typing import Any, NamedTuple

import equinox
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from cases import DIFFUSIVITY, FORCING, VISCOSITY
from jax.experimental import io_callback
from jinns.validation._validation import AbstractValidationModule
from race import Race, centred, conditioned


class Tuning(NamedTuple):
    hidden: list[int]
    points: int
    reach: float  # of the network's inputs
    damping: float


TUNINGS = {
    "heat": Tuning([16] * 2, 600, 1.0, 1e-12),
    "helmholtz": Tuning([30] * 2, 1400, 4.0, 1e-7),
    "burgers": Tuning([12] * 4, 1200, 2.0, 1e-7),
}

jax.config.update("jax_enable_x64", True)
race = Race()
tuning, steady = TUNINGS[race.name], race.name == "helmholtz"
ORDER = slice(None, None, 1 if steady else -1)  # jinns puts time first


def along(function: Any, axis: int) -> Any:
    return lambda point: jax.jvp(function, (point,), (np.eye(2)[axis],))[1]


class Law(jinns.loss.PDEStatio if steady else jinns.loss.PDENonStatio):
    def equation(self, point: jax.Array, network: Any, params: Any) -> jax.Array:
        def u(at: jax.Array) -> jax.Array:
            return network(at, params)

        first, second = along(u, 0), along(u, 1)
        if steady:
            forcing = FORCING * jnp.sin(np.pi * point[0]) * jnp.sin(4 * np.pi * point[1])
            return along(first, 0)(point) + along(second, 1)(point) + u(point) - forcing
        if race.name == "burgers":
            return first(point) + u(point) * second(point) - VISCOSITY * along(second, 1)(point)
        return first(point) - DIFFUSIVITY * along(second, 1)(point)


def field(arrays: list[np.ndarray]) -> np.ndarray:
    """The network at the test points, in NumPy: a callback must not call JAX."""
    *hidden, (weight, bias) = zip(arrays[::2], arrays[1::2], strict=True)
    values = centred(race.case, race.case.points, tuning.reach)[:, ORDER]
    for matrix, shift in hidden:
        values = np.tanh(values @ np.asarray(matrix).T + np.asarray(shift))
    return conditioned(race.name, np, values @ np.asarray(weight)[0] + np.asarray(bias), *race.case.points.T)


class Referee(AbstractValidationModule):
    call_every: int = equinox.field(kw_only=True, default=1)

    def __call__(self, params: Any) -> tuple[Any, ...]:
        def lap(arrays: list[np.ndarray]) -> np.bool_:
            return np.bool_(race.lap(lambda: field(arrays)))

        over = io_callback(lap, jax.ShapeDtypeStruct((), bool), jax.tree.leaves(params.nn_params))
        return self, over, jnp.zeros(()), False


def ansatz(key: jax.Array) -> tuple[Any, Any]:
    layers: list[tuple[Any, ...]] = []
    for sizes in pairwise([2, *tuning.hidden, 1]):
        layers += [(equinox.nn.Linear, *sizes), (jnp.tanh,)]
    network, weights = jinns.nn.PINN_MLP.create(
        key=key,
        eqx_list=layers[:-1],
        eq_type="PDEStatio" if steady else "PDENonStatio",
        input_transform=lambda point, _: centred(race.case, point[ORDER], tuning.reach)[ORDER],
        output_transform=lambda point, free, _: conditioned(race.name, jnp, free, *point[ORDER]),
    )
    return network, jinns.parameters.Params(nn_params=weights, eq_params={})


def physics(network: Any, params: Any, key: jax.Array, moving: Any) -> tuple[Any, Any]:
    """The points and the loss."""
    low, high = race.case.low, race.case.high
    points = {"key": key, "n": tuning.points, "nb": None, "rar_parameters": moving}
    terms = {"u": network, "params": params, "dynamic_loss": Law(), "boundary_condition": None}
    if steady:
        data = jinns.data.CubicMeshPDEStatio(dim=2, min_pts=low, max_pts=high, **points)
        return data, jinns.loss.LossPDEStatio(loss_weights=jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0), **terms)
    data = jinns.data.CubicMeshPDENonStatio(
        dim=1, min_pts=low[:1], max_pts=high[:1], tmin=low[1], tmax=high[1], ni=200, **points
    )
    return data, jinns.loss.LossPDENonStatio(loss_weights=jinns.loss.LossWeightsPDENonStatio(dyn_loss=1.0), **terms)


def train() -> None:
    for_network, for_points, for_moving = jax.random.split(jax.random.PRNGKey(race.seed), 3)
    moving = None
    if race.name == "burgers":
        moving = jinns.data.RARParameters(method="D", update_every=1, novelty_proportion=0.2, k=0.5, c=0.05)
    network, params = ansatz(for_network)
    data, loss = physics(network, params, for_points, moving)
    search = optax.scale_by_backtracking_linesearch(15, decrease_factor=0.5, increase_factor=2.0)
    optimizer = jinns.optimizers.vanilla_ngd(gram_reg=tuning.damping, linesearch=search)
    race.start()
    trained = jinns.solve(
        n_iter=50_000,
        init_params=params,
        data=data,
        loss=loss,
        optimizer=optimizer,
        validation=Referee(),
        key=for_moving if moving else None,
        verbose=False,
    )
    jax.block_until_ready(trained)


train()
race.finish(compiles=True)
