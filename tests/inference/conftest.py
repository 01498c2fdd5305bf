import numpy as np
import pytest

from symbolic_pinn.inference import ParameterVector, fit, profile_interval
from symbolic_pinn.symbolic.model import Context, Coordinate, Observation, Unknown


class Curve:
    """A closed form `f(t, *unknowns)` as a forward model, with a solver's small errors if `blur` is set.

    Each array of `readings` is one label, and `f` returns their predictions joined.
    """

    def __init__(self, f, t, *readings, sigma=None, blur=False, **unknowns):
        declared = (Unknown(name, *np.atleast_1d(given).tolist()) for name, given in unknowns.items())
        coordinates = (Coordinate("t", t.min(), t.max(), role="time"),)
        self.layout = ParameterVector.of(Context(coordinates=coordinates, unknowns=tuple(declared)))
        stated = None if sigma is None else np.broadcast_to(sigma, t.shape)
        self.observations = [Observation(None, "yzw"[i], t[:, None], y, stated) for i, y in enumerate(readings)]
        self.f, self.t, self.blur, self.calls = f, t, blur, 0
        self.readings, self.rng = np.concatenate(readings), np.random.default_rng(0)

    def predict(self, p, rough):
        self.calls += 1
        steps = 1e-30 * np.where(p == 0, 1, abs(p))
        with np.errstate(all="ignore"):
            values = self.f(self.t, *p)
            if values is None:
                return None
            shifted = (self.f(self.t, *(p + 1j * step)).imag for step in np.diag(steps))
            jacobian = np.column_stack(list(shifted)) / steps
        if self.blur:
            wave = np.sin(self.rng.uniform(3, 30) * np.linspace(0, 1, len(values)) + self.rng.uniform(0, 7))
            values = values + (3e-4 if rough else 3e-5) * self.readings.std() * wave
            jacobian = jacobian * (1 + 1e-6 * self.rng.normal(size=jacobian.shape))
        return values, jacobian

    def fit(self, **options):
        options = {"tol": 1e-4, "expired": lambda: False} | options
        return fit(self.predict, self.layout, self.observations, [self.layout.start()], **options)

    def profile(self, result, name):
        entry = self.layout.names.index(name)

        def predict(p, rough):
            found = self.predict(p, rough)
            return found and (np.append(found[0], p[entry]), np.vstack([found[1], np.eye(len(p))[entry]]))

        return profile_interval(predict, [*self.observations, Observation(None, name, self.t[:1, None], [0])], result)


@pytest.fixture(scope="session")
def curve():
    return Curve


@pytest.fixture(scope="session")
def noisy():
    return lambda values, sigma, seed=0: values + sigma * np.random.default_rng(seed).normal(size=len(values))
