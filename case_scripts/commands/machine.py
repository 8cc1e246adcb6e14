"""The commands that set up a machine."""

from pathlib import Path

import click

from case_scripts.commands.options import (
    FILE,
    FOLDER,
    PATH,
)
from case_scripts.image import BUILDERS, CHECKOUT, build_image
from hybridcam.errors import Refusal


@click.group()
def image() -> None:
    """Build the Apptainer image."""


@image.command()
@click.option("--out", type=PATH, metavar="SIF", help="[default: hybridcam.sif, or hybridcam-gpu.sif]")
@click.option("--gpu", is_flag=True, help="With TensorFlow for CUDA.")
@click.option("--builder", type=click.Choice(BUILDERS), help="[default: the first that is installed]")
@click.option("--base", metavar="IMAGE", help="A Debian 12 image to build on. [default: the Containerfile's]")
@click.option("--certificates", type=FILE, help="A CA bundle for the downloads; it does not enter the image.")
@click.option("--source", type=FOLDER, help="The checkout to build from. [default: this program's]")
@click.option("--fast", is_flag=True, help="Compress less: a quicker build of a larger file. Needs Apptainer 1.4.")
def build(
    out: Path | None,
    gpu: bool,
    builder: str | None,
    base: str | None,
    certificates: Path | None,
    source: Path | None,
    fast: bool,
) -> None:
    """Build the Containerfile with buildah, podman or docker, and convert it to a SIF."""
    out = out or Path("hybridcam-gpu.sif" if gpu else "hybridcam.sif")
    build_image(out, source or CHECKOUT, builder, gpu, base, certificates, fast)
    click.echo(f"Wrote {out}")


@click.command()
def site() -> None:
    """Check the site file, or start one from a commented template."""
    from case_scripts.namelist import TEMPLATES
    from case_scripts.site import read_site, site_path
    from hybridcam.files import write_text

    path = site_path()
    if path.exists():
        read_site()
        click.echo(f"{path} is valid.")
    else:
        write_text(path, (TEMPLATES / "site.toml").read_text())
        click.echo(f"Wrote {path}; edit it for your cluster.")


@click.command()
def doctor() -> None:
    """Say what this machine lacks, and how to get it."""
    from case_scripts.doctor import examine

    findings = examine()
    for finding in findings:
        verdict = "ok" if finding.present else "MISSING" if finding.required else "optional"
        details = finding.details if finding.present else f"for {finding.purpose}: {finding.details}"
        click.echo(f"{verdict:<9}{finding.name:<12}{details}")
    if missing := [finding.name for finding in findings if finding.required and not finding.present]:
        raise Refusal(f"experiments cannot run here without: {', '.join(missing)}")
