"""Write heated_bar.csv as a logger would save it: the series solution of heated_bar.pde, with Gaussian noise."""

from pathlib import Path

import numpy as np

D, LOSS = 1.1e-4, 1.5e-3
LENGTH, RAMP = 0.2, 120.0
SENSORS = np.array([0.03, 0.08, 0.15])
NOISE = 0.5


def temperature(t):
    decay = np.sqrt(LOSS / D)
    steady = np.cosh(decay * (LENGTH - SENSORS)) / np.cosh(decay * LENGTH)
    waves = (np.arange(200) + 0.5) * np.pi / LENGTH
    rates = D * waves**2 + LOSS
    lags = 2 / LENGTH * waves / (waves**2 + decay**2) * (np.exp(-t / RAMP) - np.exp(-rates * t)) / (rates * RAMP - 1)
    return 20 + 60 * ((1 - np.exp(-t / RAMP)) * steady - np.sin(np.outer(SENSORS, waves)) @ lags)


rng = np.random.default_rng(0)
lines = ["Thermocouple logger, synthetic readings", "Interval: 30 s", "", "Time (min);TC1 (°C);TC2 (°C);TC3 (°C)"]
for minutes in np.arange(1, 41) / 2:
    cells = [f"{number:.1f}" for number in (minutes, *(temperature(60 * minutes) + NOISE * rng.standard_normal(3)))]
    if 6 <= minutes <= 7:
        cells[2] = ""  # a loose plug
    lines.append(";".join(cells).replace(".", ","))
Path(__file__).with_name("heated_bar.csv").write_text("\n".join([*lines, ""]), encoding="utf-8-sig", newline="\r\n")
