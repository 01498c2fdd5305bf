"""Write readings.csv for rod.pde: synthetic readings of the closed-form solution, with Gaussian noise."""

from pathlib import Path

import numpy as np

KAPPA = 0.1
NOISE = 0.01
READINGS = 200

rng = np.random.default_rng(0)
x, t = rng.random((2, READINGS)).round(4)
u = np.sin(np.pi * x) * np.exp(-KAPPA * np.pi**2 * t) + NOISE * rng.standard_normal(READINGS)
rows = np.column_stack([x, t, u])[np.argsort(t, kind="stable")]
np.savetxt(Path(__file__).with_name("readings.csv"), rows, fmt="%.4f", delimiter=",", header="x,t,u", comments="")
