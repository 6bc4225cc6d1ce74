"""Numbers as people write them in English, compared without rounding."""

import contextlib
import re
from fractions import Fraction

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted

_NUMBER = re.compile(
    r"""
    (?: (?<![\w)%]) (?P<minus>[-−]) [$€£¥]? )?        # not the dash of 3-4 or ORD-7
    (?<!\d)
    (?: (?: (?P<whole>\d+) [ ] )? (?P<fraction> \d+ / 0*[1-9]\d* ) (?! \d | [.,]\d )
      | (?P<decimal>
          (?: (?: \d{1,3} (?: [,\u00a0\u202f] \d{3} )+ (?!\d) | \d+ ) (?: \.\d+ )? | (?<!\w) \.\d+ )
          (?: e [-+]? \d{1,3} (?!\d) )? ) )
    (?: [ ] (?P<scale> thousand | million | billion | trillion ) \b )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SCALES = {"": 1, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SEPARATORS = re.compile("[,\u00a0\u202f]")
_ELLIPSIS = re.compile(r"\.{2,}")


def numeric(output: object, expected: object, *, tolerance: float = 0, relative: float = 0) -> bool:
    """Whether the output is within `tolerance`, or the share `relative`, of the expected number.

    A text stands for its last number. An output without one is wrong; an expected value without
    one is an error.
    """
    wanted, got = _last_number(expected), _last_number(output)
    if wanted is None:
        raise InvalidInput(f"the expected value {quoted(str(expected))} has no number")
    allowed = max(Fraction(str(tolerance)), Fraction(str(relative)) * abs(wanted))
    return got is not None and abs(got - wanted) <= allowed


def _last_number(value: object) -> Fraction | None:
    with contextlib.suppress(ValueError):  # no number, NaN, or thousands of digits
        if not isinstance(value, str):
            return Fraction(str(value))
        *_, last = _NUMBER.finditer(_ELLIPSIS.sub(" ", value))
        size = Fraction(last["fraction"] or _SEPARATORS.sub("", last["decimal"]))
        size = (size + int(last["whole"] or 0)) * _SCALES[(last["scale"] or "").lower()]
        return -size if last["minus"] else size
    return None
