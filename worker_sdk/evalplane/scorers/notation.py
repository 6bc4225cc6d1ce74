"""Rewrites LaTeX and typography as the plain notation in which numbers are read."""

import re

_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{")
_OPERAND = r"(?:\{\s*(-?\d+)\s*\}|(\d))"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\.{2,}", " "),
        (r"[\u2010-\u2013\u2212\uff0d]", "-"),  # an em dash is punctuation
        (r"\\([$%])", r"\1"),
        (r"\{,\}|,\\!\s*|(?<=\d)\\,(?=\d{3})", ","),
        (r"\\[!,;: ]", ""),
        (r" ?(?:\\times|\\cdot|[x×*·])\s*10\^\{?([-+]?\d+)\}?", r"e\1"),
        (r"(?<=[A-Za-z])(\}?)\^\{?[23]\}?(?!\d)", r"\1"),  # m^2 is a unit
        (r"\^\{?\\circ\}?", "°"),
        (r"(?<=\d)\s*(?=\\[dt]?frac)", " "),
        (rf"\\[dt]?frac\s*{_OPERAND}\s*{_OPERAND}", r"\1\2/\3\4"),
    )
]


def plain(text: str) -> str:
    """Of a text with a box, only what is in the last one."""
    *before, text = _BOXED.split(text)
    if before:
        text = _until_closed(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _until_closed(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return text
