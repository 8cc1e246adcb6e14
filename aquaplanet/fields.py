"""How a scheme declares a field that history can hold. Names are SPCAM3's where it has them."""

from dataclasses import dataclass

SURFACE: tuple[str, ...] = ()
PROFILE = ("lev",)
SECTION = ("crm_z", "crm_x")


@dataclass(frozen=True)
class Field:
    dimensions: tuple[str, ...]  # those between time and (lat, lon)
    units: str
    long_name: str
