"""Write fan_runs.csv as a logger would save it: a heated block under three fan settings, with noise and error codes."""

from pathlib import Path

import numpy as np

CAPACITY, ROOM, OFF = 450.0, 21.0, 1110.0  # J/K, °C, and the second at which the heater is switched off
RUNS = {"still": (20.0, 0.35), "low": (30.0, 0.8), "high": (40.0, 1.5)}  # the heater's power in W, and the loss in W/K
NOISE, ERROR_CODE = 0.2, -127.0

rng = np.random.default_rng(0)
lines = ["Block logger, synthetic readings", "", "Fan,Time (min),Heater (W),T (°C)"]
for fan, (power, loss) in RUNS.items():
    for seconds in np.arange(0, 2401, 60):
        rise = power / loss * (np.exp(-loss / CAPACITY * max(seconds - OFF, 0)) - np.exp(-loss / CAPACITY * seconds))
        reading = ERROR_CODE if rng.random() < 0.03 else ROOM + rise + NOISE * rng.standard_normal()
        lines.append(f"{fan},{seconds // 60},{power:g},{reading:.1f}")
Path(__file__).with_name("fan_runs.csv").write_text("\n".join([*lines, ""]), encoding="utf-8")
