"""Running an experiment's missing tasks: all of them on this machine, or one array element's on a node."""

import os
import signal
import socket
from collections import Counter
from collections.abc import Callable

from case_scripts.experiment import job_arrays
from case_scripts.experiment.checks import check_experiment
from case_scripts.experiment.pool import Pool
from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import Task
from case_scripts.processes import usable_cores
from case_scripts.site import read_site
from hybridcam.errors import Refusal
from hybridcam.locks import is_locked, locked

RUN_LOCK = ".run.lock"  # holds the machine and process number of a local run

UNASKED_CORE_HOURS = 3

type Failures = dict[str, str]  # the cause, by task


def _visible_gpus() -> list[str]:
    return [device for device in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if device]


def outdated_work(experiment: Experiment) -> str:
    """What going on would set aside, in words; empty if that is too little to ask about."""
    stakes = experiment.at_stake()
    if (hours := sum(stakes.values()) / 3600) <= UNASKED_CORE_HOURS:
        return ""
    counts = ", ".join(f"{count:,} {stage}" for stage, count in Counter(task.stage for task in stakes).items())
    return (
        f"Changes since the last run outdate up to {hours:,.0f} core-hours of work ({counts}), beginning with "
        f"{next(iter(stakes)).key}. It would be moved to superseded/ and done again."
    )


def run_here(experiment: Experiment, cores: int | None, announce: Callable[[list[Task]], None]) -> Failures | None:
    """None if nothing was missing."""
    with locked(experiment.folder / RUN_LOCK, f"{experiment.folder} is being run by another process") as lock:
        os.ftruncate(lock, 0)
        os.write(lock, f"{socket.gethostname()} {os.getpid()}\n".encode())
        if not (tasks := experiment.to_do()):
            return None
        check_experiment(experiment.folders)
        announce(experiment.missing())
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
    records.refresh()
    return pool.failures, [task.key for task in tasks if not records.is_finished(task)]
