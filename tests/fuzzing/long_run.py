"""Runs a fuzzer over many seeds from the command line, and prints each input that fails."""

import signal
import tempfile
import traceback
from collections import Counter
from pathlib import Path

HANG = 30  # seconds


def _hung(*_):
    raise TimeoutError("it hangs")


def main(case, outcome, readings, count, first=0):
    counts = Counter()
    signal.signal(signal.SIGALRM, _hung)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "a.csv").write_text(readings)
        for seed in range(first, first + count):
            signal.alarm(HANG)
            try:
                counts[outcome(case(seed), folder)] += 1
            except Exception:
                counts["failed"] += 1
                print(f"--- seed {seed}\n{case(seed)}\n{traceback.format_exc(limit=-4)}", flush=True)
    signal.alarm(0)
    print(dict(counts))
    return int(counts["failed"] > 0)
