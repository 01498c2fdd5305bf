"""Solves the examples and writes their pictures into docs/images.

usage: python docs/draw_gallery.py [NAME ...]
"""

import io
import sys
from pathlib import Path

from PIL import Image

import symbolic_pinn as spn

DOCS = Path(__file__).resolve().parent
EXAMPLES = DOCS.parent / "examples"
DPI = 90
# Where the fields themselves are not the point: the expressions to draw, and further arguments of `plot`.
VIEWS = {
    "american_put": (("V", "time_value"), {}),
    "boundary_layer": (("f", "speed"), {}),
    "cylinder_flow": (("U", "p"), {}),
    "heated_bar": ((), {"kind": "readings"}),
    "plate_with_hole": (("concentration",), {}),
    "soliton": (("abs(h)", "re(h)"), {}),
    "vortex_decay": (("U", "p"), {"t": 1}),
}


def draw(path: Path) -> None:
    solution = spn.compile_file(path).solve(tol=1e-3, max_time=300)
    print(
        f"{path.stem}: {solution!r}", *(f"{name}: {error:.1e}" for name, error in solution.errors.items()), flush=True
    )
    exprs, options = VIEWS.get(path.stem, ((), {}))
    buffer = io.BytesIO()
    solution.plot(*exprs, **options).savefig(buffer, format="png", dpi=DPI)
    # A palette makes the file about a third of the size.
    Image.open(buffer).convert("RGB").quantize(256).save(DOCS / "images" / f"{path.stem}.png", optimize=True)


if __name__ == "__main__":
    for path in [EXAMPLES / f"{name}.pde" for name in sys.argv[1:]] or sorted(EXAMPLES.glob("*.pde")):
        draw(path)
