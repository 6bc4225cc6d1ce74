"""A figure, its reference, and the target for their ratio."""

import operator
from dataclasses import dataclass

from benchmarks.markdown import number

SIGNS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le}


@dataclass(frozen=True)
class Row:
    what: str
    unit: str
    ours: float
    reference_name: str
    reference: float
    target: tuple[str, float] | None = None

    def cells(self):
        ratio, target, result = self.ours / self.reference, "", ""
        if self.target:
            sign, bound = self.target
            target = f"{sign} {number(bound)}"
            result = "met" if SIGNS[sign](ratio, bound) else "**missed**"
        reference = f"{number(self.reference)} {self.unit}, {self.reference_name}"
        ours = f"{number(self.ours)} {self.unit}"
        return self.what, ours, reference, number(ratio), target, result
