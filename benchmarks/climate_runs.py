"""Make the reference runs that docs/validation.md compares with SPCAM3. Repeating the command resumes them.

python -m benchmarks.climate_runs FOLDER SPCAM3_DATA [RUN]...
"""

import subprocess
from pathlib import Path

import click

CLIMATES = ("control", "plus4k")
LONG_DAYS = 120
# Same-start runs: their climate and crm_accel_factor.
SAME_START = {"control": ("control", 1), "plus4k": ("plus4k", 1), "unaccelerated": ("control", 0)}
RUNS = [*SAME_START, *(f"long-{climate}" for climate in CLIMATES)]
HISTORY = ["fincl1='T','Q','PRECT','LHFLX','SHFLX','FLNT','FSNT','FLNS','FSNS'", "fincl2='NNDT','NNDQ'"]


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("runs", type=click.Choice(RUNS), nargs=-1)
def main(folder: Path, data: Path, runs: tuple[str, ...]) -> None:
    for name in runs or RUNS:
        if name in SAME_START:
            climate, acceleration = SAME_START[name]
            if not (folder / name).exists():
                settings = [f"--set={setting}" for setting in (*HISTORY, f"crm_accel_factor={acceleration}")]
                start = f"--initial={data / 'initial' / f'{climate}_start.nc'}"
                options = [f"--climate={climate}", "--physics=sp", "--grid=16x32", "--days=20", start, *settings]
                subprocess.run(["create_case", folder / name, *options], check=True)
            subprocess.run(["hybridcam", "case", "run", folder / name], check=True)
        elif not (folder / f"{name}.nc").exists():
            options = [f"--climate={name.removeprefix('long-')}", f"--days={LONG_DAYS}", "--keep"]
            subprocess.run(["hybridcam", "spin-up", *options, "--out", folder / f"{name}.nc"], check=True)


if __name__ == "__main__":
    main()
