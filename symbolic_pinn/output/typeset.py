"""A problem's equations as inline SVG outlines, which look the same in any browser and need no fonts."""

from html import escape

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from symbolic_pinn.symbolic.model import Model, Term
from symbolic_pinn.symbolic.printing.latex_form import LatexWriter
from symbolic_pinn.symbolic.printing.text_form import TextWriter

_FONT = FontProperties(math_fontfamily="cm")
_EM = 1.15  # the size of the mathematics, relative to the text
_LONGEST = 1500  # characters of LaTeX; a longer equation reads better as text, which wraps
_MOST_TERMS = 60
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C", Path.CLOSEPOLY: "Z"}


def problem(model: Model) -> str:
    """An HTML table of the equations and conditions, as the compiler understood them."""
    terms = [*model.equations, *model.conditions]
    rows = [
        f"<tr><td>{_equation(model, term)}</td>"
        f'<td class="aside">{escape(term.place.text or term.label or "")}</td></tr>'
        for term in terms[:_MOST_TERMS]
    ]
    if len(terms) > _MOST_TERMS:
        rows.append(f'<tr><td class="aside">and {len(terms) - _MOST_TERMS} more</td></tr>')
    return f"<table>{''.join(rows)}</table>"


def _equation(model: Model, term: Term) -> str:
    text = " = ".join(TextWriter(model).equation(term.residual))
    latex = " = ".join(LatexWriter(model).equation(term.residual)).replace(r"\frac", r"\dfrac")
    if len(latex) > _LONGEST or not latex.isascii():  # Computer Modern lacks most other letters
        return f"<code>{escape(text)}</code>"
    try:
        vertices, codes = map(np.asarray, text_to_path.get_text_path(_FONT, f"${latex}$", ismath=True))
    except ValueError:  # brackets nested deeper than mathtext's parser goes
        return f"<code>{escape(text)}</code>"
    drawn = vertices[codes != Path.CLOSEPOLY]
    (left, bottom), (right, top) = drawn.min(axis=0) - 4, drawn.max(axis=0) + 4
    steps = "".join(
        _COMMANDS[code] + ("" if code == Path.CLOSEPOLY else " ".join(f"{number:.1f}" for number in numbers))
        for numbers, code in Path(vertices, codes).iter_segments(simplify=False)
    )
    return (
        f'<svg role="img" aria-label="{escape(text)}" viewBox="{left:.0f} {-top:.0f} {right - left:.0f} '
        f'{top - bottom:.0f}" style="width: {_EM * (right - left) / text_to_path.FONT_SCALE:.2f}em">'
        f'<path transform="scale(1 -1)" fill="currentColor" d="{steps}"/></svg>'
    )
