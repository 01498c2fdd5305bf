"""Runs a fuzzer over many seeds from the command line, and prints each input that fails."""

import faulthandler
import tempfile
import traceback
from collections import Counter
from pathlib import Path


def main(case, outcome, readings, count, first=0):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "a.csv").write_text(readings)
        for seed in range(first, first + count):
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                counts[outcome(case(seed), folder)] += 1
            except Exception:
                counts["failed"] += 1
                print(f"--- seed {seed}\n{case(seed)}\n{traceback.format_exc(limit=-4)}", flush=True)
    print(dict(counts))
    return int(counts["failed"] > 0)
