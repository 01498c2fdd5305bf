"""scimba on JAX: energy natural gradient, with the conditions built in and sizes tuned for each case."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from cases import DIFFUSIVITY, FORCING, VISCOSITY, readings
from race import Race, centred, conditioned
from scimba_jax.domains.meshless_domains import domains_1d, domains_2d
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import ApproximationSpace
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.networks.scalar_param import ScalarParam
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.abstract_physical_model import AbstractPhysicalModel
from scimba_jax.physical_models.abstract_residuals import InteriorResidual
from scimba_jax.physical_models.data_residuals import CollocDataResidual


class Tuning(NamedTuple):
    hidden: list[int]
    points: int
    reach: float  # of the network's inputs
    damping: float
    least_damping: float
    pool: int  # candidates drawn for each point at each step; 0 keeps the first points


TUNINGS = {
    "heat": Tuning([16] * 2, 600, 1.0, 1e-9, 1e-16, 1),
    "helmholtz": Tuning([30] * 2, 1400, 4.0, 1e-4, 1e-14, 0),
    "burgers": Tuning([12] * 4, 1200, 2.0, 1e-4, 1e-14, 3),
    "rod": Tuning([12] * 2, 400, 1.0, 1e-6, 1e-14, 0),
}
PHYSICS_WEIGHT = 100.0  # against the rod's readings: less lets the noise bend the equation, and biases kappa

race = Race()
tuning, steady = TUNINGS[race.name], race.name == "helmholtz"


class Law(InteriorResidual):
    def construct_residual(self, u: Any, kappa: Any = DIFFUSIVITY) -> Any:
        if steady:
            return u + u.laplacian("x")
        if race.name == "burgers":
            return u.d_t() + u * u.gradient("x") - VISCOSITY * u.laplacian("x")
        return u.d_t() - kappa * u.laplacian("x")


def arguments(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Our (x, t) rows as scimba's arguments, which put time first."""
    return (points,) if steady else (points[:, 1:], points[:, :1])


def forcing(point: jax.Array) -> jax.Array:
    return FORCING * jnp.sin(np.pi * point[:1]) * jnp.sin(4 * np.pi * point[1:])


def physics() -> AbstractPhysicalModel:
    if steady:
        domain = domains_2d.Square2D(list(zip(race.case.low, race.case.high, strict=True)), is_main_domain=True)
        model = AbstractPhysicalModel(domain)
        law = Law(domain=domain, size=1, model_type="x", f_rhs=forcing)
    else:
        domain = domains_1d.Segment1D((race.case.low[0], race.case.high[0]), is_main_domain=True)
        model = AbstractPhysicalModel(domain, time_domain=(0.0, 1.0))
        law = Law(domain=domain, size=1, model_type="t_x", f_rhs=None, time_domain=(0.0, 1.0))
    model.physical_residuals[domain.get_label()] = law
    if race.name == "rod":
        rows = readings()
        model.add_data_residual("readings", CollocDataResidual(1, "t_x", (*arguments(rows[:, :2]), rows[:, 2:])))
    return model


def ansatz() -> ApproximationSpace:
    def inputs(*parts: jax.Array) -> jax.Array:
        point = centred(race.case, jnp.concatenate(parts[::-1]), tuning.reach)
        return point if steady else point[::-1]

    def output(free: jax.Array, *parts: jax.Array) -> jax.Array:
        return conditioned(race.name, jnp, free, *jnp.concatenate(parts[::-1]))

    models, outputs = [(MLP(2, 1, tuning.hidden, key=jax.random.PRNGKey(race.seed)), "scalar", None)], [output]
    if race.name == "rod":
        models.append((ScalarParam(1.0), "scalar", None))
        outputs.append(lambda kappa, *_: kappa)
    return ApproximationSpace({"x": 2 if steady else 1}, models, "x" if steady else "t_x", inputs, outputs)


def train(model: AbstractPhysicalModel, space: ApproximationSpace) -> None:
    """scimba's own step in a loop of ours, which compiles sooner than `Projector.project` and can move the points."""
    (label,) = model.physical_residuals
    weights = {label: [PHYSICS_WEIGHT], "readings": [1.0]} if model.data_residuals else {label: [1.0]}
    projector = Projector(
        model,
        space,
        None,
        "ENG",
        weights=weights,
        linesearch="armijo",
        matrix_regularization=np.float64(tuning.damping),
        adaptive_matrix_regularization=True,
        adaptive_matrix_regularization_min=tuning.least_damping,
    )
    evaluator, optimizer, rng = projector.evaluator, projector.optimizer, np.random.default_rng(race.seed)
    update = jax.jit(lambda optimizer, space, batch: optimizer.update(space, batch))
    misfit = jax.jit(lambda space, at: evaluator.evaluate_physical_residual(label, space, *at, precomputed={}))
    field = jax.jit(lambda space: evaluator.evaluate_variables(space, *arguments(race.case.points)))
    fixed = {name: term.data_args + term.data_vals for name, term in model.data_residuals.items()}

    def draw() -> dict[str, Any]:
        points = rng.uniform(race.case.low, race.case.high, (tuning.points * max(tuning.pool, 1), 2))
        if tuning.pool > 1:
            size = np.abs(np.ravel(misfit(space, arguments(points))))
            chance = size + size.mean()
            points = rng.choice(points, tuning.points, replace=False, p=chance / chance.sum())
        return jax.device_put({label: arguments(points), **fixed})

    def answer() -> jax.Array:
        return space.models[1].value if model.data_residuals else field(space)

    batch = None
    race.start()
    while not race.over:
        batch = draw() if tuning.pool or batch is None else batch
        _, space, optimizer = jax.block_until_ready(update(optimizer, space, batch))
        race.lap(answer)


train(physics(), ansatz())
race.finish(compiles=True)
