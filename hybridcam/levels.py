"""Hybrid levels, and CAM's 30, on which SPCAM3 and the builtin host run."""

from dataclasses import dataclass

import numpy as np

from hybridcam.errors import Refusal


@dataclass(frozen=True)
class VerticalGrid:
    """Hybrid levels: the pressure of an interface is p0*hyai + PS*hybi, top first."""

    hyai: tuple[float, ...]
    hybi: tuple[float, ...]
    p0: float = 1e5

    def __post_init__(self) -> None:
        object.__setattr__(self, "hyai", tuple(map(float, self.hyai)))
        object.__setattr__(self, "hybi", tuple(map(float, self.hybi)))
        object.__setattr__(self, "p0", float(self.p0))
        if len(self.hyai) != len(self.hybi):
            raise Refusal(f"the vertical grid has {len(self.hyai)} values of hyai but {len(self.hybi)} of hybi")

    @property
    def nlev(self) -> int:
        return len(self.hyai) - 1

    @property
    def hyam(self) -> np.ndarray:
        return np.add(self.hyai[1:], self.hyai[:-1]) / 2

    @property
    def hybm(self) -> np.ndarray:
        return np.add(self.hybi[1:], self.hybi[:-1]) / 2

    def matches(self, other: "VerticalGrid") -> bool:
        """Whether the two are the same, given that either may have been stored in single precision."""
        theirs = np.array([np.multiply(other.hyai, other.p0 / self.p0), other.hybi])
        return self.nlev == other.nlev and np.allclose([self.hyai, self.hybi], theirs, rtol=0, atol=1e-6)


# fmt: off
CAM_LEVELS = VerticalGrid(
    hyai=(
        0.0022552, 0.0050317, 0.0101579, 0.0185553, 0.0306691, 0.0458675, 0.0633235, 0.0807014, 0.0949410, 0.1116932,
        0.1314013, 0.1545868, 0.1818634, 0.1745980, 0.1660507, 0.1559952, 0.1441654, 0.1302483, 0.1138756, 0.0946139,
        0.0753445, 0.0576589, 0.0427346, 0.0316427, 0.0252212, 0.0191967, 0.0136180, 0.0085311, 0.0039788, 0.0, 0.0,
    ),
    hybi=(
        0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0,
        0.0, 0.0, 0.0, 0.0393548, 0.0856538, 0.1401221, 0.2042012, 0.2795869, 0.3682744, 0.4726106,
        0.5769885, 0.6727870, 0.7536284, 0.8137110, 0.8484946, 0.8811279, 0.9113464, 0.9389012, 0.9635598, 0.9851122,
        1.0,
    ),
)
# fmt: on
