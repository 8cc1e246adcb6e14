"""Speed, start-up time, memory and MPI scaling of the builtin host: python -m benchmarks.host --help."""

from benchmarks.yardstick import REFERENCE_WIDTHS, yardstick_seconds  # isort: skip

import contextlib
import multiprocessing
import pickle
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import click
import numpy as np

from aquaplanet.grid import HYAI, HYBI
from aquaplanet.plan import read_plan
from aquaplanet.ranks import Ranks, communicator
from aquaplanet.run import Run
from cam_mods.bundle import Bundle, write_bundle
from cam_mods.layers import Dense
from cam_mods.layout import standard_layout
from case_scripts.hosts.builtin import LONG_CLOUD_STEP
from case_scripts.namelist import TEMPLATES
from hybridcam.levels import VerticalGrid

HOST = [sys.executable, "-m", "aquaplanet"]
TRAINING = "'NNTBSP','NNQBSP','NNVBSP','NNPSBSP','NNSHFBSP','NNLHFBSP','NNTASP','NNQASP','SOLIN','COSZRS','O3VMR'"
KEYS = {
    "hybrid": "physics='nn', nn_bundles='../network', nhtfrq=-24",
    "shipped": "physics='nn', nn_bundles='../shipped', nhtfrq=-24",
    "reference": f"physics='sp', nhtfrq=-24,1, mfilt=30,48, fincl2={TRAINING}",
}


def write_reference_network(path: Path) -> None:
    """The yardstick's layers with RH inputs. Its random weights give tendencies too small to upset the run."""
    random = np.random.default_rng(0)
    layers = [
        Dense(random.standard_normal(shape) / shape[0] ** 0.5, np.zeros(shape[1]), *activation)
        for shape in pairwise(REFERENCE_WIDTHS)
        for activation in [("linear",) if shape[1] == REFERENCE_WIDTHS[-1] else ("leakyrelu", 0.2)]
    ]
    input_scale = np.repeat([300, 1, 1e5, 300], [30, 30, 1, 3])
    layout = standard_layout("rh", VerticalGrid(HYAI, HYBI))
    write_bundle(path, Bundle(layers, 0 * input_scale, input_scale, np.repeat([1e6, 1e12], 30), layout))


def make_case(root: Path, keys: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=root))
    (folder / "atm_in").write_text(f"&camexp {keys} /\n")
    return folder


def time_calls(owner: Any, method: str, spent: Counter[str], label: str) -> None:
    original = getattr(owner, method)

    def timed(*arguments: Any) -> Any:
        before = time.process_time()
        result = original(*arguments)
        spent[label] += time.process_time() - before
        return result

    setattr(owner, method, timed)


class RanksInTurn(Ranks):
    """Runs the share of each rank in turn in this process, with messages pickled as mpi4py does, and times them."""

    def __init__(self, ranks: int, spent: Counter[str]) -> None:
        self.size, self._spent = ranks, spent
        self._workers = [Ranks(communicator()) for _ in range(ranks)]

    def call(self, method: str | type, arguments: Any = lambda rank: ()) -> list[Any]:
        results, seconds = [], []
        for rank, worker in enumerate(self._workers):
            order = pickle.dumps(arguments(rank))
            before = time.process_time()
            reply = pickle.dumps(worker.obey(method, pickle.loads(order)))
            seconds.append(time.process_time() - before)
            results.append(pickle.loads(reply))
        self._spent.update(region=sum(seconds), slowest=max(seconds))
        return results


def profile_steps(folder: Path, warm_up: int, steps: int, ranks: int) -> dict[str, float]:
    """CPU seconds per step in each part, the yardstick beside them, and the peak memory of a run with checkpoints."""
    spent: Counter[str] = Counter()
    plan, worker = read_plan(folder), Ranks(communicator()) if ranks == 1 else RanksInTurn(ranks, spent)
    run = Run(plan, worker)
    time_calls(run, "advance", spent, "total")
    time_calls(run.model.dynamics, "step", spent, "dynamics")
    if ranks == 1:
        time_calls(*((plan.region, "step") if plan.settings.nn_bundles else (worker, "call")), spent, "region")
    for _ in range(warm_up):
        run.advance()
    spent.clear()
    yardstick = yardstick_seconds()
    for _ in range(steps):
        if blowup := run.advance():
            raise RuntimeError(f"the run blew up: {blowup}")
    result = {label: seconds / steps for label, seconds in spent.items()}
    result["yardstick"] = (yardstick + yardstick_seconds()) / 2
    with contextlib.redirect_stdout(None):
        run.finish(run.step, lambda: False)
    result["megabytes"] = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return result


