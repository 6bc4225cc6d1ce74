"""Numbers as people write them in English, compared without rounding."""

import contextlib
import re
from fractions import Fraction

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.scorers import notation

_NUMBER = re.compile(
    r"""
    (?: (?<![\w)%]) (?P<minus>-) [$€£¥]? )?        # not the dash of 3-4 or ORD-7
    (?<!\d)
    (?: (?P<clock> \d+ (?: : \d+ )+ )
      | (?: (?P<whole>\d+) [ ] )? (?P<fraction> \d+ / 0*[1-9]\d* ) (?! \d | [.,]\d )
      | (?P<decimal>
          (?: (?: \d{1,3} (?: [,\u00a0\u202f] \d{3} )+ (?!\d) | \d+ ) (?: \.\d+ )? | (?<!\w) \.\d+ )
          (?: e [-+]? \d{1,3} (?!\d) )? ) )
    (?: [ ] (?P<scale> thousand | million | billion | trillion ) \b )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SCALES = {"": 1, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SEPARATORS = re.compile("[,\u00a0\u202f]")
# A number next to these is only a part of the value, as in 2^10 or \frac{\sqrt{3}}{2}.
_FORMULA_BEFORE = re.compile(
    r"(?:\^|√|\\sqrt|(?:\\pi|π|\}) ?/|\\[dt]?frac(?:\{.*\}(?=\{))?)[{( -]*$"
)
_FORMULA_AFTER = re.compile(r" ?(?:\^|√|π|\\(?:sqrt|pi|[dt]?frac))")
_FORMULA_CHARACTERS = 80


def numeric(output: object, expected: object, *, tolerance: float = 0, relative: float = 0) -> bool:
    """Whether the output is within `tolerance`, or the share `relative`, of the expected number.

    A text stands for its last number. An output without one is wrong; an expected value without
    one is an error, and so is an object or a list.
    """
    if isinstance(output, dict | list | tuple):
        raise InvalidInput(
            f"the output is a {type(output).__name__}; give numeric the part that has the number"
        )
    wanted, got = _last_number(expected), _last_number(output)
    if wanted is None:
        raise InvalidInput(f"the expected value {quoted(str(expected))} has no number")
    if isinstance(wanted, tuple) or isinstance(got, tuple):
        return got == wanted
    allowed = max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(wanted))
    return got is not None and abs(got - wanted) <= allowed


def _last_number(value: object) -> Fraction | tuple[int, ...] | None:
    """A time or a ratio, such as 4:30, comes as its parts."""
    with contextlib.suppress(ValueError):  # no number, NaN, or thousands of digits
        if not isinstance(value, str):
            return Fraction(str(value))
        *_, last = _NUMBER.finditer(text := notation.plain(value))
        before = text[: last.start()][-_FORMULA_CHARACTERS:]
        if _FORMULA_BEFORE.search(before) or _FORMULA_AFTER.match(text, last.end()):
            return None
        if last["clock"]:
            return tuple(map(int, last["clock"].split(":")))
        size = Fraction(last["fraction"] or _SEPARATORS.sub("", last["decimal"]))
        size = (size + int(last["whole"] or 0)) * _SCALES[(last["scale"] or "").lower()]
        return -size if last["minus"] else size
    return None
