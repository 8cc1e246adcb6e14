"""Make the reference runs that docs/validation.md compares with SPCAM3. Repeating the command resumes them.

python -m benchmarks.climate_runs FOLDER SPCAM3_DATA [RUN]...
"""

import subprocess
from pathlib import Path

import click

from cam_mods.constants import CLIMATES

# Same-start runs: their climate and crm_accel_factor.
SAME_START = {"control": ("control", 1), "plus4k": ("plus4k", 1), "unaccelerated": ("control", 0)}
HISTORY = ["fincl1='T','Q','PRECT','LHFLX','SHFLX','FLNT','FSNT','FLNS','FSNS'", "fincl2='NNDT','NNDQ'"]
# A long run is the spin-up that makes a shipped initial state, then the demo's reference run from it.
SPIN_UP_DAYS, FURTHER_DAYS = 90, 32
RUNS = [*SAME_START, *(f"long-{climate}" for climate in CLIMATES)]


def run_case(case: Path, climate: str, days: int, initial: Path, settings: list[str]) -> None:
    if not case.exists():
        options = [f"--climate={climate}", "--physics=sp", "--grid=16x32", f"--days={days}", f"--initial={initial}"]
        subprocess.run(["create_case", case, *options, *(f"--set={setting}" for setting in settings)], check=True)
    subprocess.run(["hybridcam", "case", "run", case], check=True)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("runs", type=click.Choice(RUNS), nargs=-1)
def main(folder: Path, data: Path, runs: tuple[str, ...]) -> None:
    for name in runs or RUNS:
        if name in SAME_START:
            climate, acceleration = SAME_START[name]
            start = data / "initial" / f"{climate}_start.nc"
            run_case(folder / name, climate, 20, start, [*HISTORY, f"crm_accel_factor={acceleration}"])
        else:
            climate, spun_up = name.removeprefix("long-"), folder / f"{name}.nc"
            if not spun_up.exists():
                options = [f"--climate={climate}", f"--days={SPIN_UP_DAYS}", "--keep", f"--out={spun_up}"]
                subprocess.run(["hybridcam", "spin-up", *options], check=True)
            run_case(folder / name, climate, FURTHER_DAYS, spun_up, ["fincl2=''"])


if __name__ == "__main__":
    main()
