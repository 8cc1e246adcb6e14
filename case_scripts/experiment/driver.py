"""Running an experiment's missing tasks: all of them on this machine, or one array element's on a node."""

import os
import signal
import socket
from collections.abc import Callable

from case_scripts.experiment import job_arrays
from case_scripts.experiment.creation import check_experiment
from case_scripts.experiment.pool import Pool
from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import Task
from case_scripts.processes import usable_cores
from case_scripts.site import read_site
from hybridcam.errors import Refusal
from hybridcam.locks import is_locked, locked

RUN_LOCK = ".run.lock"  # holds the machine and process number of a local run

type Failures = dict[str, str]  # the cause, by task


def _visible_gpus() -> list[str]:
    return [device for device in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if device]


def run_here(experiment: Experiment, cores: int | None, announce: Callable[[list[Task]], None]) -> Failures | None:
    """None if nothing was missing."""
    with locked(experiment.folder / RUN_LOCK, f"{experiment.folder} is being run by another process") as lock:
        os.ftruncate(lock, 0)
        os.write(lock, f"{socket.gethostname()} {os.getpid()}\n".encode())
        if not (tasks := experiment.missing()):
            return None
        check_experiment(experiment.folders)
        announce(tasks)
        pool = Pool(experiment, cores or usable_cores(), _visible_gpus())
        pool.run(tasks)
        return pool.failures


def stop_local_run(experiment: Experiment) -> int | None:
    """The process that was asked to stop, if there is one."""
    if not is_locked(experiment.folder / RUN_LOCK):
        return None
    machine, process = (experiment.folder / RUN_LOCK).read_text().split()
    if machine != socket.gethostname():
        raise Refusal(f"{experiment.folder} is being run on {machine}; cancel it there")
    os.kill(int(process), signal.SIGTERM)
    return int(process)


def plan_submission(experiment: Experiment, queue: job_arrays.Queue, dry_run: bool) -> tuple[list[Task], list[str]]:
    """Write the batch scripts. Returns the tasks to submit, and the commands that do it."""
    if not dry_run and is_locked(experiment.folder / RUN_LOCK):
        raise Refusal(f"{experiment.folder} is being run by `hybridcam experiment run`; let that end, or cancel it")
    site = read_site()
    check_experiment(experiment.folders)
    planned = job_arrays.plan(experiment, site, queue)
    return planned.tasks, job_arrays.write_plan(experiment, site, planned, dry_run)


def run_element(experiment: Experiment, name: str, index: int) -> tuple[Failures, list[str]]:
    """Returns the failures, and the tasks that are still not finished."""
    batch, records = job_arrays.Batch.read(experiment, name), experiment.records
    tasks = [experiment.tasks[key] for key in batch.elements[index] if key in experiment.tasks]
    gpus = _visible_gpus() or [str(device) for device in range(batch.gpus)]
    pool = Pool(experiment, batch.cores, gpus, batch.task_cores)
    pool.run([task for task in tasks if task.takes_partial_input or not records.is_finished(task)])
    return pool.failures, [task.key for task in tasks if not records.is_finished(task)]
