"""The commands that set up and watch the paper's study, and the number of files that it ends with.

Run as `./run python -m benchmarks.workflow SMOKE`, where SMOKE is a finished smoke experiment. Its coupled runs and
networks stand for the paper's, whose files are larger but no more numerous.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.yardstick import yardstick_seconds
from case_scripts.experiment.records import FORMAT
from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import Task

REPEATS = 3


def report_time(label: str, *commands: list[object]) -> None:
    """The best of some equivalent commands, with start-up and child processes."""
    times = []
    for words in commands:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        subprocess.run([sys.executable, "-m", "case_scripts", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append((after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.monotonic() - start))
    print(f"{label:<34}{min(cpu for cpu, _ in times):6.2f} s CPU{min(wall for _, wall in times):7.2f} s wall")


def entries_of(experiment: Experiment, task: Task) -> int:
    """Files and folders: the task's record and log, and all of its outputs."""
    return 2 + sum(1 + len(list((experiment.folder / name).rglob("*"))) for name in task.outputs)


def fill_with_records(paper: Experiment, smoke: Experiment) -> None:
    """Make every task look finished, with a real record of its stage."""
    examples = {task.stage: smoke.records.read(task) for task in smoke.tasks.values()}
    for task in paper.tasks.values():
        paper.records.path(task.key).parent.mkdir(parents=True, exist_ok=True)
        unread = {"inputs": dict.fromkeys(task.inputs), "measures": dict.fromkeys(task.measures)}
        FORMAT.write(
            paper.records.path(task.key),
            examples[task.stage] | unread | {"settings": task.settings, "steps": task.steps},
        )
        for name in task.outputs:
            (paper.folder / name).mkdir(parents=True, exist_ok=True)


def main(smoke: Experiment) -> None:
    print(f"yardstick {yardstick_seconds() * 1e6:.1f} us")
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary) / f"paper{number}" for number in range(REPEATS)]
        report_time("--help", *[["--help"]] * REPEATS)
        report_time("init", *(["experiment", "init", folder, "--preset", "paper", "--slurm"] for folder in folders))
        report_time("submit --dry-run", *(["experiment", "submit", folder, "--dry-run"] for folder in folders))
        report_time("status, nothing done", *(["experiment", "status", folder] for folder in folders))
        paper = Experiment(folders[0])
        fill_with_records(paper, smoke)
        report_time("status, all done", *[["experiment", "status", paper.folder]] * REPEATS)
    entries = {task.stage: entries_of(smoke, task) for task in smoke.tasks.values() if "linear" not in task.name}
    print(f"projected files and folders: {sum(entries[task.stage] for task in paper.tasks.values()):,}")
    print(f"estimated disk: {sum(task.disk_bytes for task in paper.tasks.values()) / 1e9:.0f} GB")


if __name__ == "__main__":
    main(Experiment(Path(sys.argv[1])))
