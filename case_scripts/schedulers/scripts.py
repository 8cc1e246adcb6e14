"""The shell scripts that call Slurm and Apptainer from outside the image."""

import os
import shlex
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from case_scripts.case import Case
from case_scripts.site import GpuNodes, Nodes, Site, read_site
from hybridcam.errors import Refusal
from hybridcam.files import write_text


@cache
def _templates() -> jinja2.Environment:
    # Every value is quoted for the shell unless it is marked `| safe`.
    return jinja2.Environment(
        loader=jinja2.PackageLoader("case_scripts.schedulers"),
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else shlex.quote(str(value)),
        trim_blocks=True,
        keep_trailing_newline=True,
    )


def running_image() -> str | None:
    """The image that this process runs in, if any."""
    return os.environ.get("APPTAINER_CONTAINER") or os.environ.get("SINGULARITY_CONTAINER")


def chosen_image(given: str | None, site: Site) -> str | None:
    image = given or running_image() or site.image
    if image and not running_image() and not Path(image).exists():
        raise Refusal(f"the image {image} does not exist; `hybridcam image build` makes one")
    return image


def sbatch_options(site: Site, nodes: Nodes, cores: int) -> list[str]:
    """The #SBATCH lines of a one-node job that is told to stop shortly before its wall time."""
    values = {
        "account": nodes.account or site.account,
        "partition": nodes.partition,
        "qos": nodes.qos,
        "nodes": 1,
        "ntasks": cores,
        "mem": nodes.memory,
        "time": nodes.wall_time,
        "signal": f"B:USR1@{site.stop_seconds}",
        "open-mode": "append",
    }
    if isinstance(nodes, GpuNodes):
        values["gres"] = ":".join(filter(None, ["gpu", nodes.gpu_type, str(nodes.gpus_per_node)]))
    return [*(f"--{key}={value}" for key, value in values.items() if value is not None), "--requeue", *nodes.options]


def write_script(
    path: Path, template: str, site: Site, image: str | None, binds: Iterable[str], up: str = ".", **values: Any
) -> None:
    """`up` leads from the script's case or experiment to the folder that the image must see."""
    context = {"site": site, "image": image, "binds": sorted({*site.binds, *binds}), "up": up, "gpu": False}
    text = _templates().get_template(template).render(context | values, python=Path(sys.executable))
    write_text(path, text, executable=True)


def write_case_scripts(case: Case, names: Iterable[str] = ("case.build", "case.submit")) -> None:
    site, settings = read_site(), case.settings
    inputs = [Path(path) for path in (settings.initial, *settings.networks) if path]
    spcam3 = settings.spcam3
    binds = [str(path) for path in inputs if path.is_absolute()]
    binds += filter(None, [spcam3.cam_exe, spcam3.cam_build, spcam3.input_data])
    for name in names:
        write_script(
            case.folder / name,
            f"{name}.sh",
            site,
            chosen_image(settings.image, site),
            binds,
            up="/".join([".."] * max((path.parts.count("..") for path in inputs), default=0)) or ".",
            options=sbatch_options(site, site.cpu, settings.ranks),
        )
