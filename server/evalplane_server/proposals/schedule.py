"""When a proposal's experiment is looked at, and what each look must show. No I/O."""

from dataclasses import dataclass

from evalplane_server import stats

FUTILE_BELOW = 0.02


@dataclass(frozen=True)
class Schedule:
    items: int
    alpha: float

    @property
    def sizes(self) -> tuple[int, ...]:
        return stats.look_sizes(self.items)

    def boundary(self, size: int) -> float:
        return stats.boundaries(self.sizes, self.alpha)[self.sizes.index(size)]

    def after(self, size: int) -> int | None:
        """The size of the next look."""
        return next((later for later in self.sizes if later > size), None)

    def can_reach(self, z: float, size: int, last_boundary: float | None = None) -> bool:
        """Whether a statistic that is `z` now has a chance worth paying for at the last look."""
        if size >= self.items:
            return False
        target = self.boundary(self.items) if last_boundary is None else last_boundary
        return stats.conditional_power(z, size / self.items, target) >= FUTILE_BELOW
