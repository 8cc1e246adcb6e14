"""Make tests/stored/format1.tar.xz: one of each thing that users store, as commit 15e7cff wrote it.

Run it with that commit's code, whose modules it imports:

    CHECKOUT_OF_15e7cff/run python tools/format1_fixtures.py tests/stored/format1.tar.xz
"""

import json
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

SMALL_CLOUD_MODEL = "crm_nx=8, crm_accel_factor=3, crm_rad_columns=1"
EXPERIMENT = {
    "grid": "8x16",
    "configurations": '["rh", "robust"]',
    "reference.days": 0.25,
    "reference.namelist": f"{SMALL_CLOUD_MODEL}, hist_lon_stride(1)=4",
    "data.training": "[0, 0.15]",
    "data.validation": "[0.15, 0.2]",
    "data.test": "[0.2, 0.25]",
    "data.longitudes": 2,
    "training.networks": 2,
    "training.batch_size": 16,
    "training.space.width": "[8, 8]",
    "custom.robust.training": "{networks = 1, space = {hidden_layers = [1, 1], width = [8, 8]}}",
    "coupled.days": 0.125,
}
FINISHED_TASKS = (
    "spin_up/control spin_up/plus4k reference/control reference/plus4k datasets/rh datasets/robust training/rh-0000 "
    "training/robust-0000 offline/rh-linear offline/rh-0000 offline/robust-0000 coupled/control-rh-0000"
)


def command(line: str, *more: str) -> None:
    subprocess.run([*line.split(), *more], check=True)


def last_temperature(case: str) -> float:
    with netCDF4.Dataset(max(Path(case).glob("run/*.h0.*.nc"))) as history:
        return float(history["NNTBSP"][-1].mean(dtype=np.float64))


def make_cases() -> dict[str, Any]:
    """Both cases stop within a mean. Returns what they end with when that commit finishes them."""
    sizes = [f"--set={key}" for key in SMALL_CLOUD_MODEL.split(", ")]
    common = "--climate plus4k --grid 8x16 --steps 9 --set nhtfrq=3 --set hist_lon_stride=4,8"
    command(f"create_case reference --physics sp {common}", *sizes)
    command("hybridcam case run reference --stop-after 5")
    command("hybridcam preprocess reference --config pt --out training_set")
    small = "--set space.width=8 --set space.hidden_layers=1 --set space.learning_rate=1e-4"
    command(f"hybridcam train training_set --epochs 2 --batch-size 16 {small} --out trials")
    shutil.move("trials/trial-0000", "bundle")
    shutil.rmtree("trials")
    command(f"create_case hybrid --physics nn --network bundle {common}")
    command("hybridcam case run hybrid --stop-after 5")
    command("hybridcam predict bundle --inputs training_set/validation_inputs.npy --out predicted.npy")
    endings = {}
    for case in ("reference", "hybrid"):
        shutil.copytree(case, "finished")
        command("hybridcam case run finished")
        endings[case] = last_temperature("finished")
        shutil.rmtree("finished")
    return endings


def make_experiment() -> None:
    """Some tasks are finished, one training and one coupled run are interrupted, and the rest have not begun."""
    from case_scripts import case_runner
    from case_scripts.experiment.study import Experiment
    from case_scripts.experiment.tasks import Allowance
    from case_scripts.processes import Interrupted

    starts = [f"--initial={climate}=start.nc" for climate in ("control", "plus4k")]
    shutil.copyfile("reference/inputs/initial.nc", "start.nc")
    settings = [f"--set={key}={value}" for key, value in EXPERIMENT.items()]
    command("hybridcam experiment init experiment --preset smoke", *starts, *settings)
    Path("start.nc").unlink()
    experiment = Experiment(Path("experiment"))
    for key in FINISHED_TASKS.split():
        experiment.records.perform(experiment.tasks[key], Allowance())

    def stop_in_second_epoch(share: float) -> None:
        if share > 0.5:
            raise Interrupted

    def stop_after_two_steps(case: Any, *_: Any, run: Any = case_runner.run, **__: Any) -> None:
        run(case, stop_after=2)
        raise Interrupted

    with suppress(Interrupted):
        experiment.records.perform(experiment.tasks["training/rh-0001"], Allowance(1, stop_in_second_epoch))
    case_runner.run = stop_after_two_steps
    with suppress(Interrupted):
        experiment.records.perform(experiment.tasks["coupled/plus4k-robust-0000"], Allowance())


def anonymise(folder: Path) -> None:
    """Scripts and logs name the machine and the installation that wrote them."""
    for path in (path for name in ("case.build", "case.submit", "CaseStatus") for path in folder.rglob(name)):
        text = path.read_text().replace(sys.prefix, "/prefix")
        path.write_text(text.replace(f"on {socket.gethostname()},", "on node,"))


def main(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("endings.json").write_text(json.dumps(make_cases()))
        make_experiment()
        anonymise(Path())
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(".")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
