"""What a case is: the contents of its case.toml."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from case_scripts.site import Launcher
from hybridcam.climates import named_forcing
from hybridcam.constants import STEPS_PER_DAY, Physics
from hybridcam.settings import Table

MAX_STEPS = 100 * 365 * STEPS_PER_DAY

HostName = Literal["builtin", "spcam3"]


def parse_grid(text: str) -> tuple[int, int]:
    """Latitudes and longitudes of a grid written as 64x128."""
    match = re.fullmatch(r"\s*(\d{1,4})\s*[xX]\s*(\d{1,4})\s*", text)
    if not match or 0 in (int(match[1]), int(match[2])):
        raise ValueError(f"{text!r} is not a grid; give latitudes x longitudes, such as 64x128")
    return int(match[1]), int(match[2])


def parse_climate(text: str) -> str:
    if named_forcing(name := text.strip().lower()) is None:
        raise ValueError(f"{text!r} is not control, plusNk or minusNk, such as plus4k or minus2.5k")
    return name


Climate = Annotated[str, AfterValidator(parse_climate)]
Grid = Annotated[str, AfterValidator(lambda text: "{}x{}".format(*parse_grid(text)))]


class Spcam3Options(Table):
    """The user's own SPCAM3. Paths are absolute."""

    cam_exe: str | None = None
    cam_build: str | None = None
    input_data: str | None = None
    # Set for an unmodified upstream executable: the humidity input that it was compiled for.
    upstream_humidity: Literal["specific", "relative"] | None = None


class CaseSettings(Table):
    format: Literal[1] = 1
    name: str = Field(pattern=r"^[A-Za-z0-9_.+-]{1,32}$")  # CAM's caseid, which starts every history file's name
    host: HostName = "builtin"
    climate: Climate
    physics: Physics
    grid: Grid = "64x128"
    steps: int = Field(gt=0, le=MAX_STEPS)
    ranks: int = Field(default=1, gt=0)
    launcher: Launcher | None = None  # such as "srun -n {ranks}"; otherwise the site's
    image: str | None = None  # the Apptainer image that the case's scripts use; otherwise the site's
    initial: str | None = None  # relative to the case folder; none means the builtin host's analytic state
    networks: list[str] = Field(default_factory=list)  # bundles, relative to the case folder; several are averaged
    spcam3: Spcam3Options = Spcam3Options()

    @property
    def shape(self) -> tuple[int, int]:
        return parse_grid(self.grid)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.physics == "nn" and not self.networks:
            raise ValueError("physics nn needs a network: give --network BUNDLE, or --network robust")
        if self.physics == "sp" and self.networks:
            raise ValueError("physics sp runs the cloud model and takes no network; use --physics nn")
        if self.host == "builtin" and self.spcam3 != Spcam3Options():
            raise ValueError("--cam-exe, --cam-build, --input-data and --upstream-humidity need --host spcam3")
        return self
