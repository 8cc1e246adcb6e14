"""Building the Apptainer image from the Containerfile."""

import shutil
import subprocess
from pathlib import Path

from hybridcam.errors import Refusal
from hybridcam.files import published, require_vacant

BUILDERS = ("buildah", "podman", "docker")
CHECKOUT = Path(__file__).parent.parent
HOW_TO_GET = {
    "builder": "install buildah or podman from your distribution, or start Docker",
    "apptainer": "install Apptainer from your distribution or from conda-forge, or load its module",
}


def find_builder(choices: tuple[str, ...] = BUILDERS) -> str | None:
    return next((name for name in choices if shutil.which(name)), None)


def find_apptainer() -> str | None:
    return shutil.which("apptainer") or shutil.which("singularity")


def build_commands(
    builder: str, source: Path, archive: Path, gpu: bool, base: str | None, certificates: Path | None
) -> list[list[str]]:
    """The commands that build the image and save it as an uncompressed archive."""
    tag = "localhost/hybridcam:" + ("gpu" if gpu else "cpu")
    options = ["--file", str(source / "Containerfile"), "--tag", tag]
    options += ["--build-arg", "ENVIRONMENT=gpu"] * gpu
    options += ["--build-arg", f"BASE={base}"] if base else []
    options += ["--secret", f"id=certificates,src={certificates.resolve()}"] if certificates else []
    if builder == "buildah":
        return [
            [builder, "build", "--layers", "--isolation", "chroot", *options, str(source)],
            [builder, "push", tag, f"docker-archive:{archive}"],
        ]
    return [[builder, "build", *options, str(source)], [builder, "save", "--output", str(archive), tag]]


def build_image(
    out: Path, source: Path, builder: str | None, gpu: bool, base: str | None, certificates: Path | None, fast: bool
) -> None:
    require_vacant(out, folder=False)
    if not (source / "Containerfile").is_file():
        raise Refusal(f"{source} has no Containerfile; give a checkout of hybridcam with --source")
    choices = (builder,) if builder else BUILDERS
    builder, apptainer = find_builder(choices), find_apptainer()
    if not builder:
        raise Refusal(f"found no {' or '.join(choices)}; {HOW_TO_GET['builder']}")
    if not apptainer:
        raise Refusal(f"found no apptainer; {HOW_TO_GET['apptainer']}")
    with published(out.resolve()) as scratch:
        archive = Path("image.tar")  # relative, since a colon in a path would end it
        compression = ["--mksquashfs-args", "-Xcompression-level 1"] if fast else []
        convert = [apptainer, "build", "--disable-cache", *compression, str(scratch), f"docker-archive:{archive}"]
        for command in [*build_commands(builder, source.resolve(), archive, gpu, base, certificates), convert]:
            if status := subprocess.run(command, cwd=scratch.parent, check=False).returncode:
                raise Refusal(f"`{Path(command[0]).name} {command[1]}` ended with status {status}; its output is above")
