"""Generated and mutated problems with units: the compiler may raise only its own errors."""

import importlib.util
import random
import re
from collections import Counter
from pathlib import Path

spec = importlib.util.spec_from_file_location("fuzzing", Path(__file__).with_name("test_fuzzing.py"))
fuzzing = importlib.util.module_from_spec(spec)
spec.loader.exec_module(fuzzing)

UNITS = ["m", "cm", "s", "degC", "K", "W/(m*K)", "%", "deg", "m^0.5", "", "9^9", "km^99", "dB"]


def with_units(seed):
    """Mostly pure numbers, so that some problems pass the analysis and reach the later stages."""
    rng = random.Random(seed)

    def measured(found):
        return f"{found[0]}[{rng.choice(UNITS) if rng.random() < 0.2 else 1}]" if rng.random() < 0.2 else found[0]

    return re.sub(r'(?<![\w.])\d+\.?\d*(?![\w.])|"[Tu]"|(?<=unknown )a', measured, fuzzing.case(seed))


def test_only_the_compilers_own_errors_come_out(tmp_path):
    (tmp_path / "a.csv").write_text(fuzzing.READINGS)
    counts = Counter(fuzzing.outcome(with_units(seed), tmp_path) for seed in range(200))
    assert min(counts["compiled"], counts["CompileError"]) >= 5
