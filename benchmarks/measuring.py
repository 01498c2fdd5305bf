"""Clocks, child processes, and a description of the machine."""

import builtins
import json
import os
import platform
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch


@contextmanager
def without_imports(now: Callable[[], float] = time.perf_counter) -> Iterator[Callable[[], float]]:
    """A clock that starts at 0 and stands still during import statements, which the package puts inside functions."""
    real, importing, origin = builtins.__import__, False, 0.0

    def timed(*arguments: Any, **keywords: Any) -> Any:
        nonlocal importing, origin
        if importing:
            return real(*arguments, **keywords)
        importing, began = True, now()
        try:
            return real(*arguments, **keywords)
        finally:
            importing, origin = False, origin + now() - began

    with patch.object(builtins, "__import__", timed):
        origin = now()
        yield lambda: now() - origin


def output_of(command: Sequence[object], environment: Mapping[str, str] | None = None) -> str:
    """What a command prints. If it fails, so does the benchmark, with the command's own message."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env={**os.environ, **(environment or {})}, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout


def result_of(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Any:
    """The JSON on a command's last line."""
    return json.loads(output_of(command, environment).splitlines()[-1])


def wall_time(command: Sequence[object]) -> float:
    began = time.perf_counter()
    output_of(command)
    return time.perf_counter() - began


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    chip = next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scipy"))
    return f"Measured on {os.cpu_count()} cores of {chip}, with Python {platform.python_version()}, {libraries}."
