"""DeepXDE on torch, as most people run it: Adam, then L-BFGS, with sizes like those of its demos."""

import deepxde as dde
import numpy as np
import torch
from cases import DIFFUSIVITY, FORCING, VISCOSITY, readings
from race import Race

ADAM_STEPS = 2000
LBFGS_STRIDE = 200  # iterations between two looks at the error

race = Race()
dde.config.set_default_float("float64")
dde.config.set_random_seed(race.seed)
steady = race.name == "helmholtz"
unknowns = [dde.Variable(1.0)] if race.name == "rod" else []


def law(points: torch.Tensor, u: torch.Tensor) -> torch.Tensor:
    u_xx = dde.grad.hessian(u, points, i=0, j=0)
    if steady:
        forcing = FORCING * torch.sin(np.pi * points[:, :1]) * torch.sin(4 * np.pi * points[:, 1:])
        return u_xx + dde.grad.hessian(u, points, i=1, j=1) + u - forcing
    u_t = dde.grad.jacobian(u, points, j=1)
    if race.name == "burgers":
        return u_t + u * dde.grad.jacobian(u, points, j=0) - VISCOSITY * u_xx
    return u_t - (unknowns[0] if unknowns else DIFFUSIVITY) * u_xx


def everywhere(_: np.ndarray, on_it: bool) -> bool:
    return on_it


def physics() -> dde.data.PDE:
    low, high = race.case.low, race.case.high
    if steady:
        square = dde.geometry.Rectangle(low, high)
        walls = dde.icbc.DirichletBC(square, lambda _: 0, everywhere)
        return dde.data.PDE(square, law, [walls], num_domain=2000, num_boundary=400)
    strip = dde.geometry.GeometryXTime(dde.geometry.Interval(low[0], high[0]), dde.geometry.TimeDomain(low[1], high[1]))
    sign = -1 if race.name == "burgers" else 1
    terms = [
        dde.icbc.DirichletBC(strip, lambda _: 0, everywhere),
        dde.icbc.IC(strip, lambda points: sign * np.sin(np.pi * points[:, :1]), everywhere),
    ]
    if not unknowns:
        return dde.data.TimePDE(strip, law, terms, num_domain=2540, num_boundary=80, num_initial=160)
    rows = readings()
    terms.append(dde.icbc.PointSetBC(rows[:, :2], rows[:, 2:]))
    return dde.data.TimePDE(strip, law, terms, num_domain=400, num_boundary=40, num_initial=40)


class Referee(dde.callbacks.Callback):
    def on_epoch_end(self) -> None:
        self.model.stop_training = race.lap(self.answer)

    def answer(self) -> np.ndarray | float:
        return unknowns[0].item() if unknowns else self.model.predict(race.case.points)


def train() -> None:
    model = dde.Model(physics(), dde.nn.FNN([2, *[32 if steady else 20] * 3, 1], "tanh", "Glorot normal"))
    quietly = {"callbacks": [Referee()], "display_every": 10**9, "verbose": 0}
    # The readings' weight is small, or their noise would bend the equation and bias kappa.
    fitted = {"external_trainable_variables": unknowns, "loss_weights": [1, 1, 1, 0.1]} if unknowns else {}
    model.compile("adam", lr=1e-2 if unknowns else 1e-3, verbose=0, **fitted)
    race.start()
    model.train(iterations=ADAM_STEPS // 4 if unknowns else ADAM_STEPS, **quietly)
    if not race.over:
        stride = LBFGS_STRIDE // 20 if unknowns else LBFGS_STRIDE
        dde.optimizers.set_LBFGS_options(maxiter=10**6, gtol=0)
        dde.optimizers.config.LBFGS_options.update(iter_per_step=stride, fun_per_step=stride * 5 // 4)
        model.compile("L-BFGS", verbose=0, **fitted)
        model.train(**quietly)


train()
race.finish(compiles=False)
