"""Tables as LaTeX. Text stays text, and the usual symbols are spelt so that pdfLaTeX knows them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from numbers import Integral, Real
from statistics import median

_TEXT = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--", "—": "---",
    # At the start of a row, these two would be read as options of the \\ before it.
    "[": "{[}", "*": "{*}",
}  # fmt: skip
_SYMBOLS = {
    "−": "-", "±": r"\pm", "×": r"\times", "·": r"\cdot", "√": r"\surd", "≤": r"\leq",
    "≥": r"\geq", "≈": r"\approx", "≠": r"\neq", "→": r"\to", "∞": r"\infty", "∫": r"\int",
    "⟨": r"\langle", "⟩": r"\rangle", "ℓ": r"\ell", "′": "'", "µ": r"\mu",
}  # fmt: skip
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _SYMBOLS[_letter] = "\\" + (_name.lower() if _letter.islower() else _name.title())
#: A run of superscripts, a run of subscripts, a letter with a bar, or any other character.
_PIECE = re.compile(r"([⁺⁻⁰¹²³⁴-⁹]+)|([₊₋₀-₉]+)|([a-zA-Zα-ω])\u0304|(.)", re.DOTALL)


@lru_cache(1024)  # A long table repeats its names.
def latex_text(text: str) -> str:
    r"""Return LaTeX that prints `text`. Nothing in it is read as a command.

    >>> print(latex_text("χ²/N of CMS_Z, 5% of ū"))
    $\chi^{2}$/N of CMS\_Z, 5\% of $\bar{u}$
    """
    parts, formula = [], ""
    for above, below, barred, other in _PIECE.findall(text.replace("ū", "u\u0304")):
        if above or below:
            digits = unicodedata.normalize("NFKC", above or below).replace("−", "-")
            base = "{}" if formula.endswith(("}", "'")) else ""
            formula += f"{base}{'^' if above else '_'}{{{digits}}}"
        elif barred:
            formula += rf"\bar{{{_SYMBOLS.get(barred, barred)}}}"
        elif other in _SYMBOLS:
            formula += _SYMBOLS[other]
        else:
            parts += [f"${formula}$"] if formula else []
            parts.append(_TEXT.get(other, other) if other.isprintable() else " ")
            formula = ""
    return "".join(parts) + (f"${formula}$" if formula else "")


def latex_table(
    header: Sequence[object], rows: Iterable[Sequence[object]], style: str | None = None
) -> str:
    r"""Return a `tabular` with the rules of the package booktabs, to `\input` into a paper.

    `style` is the format of real numbers, such as ".2f". By default each column gets its own, with
    about four digits. None and NaN become a dash.

    >>> print(latex_table(["Set", "σ"], [["a_b", -1.5], ["c", 12.3456]]), end="")
    % Needs \usepackage{booktabs}.
    \begin{tabular}{lr}
    \toprule
    Set & $\sigma$ \\
    \midrule
    a\_b & $-1.500$ \\
    c & $12.346$ \\
    \bottomrule
    \end{tabular}
    """
    columns = list(zip(*rows, strict=True)) or [() for _ in header]
    alignment = "".join("r" if any(map(_is_number, column)) else "l" for column in columns)
    styles = [style or _fitting_style(column) for column in columns]
    body = (" & ".join(map(_cell, row, styles)) + r" \\" for row in zip(*columns, strict=True))
    lines = [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(latex_text(str(name)) for name in header) + r" \\",
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _is_number(cell: object) -> bool:
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _fitting_style(column: Sequence[object]) -> str:
    """Align the decimal points, unless that would hide the small numbers of a steep spectrum."""
    numbers = (float(cell) for cell in column if isinstance(cell, Real))
    values = [number for number in numbers if 0 < abs(number) < math.inf]
    sizes = [abs(value) for value in values] or [1.0]
    is_steep = min(values, default=0) > 0 and min(sizes) < 0.01 * median(sizes)
    if is_steep or median(sizes) < 1e-3 or max(sizes) >= 1e6:
        return "#.4g"
    # Values of χ²/N get the same digits, whether most are just above 1 or below.
    power = 0 if 0.5 < median(sizes) < 1 else math.floor(math.log10(median(sizes)))
    return f".{max(3 - power, 0)}f"


def _cell(cell: object, style: str) -> str:
    if not isinstance(cell, Real) or isinstance(cell, bool):
        return "--" if cell is None else latex_text(str(cell))
    if math.isnan(cell):
        return "--"
    text = str(cell) if isinstance(cell, Integral) else f"{float(cell):z{style}}".removesuffix(".")
    text = re.sub(r"e([+-]\d+)", lambda power: rf"\times10^{{{int(power[1])}}}", text)
    return "$" + text.replace("inf", r"\infty").replace("%", r"\%").replace(",", r"\,") + "$"
