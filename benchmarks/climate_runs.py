"""Make the reference runs that docs/validation.md compares with SPCAM3. Repeating the command resumes them.

python -m benchmarks.climate_runs FOLDER SPCAM3_DATA [RUN]...
"""

import subprocess
from pathlib import Path

import click

from hybridcam.constants import CLIMATES

# Same-start runs: their climate and crm_accel_factor.
SAME_START = {"control": ("control", 1), "plus4k": ("plus4k", 1), "unaccelerated": ("control", 0)}
HISTORY = ["fincl1='T','Q','PRECT','LHFLX','SHFLX','FLNT','FSNT','FLNS','FSNS'", "fincl2='NNDT','NNDQ'"]
RUNS = [*SAME_START, *(f"{kind}-{climate}" for kind in ("settled", "long") for climate in CLIMATES)]


def run_case(case: Path, options: list[str], settings: list[str]) -> None:
    if not case.exists():
        overrides = [f"--set={setting}" for setting in settings]
        subprocess.run(["create_case", case, "--physics=sp", *options, *overrides], check=True)
    subprocess.run(["hybridcam", "case", "run", case], check=True)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("runs", type=click.Choice(RUNS), nargs=-1)
@click.option("--set", "extra", multiple=True, metavar="KEY=VALUE", help="A namelist override for every run.")
def main(folder: Path, data: Path, runs: tuple[str, ...], extra: tuple[str, ...]) -> None:
    for name in runs or RUNS:
        kind, _, climate = name.partition("-")
        if name in SAME_START:
            climate, acceleration = SAME_START[name]
            start = data / "initial" / f"{climate}_start.nc"
            options = [f"--climate={climate}", "--grid=16x32", "--days=20", f"--initial={start}"]
            run_case(folder / name, options, [*HISTORY, f"crm_accel_factor={acceleration}", *extra])
        elif kind == "settled":
            start = data / "settled" / f"{climate}_start.nc"
            options = [f"--climate={climate}", "--grid=16x32", "--days=12", f"--initial={start}"]
            run_case(folder / name, options, [*HISTORY, *extra])
        else:  # the same run as the `results` experiment's reference, without its training tape
            options = [f"--climate={climate}", "--grid=24x48", "--days=120"]
            run_case(folder / name, options, ["fincl2=''", *extra])


if __name__ == "__main__":
    main()
