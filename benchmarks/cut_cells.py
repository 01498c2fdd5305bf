"""Milliseconds of processor time for each call of a shape's `classify`, `rule` and `boundary_rule` on cut cells.

usage: python benchmarks/cut_cells.py
"""

import itertools
import time
from functools import partial

import numpy as np

from symbolic_pinn.geometry import Ball, Box

MOST_CELLS = 100


def sieve(holes):
    shape = Box((0, 0), (holes, holes))
    for centre in itertools.product(np.arange(holes) + 0.5, repeat=2):
        shape -= Ball(centre, 0.3)
    return shape


# A shape, its cells along each axis, and the order of the rules.
CASES = {
    "cylinder in a channel": (Box((0, 0), (2.2, 0.41)) - Ball((0.2, 0.2), 0.05), (64, 12), 8),
    "16 holes": (sieve(4), (8, 8), 8),
    "900 holes": (sieve(30), (60, 60), 8),
    "ball": (Ball((0, 0, 0), 1), (4, 4, 4), 4),
}


def milliseconds(call, cells):
    began = time.process_time()
    for cell in cells:
        call(*cell)
    return 1e3 * (time.process_time() - began) / len(cells)


def main():
    print("| shape | classify | rule | boundary rule | exact rule |\n|---|---|---|---|---|")
    for name, (shape, counts, order) in CASES.items():
        edges = [np.linspace(low, high, count + 1) for low, high, count in zip(*shape.hull, counts, strict=True)]
        cells = (np.array(cell).T for cell in itertools.product(*map(itertools.pairwise, edges)))
        cut = list(itertools.islice((cell for cell in cells if shape.classify(*cell) == "cut"), MOST_CELLS))
        rules = [partial(rule, order=order) for rule in (shape.rule, shape.boundary_rule)]
        calls = [shape.classify, *rules, partial(rules[0], exact=True)]
        print(f"| {name} |", " | ".join(f"{milliseconds(call, cut):.2f}" for call in calls), "|")


if __name__ == "__main__":
    main()