def launch(folder: Path, steps: int, *launcher: str) -> tuple[float, float]:
    """Wall and CPU seconds of the program for so many more steps."""
    before, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run([*launcher, *HOST, "--stop-after", str(steps)], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - wall, sum(after[:2]) - sum(before[:2])


def report_steps(root: Path, keys: str, columns: int, warm_up: int, steps: int, ranks: int = 1) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
        spent = fresh_process.submit(profile_steps, make_case(root, keys), warm_up, steps, ranks).result()
    serial = spent["total"] - spent["region"]
    parts = {name: spent[name] for name in ("total", "dynamics", "region")} | {"rest": serial - spent["dynamics"]}
    print("  yardsticks:", ", ".join(f"{k} {v / columns / spent['yardstick']:.3f}" for k, v in parts.items()))
    print(f"  {spent['total'] * 1e3:.1f} ms a step, yardstick {spent['yardstick'] * 1e6:.1f} us")
    print(f"  peak memory {spent['megabytes']:.0f} MB, share outside the emulated region {serial / spent['total']:.2%}")
    if ranks > 1:
        predicted, imbalance = serial + spent["slowest"], spent["slowest"] * ranks / spent["region"]
        print(f"  predicted on {ranks} ranks: {predicted * 1e3:.0f} ms a step, {spent['total'] / predicted:.2f}x")
        print(f"  the slowest rank takes {imbalance:.2f} times the mean", flush=True)


def report_start(root: Path, keys: str) -> None:
    wall, cpu = min(launch(make_case(root, keys), 1) for _ in range(3))
    print(f"  start, one step and checkpoints: {wall:.2f} s wall, {cpu:.2f} s CPU")


def report_ranks(root: Path, keys: str, steps: int) -> None:
    seconds, files = [], []
    for launcher in ((), ("mpiexec", "-n", "2")):
        folder = make_case(root, keys)
        one_step = launch(folder, 1, *launcher)[0]
        seconds.append(launch(folder, steps + 1, *launcher)[0] - one_step)
        files.append({path.name: path.read_bytes() for path in folder.glob("*.nc")})
    print(f"  {steps} steps, start-up apart: {seconds[0]:.1f} s on one rank, {seconds[1]:.1f} s on two")
    print(f"  speed-up {seconds[0] / seconds[1]:.2f}x, identical history: {files[0] == files[1]}")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["hybrid", "shipped", "reference", "ranks"]))
@click.option("--nlat", "latitudes", type=int, multiple=True, default=(16, 32, 64), show_default=True)
@click.option("--initial", type=Path, default=Path(__file__).parents[1] / "namelists/initial/control.nc")
@click.option("--reference-steps", default=4, show_default=True, help="Timed steps of a reference run.")
@click.option("--reference-warm-up", default=2, show_default=True, help="Steps before those.")
@click.option("--predict-ranks", default=1, help="Time the shares of so many ranks of a reference run in turn.")
@click.option("--set", "extra", default="", help="More namelist entries, such as crm_nx=16.")
@click.option("--unaccelerated", is_flag=True, help="SPCAM3's cloud-model settings, in place of a case's.")
def main(
    parts: tuple[str, ...],
    latitudes: tuple[int, ...],
    initial: Path,
    reference_steps: int,
    reference_warm_up: int,
    predict_ranks: int,
    extra: str,
    unaccelerated: bool,
) -> None:
    """Time the PARTS (default: all) from a spun-up state. `ranks` needs two idle cores and uses the first grid."""
    from nn_tools.regrid import regrid_file

    parts = parts or ("hybrid", "shipped", "reference", "ranks")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_reference_network(root / "network")
        (root / "shipped").symlink_to(TEMPLATES / "networks" / "robust")
        for nlat in latitudes:
            regrid_file(initial, root / f"{nlat}.nc", nlat, 2 * nlat)
            keys = {kind: f"ncdata='../{nlat}.nc', {entries} {extra}" for kind, entries in KEYS.items()}
            keys["reference"] += ", crm_accel_factor=0" if unaccelerated else f", crm_dt={LONG_CLOUD_STEP}"
            for part in parts:
                if part == "ranks" and nlat != latitudes[0]:
                    continue
                print(f"{part}, {nlat}x{2 * nlat}", flush=True)
                if part == "ranks":
                    report_ranks(root, keys["reference"], 3 * reference_steps)
                elif part != "reference":
                    report_start(root, keys[part])
                    report_steps(root, keys[part], 2 * nlat**2, warm_up=2, steps=48)
                else:
                    # Kernels load in the first step, so start-up is timed with a step of the smallest grid.
                    if nlat == 16:
                        report_start(root, keys[part])
                    report_steps(root, keys[part], 2 * nlat**2, reference_warm_up, reference_steps, predict_ranks)


if __name__ == "__main__":
    main()
