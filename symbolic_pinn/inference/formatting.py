"""Numbers with their uncertainty, as a paper prints them."""

import math


def format_estimate(value: float, stderr: float) -> str:
    """The standard error to two digits, and the value to the same place.

    >>> format_estimate(238.94212918, 2.70701)
    '238.9 ± 2.7'
    >>> format_estimate(5.5015643e-4, 7.26687e-6)
    '(5.502 ± 0.073)e-04'
    >>> format_estimate(1e5, 5e9)
    '1e+05 ± 5e+09'
    """
    if not (math.isfinite(value) and math.isfinite(stderr)) or stderr <= 0:
        return f"{value:.6g} ± {stderr:g}"
    if stderr < 1e-10 * abs(value):
        return f"{value:.12g} ± {stderr:.1e}"
    place = _exponent(stderr, 1) - 1
    leading = _exponent(max(abs(value), stderr), 12)
    shift = 0 if -3 <= leading <= 5 and place <= 2 else leading
    if value and abs(value) < 10.0 ** (place + bool(shift)):  # it would lose its digits
        return f"{value:.2g} ± {stderr:.2g}"
    parts = (f"{round(x, -place) / 10.0**shift + 0.0:.{max(shift - place, 0)}f}" for x in (value, stderr))
    text = " ± ".join(parts)
    return f"({text})e{shift:+03d}" if shift else text


def _exponent(number: float, decimals: int) -> int:
    return int(f"{number:.{decimals}e}".partition("e")[2])
