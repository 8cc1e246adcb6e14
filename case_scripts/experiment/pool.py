"""Running tasks on this machine's cores, each as soon as what it needs is there."""

import multiprocessing
import os
import signal
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from case_scripts.experiment.actions import LOCK_PATIENCE
from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import STAGES, Allowance, Task
from case_scripts.processes import Interrupted, StopRequest, end_with_parent
from hybridcam.constants import ONE_THREAD
from hybridcam.errors import Refusal, describe
from hybridcam.locks import locked
from hybridcam.progress import ProgressBar

_worker: dict[str, Any] = {}  # in a worker process: its experiment, and where it tells its progress


def _start_worker(folder: Path, share: Any, parent: int) -> None:
    os.setpgrp()  # Ctrl-C goes to the parent alone, which passes it on once
    end_with_parent(parent)
    _worker.update(folder=folder, share=share, parent=parent)


def _work(key: str, fingerprint: str, cores: int) -> None:
    if "experiment" not in _worker:
        _worker["experiment"] = Experiment(_worker["folder"])
    experiment = _worker["experiment"]
    task = experiment.tasks.get(key)
    if task is None or task.fingerprint != fingerprint:
        raise Refusal("experiment.toml changed during the run; run it again")
    log = experiment.records.log(task)
    log.parent.mkdir(parents=True, exist_ok=True)

    try:
        with locked(log, "another process is doing this task", LOCK_PATIENCE), log.open("a") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            allowance = Allowance(cores, lambda share: setattr(_worker["share"], "value", min(share, 1)))
            experiment.records.perform(task, allowance)
    finally:
        if os.getppid() != _worker["parent"]:  # nobody is left to end this worker
            os._exit(1)


class _Worker:
    """One process, kept from task to task so that libraries load once. Its death fails no other task."""

    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        context = multiprocessing.get_context("spawn")
        self.share = context.RawValue("d", 0)
        self.pool = ProcessPoolExecutor(1, context, _start_worker, (folder, self.share, os.getpid()))
        os.environ.update(environment)  # read by the libraries of the process that starts on the next line
        self.pid: Future[int] = self.pool.submit(os.getpid)

    def stop(self, number: signal.Signals) -> bool:
        if self.pid.done() and not self.pid.exception():
            try:
                os.kill(self.pid.result(), number)
            except ProcessLookupError:
                return True
        return self.pid.done()


class Pool:
    """`gpus` lists the devices to deal out to the workers; `task_cores` is what every task gets, if that is fixed."""

    def __init__(self, experiment: Experiment, cores: int, gpus: Sequence[str] = (), task_cores: int = 0) -> None:
        self.experiment, self.cores, self.gpus, self.task_cores = experiment, cores, list(gpus), task_cores
        self.failures: dict[str, str] = {}
        self._idle: list[_Worker] = []
        self._running: dict[Future[None], tuple[Task, _Worker, int]] = {}
        self._devices: dict[_Worker, str] = {}

    def _new_worker(self) -> _Worker:
        environment = ONE_THREAD | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
        if self.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = min(self.gpus, key=list(self._devices.values()).count)
        worker = _Worker(self.experiment.folder, environment)
        self._devices[worker] = environment.get("CUDA_VISIBLE_DEVICES", "")
        return worker

    def _start_ready(self, waiting: list[Task], unsettled: set[Task], lacking: set[Task]) -> None:
        """Start what can start, and drop what never can because something that it needs has failed."""
        free = self.cores - sum(cores for _, _, cores in self._running.values())
        parallel = sum(task.max_cores > 1 and task.stage == "reference" for task in unsettled)
        for task in list(waiting):
            if free <= 0:
                break
            if not task.takes_partial_input and not lacking.isdisjoint(task.needs):
                waiting.remove(task)
                unsettled.remove(task)
                lacking.add(task)
            elif unsettled.isdisjoint(task.needs):
                cores = self.task_cores or max(1, min(task.max_cores, self.cores // max(parallel, 1)))
                if cores > free:
                    break
                worker = self._idle.pop() if self._idle else self._new_worker()
                worker.share.value = 0
                self._running[worker.pool.submit(_work, task.key, task.fingerprint, cores)] = task, worker, cores
                waiting.remove(task)
                free -= cores

    def _collect(self, future: Future[None], stopping: bool) -> tuple[Task, bool]:
        """The task that has ended, and whether it succeeded."""
        task, worker, _ = self._running.pop(future)
        error = future.exception()
        if isinstance(error, BrokenProcessPool):
            del self._devices[worker]
            error = Refusal("its process was killed, perhaps for lack of memory")
        else:
            self._idle.append(worker)
        if error and not stopping:
            self.failures[task.key] = describe(error) if isinstance(error, Refusal | OSError) else repr(error)
        return task, error is None

    def run(self, tasks: Sequence[Task]) -> None:
        """Do the tasks. Those that fail are noted in `failures`; those that lack an input are left alone."""
        waiting = sorted(tasks, key=lambda task: (STAGES.index(task.stage), -task.core_seconds))
        unsettled = set(tasks)
        self.experiment.records.refresh()
        outside = {need for task in tasks for need in task.needs} - unsettled
        lacking = {need for need in outside if not self.experiment.records.is_finished(need)}
        total, done, ended = sum(task.core_seconds for task in tasks), 0.0, 0
        signalled: set[tuple[_Worker, int]] = set()
        with StopRequest() as stop, ProgressBar("") as bar:
            while self._running or (waiting and not stop):
                if stop:  # a second Ctrl-C does not wait for checkpoints
                    number = signal.SIGKILL if stop.interrupts > 1 else signal.SIGTERM
                    for _, worker, _ in self._running.values():
                        if (worker, number) not in signalled and worker.stop(number):
                            signalled.add((worker, number))
                else:
                    self._start_ready(waiting, unsettled, lacking)
                for future in wait(self._running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    task, succeeded = self._collect(future, bool(stop))
                    unsettled.remove(task)
                    done, ended = done + task.core_seconds * succeeded, ended + succeeded
                    if not succeeded:
                        lacking.add(task)
                    if task.key in self.failures:
                        bar.say(f"{task.key} failed: {self.failures[task.key]}")
                active = list(self._running.values())
                stages = ", ".join(dict.fromkeys(task.stage for task, _, _ in active))
                bar.relabel(f"{ended}/{len(tasks)} tasks {stages}")
                now = done + sum(task.core_seconds * worker.share.value for task, worker, _ in active)
                bar(now, total)
            for worker in self._idle:
                worker.stop(signal.SIGKILL)  # they hold nothing, and TensorFlow is slow to unload
                worker.pool.shutdown()
            if stop:
                raise Interrupted(f"Stopped with {len(tasks) - ended} tasks to go. The same command continues.")
