"""A table as a LaTeX `longtable`, to `\\input` into a paper."""

import re
import unicodedata

from prespec_reports.document import Table
from prespec_reports.typesetting import BREAK, breakable, fitted

_LINE = 345
"""The article class's line, in points. The columns widen with a longer one."""
_CAPTION_EMS = 20
_SIZES = {9: r"\small", 8: r"\footnotesize", 7: r"\scriptsize"}
_MATHS = {
    "−": "-",
    "∞": r"\infty",
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "≈": r"\approx",
    "±": r"\pm",
    "×": r"\times",
    "√": r"\surd",
    "→": r"\to",
    "′": "'",
    "∈": r"\in",
    "λ": r"\lambda",
    "Λ": r"\Lambda",
}
_ESCAPES = {
    **{
        letter: rf"$\{name.capitalize() if letter.isupper() else name}$"
        for letter in "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
        for name in [unicodedata.name(letter).split()[-1].lower()]
    },
    **{symbol: f"${command}$" for symbol, command in _MATHS.items()},
    **{special: "\\" + special for special in "#$%&_{}"},
    # After a row's end, a bracket or a star would be read as its option.
    **{special: "{" + special + "}" for special in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "²": r"\textsuperscript{2}",
    "“": r"\textquotedblleft{}",
    "”": r"\textquotedblright{}",
    "‘": r"\textquoteleft{}",
    "’": r"\textquoteright{}",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\dots{}",
    "\ufffd": "?",
    "\u00a0": "~",
    "\u2009": r"\,",
    "\u202f": r"\,",
    "\n": " ",
    BREAK: r"\allowbreak{}",
}
_TRANSLATION = str.maketrans(_ESCAPES)


def render_latex(table: Table) -> str:
    preamble = r"% Needs \usepackage{array,booktabs,longtable}" + "\n"
    if not table.header:
        return preamble
    fit = fitted(table, _LINE)
    gaps = fit.gap * (len(table.header) - 1)
    columns = [
        rf"  >{{\ragged{'left' if kind == 'n' else 'right'}\arraybackslash}}"
        rf"p{{{share - 0.0001:.4f}\dimexpr\linewidth-{gaps}pt\relax}}"
        for kind, share in zip(table.kinds, fit.shares, strict=True)
    ]
    title, caption = (_text(breakable(text, _CAPTION_EMS)) for text in (table.title, table.caption))
    head = [r"\toprule", _row(fit.header, "t" * len(fit.header)), r"\midrule"]
    lines = [
        rf"\begingroup{_SIZES[fit.size]}\setlength{{\tabcolsep}}{{{fit.gap / 2}pt}}\setlength{{\LTcapwidth}}{{\linewidth}}",
        r"\begin{longtable}{@{}",
        *columns,
        "@{}}",
        rf"\caption[{title}]{{{f'{title}. {caption}'.strip()}}}\\",
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        r"\bottomrule",
        r"\endfoot",
        *(_row(row, table.kinds) for row in fit.rows),
        r"\end{longtable}",
        r"\endgroup",
    ]
    return preamble + "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Two hyphens, commas or apostrophes in a row are kept from joining into another sign."""
    return re.sub(r"([-,'])(?=\1)", r"\1\\kern0pt{}", text.translate(_TRANSLATION))


def _row(cells: list[str], kinds: str) -> str:
    texts = (
        rf"\texttt{{{_text(cell)}}}" if kind == "c" else _text(cell) for cell, kind in zip(cells, kinds, strict=True)
    )
    return " & ".join(texts) + r" \\"
