"""The user's site file: everything that differs from one cluster to the next."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from platformdirs import user_config_path
from pydantic import AfterValidator, Field

from case_scripts.processes import usable_cores
from hybridcam.errors import Refusal
from hybridcam.settings import Table, read_toml


def _one_word(text: str) -> str:
    if not text or not text.isprintable() or set(text) & set(" \"'#\\"):
        raise ValueError(f"{text!r} goes into an #SBATCH line, so it must be one word without quotes, # or \\")
    return text


def _option(text: str) -> str:
    if not text.startswith("--"):
        raise ValueError(f"{text!r} must be a long option of sbatch, such as --constraint=icelake")
    return _one_word(text)


def _command_line(text: str) -> str:
    if not shlex.split(text):
        raise ValueError("must be a command, such as 'mpiexec -n {ranks}'")
    return text


def _absolute(text: str) -> str:
    path = Path(text).expanduser()
    if not path.is_absolute():
        raise ValueError(f"{text!r} must be an absolute path")
    return str(path)


def wall_seconds(text: str) -> int:
    """The length of a wall time written as [D-]HH:MM:SS."""
    days, _, clock = text.rpartition("-")
    hours, minutes, seconds = map(int, clock.split(":"))
    return ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds


Word = Annotated[str, AfterValidator(_one_word)]
Launcher = Annotated[str, AfterValidator(_command_line)]
AbsolutePath = Annotated[str, AfterValidator(_absolute)]


class Nodes(Table):
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    cores_per_node: int = Field(default_factory=usable_cores, gt=0)
    memory: Word | None = None
    wall_time: str = Field(default="12:00:00", pattern=r"^(\d+-)?\d+:\d\d:\d\d$")
    options: list[Annotated[str, AfterValidator(_option)]] = Field(default_factory=list)


class GpuNodes(Nodes):
    gpus_per_node: int = Field(default=1, gt=0)
    gpu_type: Word | None = None
    trials_per_gpu: int = Field(default=1, gt=0)
    image: AbsolutePath | None = None


class Site(Table):
    format: int = Field(default=1, ge=1, le=1)
    account: Word | None = None
    modules: list[str] = Field(default_factory=list)
    launcher: Launcher = "mpiexec -n {ranks}"
    apptainer: str = "apptainer"
    image: AbsolutePath | None = None
    binds: list[AbsolutePath] = Field(default_factory=list)
    max_array_size: int = Field(default=1000, gt=0)
    max_queued_jobs: int = Field(default=500, gt=0)
    max_running_jobs: int | None = Field(default=None, gt=0)
    max_requeues: int = Field(default=100, ge=0)
    stop_seconds: int = Field(default=300, gt=0, le=65535)
    cpu: Nodes = Field(default_factory=Nodes)
    gpu: GpuNodes | None = None


def site_path() -> Path:
    return Path(os.environ.get("HYBRIDCAM_SITE") or user_config_path("hybridcam") / "site.toml")


def read_site() -> Site:
    path = site_path()
    if not os.path.exists(path) and not os.environ.get("HYBRIDCAM_SITE"):  # noqa: PTH110 (home may be unreadable)
        return Site()
    site = read_toml(Site, path)
    for nodes in filter(None, (site.cpu, site.gpu)):
        if wall_seconds(nodes.wall_time) < site.stop_seconds + 60:  # Slurm may send the signal 60 s early
            raise Refusal(f"{path}: wall_time {nodes.wall_time} must exceed stop_seconds by a minute or more")
    return site
