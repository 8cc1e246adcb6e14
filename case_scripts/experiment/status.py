"""How far an experiment has come, and what the rest will cost."""

import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from case_scripts.experiment.study import Experiment
from case_scripts.experiment.tasks import FINISHED, STAGES, Task

COUNTS = ("done", "crashed", "skipped", "running", "queued", "failed", "waiting")
FAILURES_SHOWN = 10


def status_of(experiment: Experiment, queued: Mapping[str, str]) -> dict[str, Any]:
    """`queued` maps the key of each task that a job in the queue holds to that job's Slurm state."""
    stages: dict[str, dict[str, Any]] = {
        stage: {"total": 0, **dict.fromkeys(COUNTS, 0), "seconds": 0.0, "logs": str(experiment.folder / "logs" / stage)}
        for stage in STAGES
    }
    failures = []
    experiment.records.refresh()
    for key, task in experiment.tasks.items():
        record = experiment.records.read(task)
        state = record["state"]
        if key in queued and state not in (*FINISHED, "running"):
            # Some file systems do not show one node's locks to another.
            if queued[key] == "RUNNING" and state == "failed":
                state = "running" if record.get("lost") else state
            else:
                state = "queued"
        counts = stages[task.stage]
        counts["total"] += 1
        counts[state] += 1
        counts["seconds"] = round(counts["seconds"] + record["seconds"], 2)
        if state == "failed":
            failures.append({"task": key, "message": record["message"], "log": str(experiment.records.log(task))})
    report = experiment.folder / "report.html"
    return {
        "title": experiment.design.title,
        "complete": all(sum(counts[state] for state in FINISHED) == counts["total"] for counts in stages.values()),
        "stages": stages,
        "failures": failures,
        "logs": str(experiment.folder / "logs"),
        "report": str(report) if report.exists() else None,
    }


def status_text(status: dict[str, Any]) -> str:
    columns = ("total", *COUNTS)
    lines = [f"{'stage':<10}" + "".join(f"{name:>9}" for name in columns) + f"{'task time':>12}"]
    for stage, counts in status["stages"].items():
        seconds = round(counts["seconds"])
        clock = f"{seconds // 3600}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"
        lines.append(f"{stage:<10}" + "".join(f"{counts[name]:>9}" for name in columns) + f"{clock:>12}")
    failures = status["failures"]
    lines += [f"{failure['task']} failed: {failure['message']}" for failure in failures[:FAILURES_SHOWN]]
    if len(failures) > FAILURES_SHOWN:
        lines.append(f"... and {len(failures) - FAILURES_SHOWN} more failures; --json lists all")
    lines.append(f"Logs: {status['logs']}/<stage>/")
    if status["report"]:
        lines.append(f"Report{'' if status['complete'] else ' (not of the whole experiment)'}: {status['report']}")
    return "\n".join(lines)


def estimate_text(experiment: Experiment, tasks: Sequence[Task]) -> str:
    def line(name: str, members: Sequence[Task]) -> str:
        hours = sum(task.core_seconds for task in members) / 3600
        return f"{name:<10}{len(members):>7,}{hours:>12,.2f}{sum(task.disk_bytes for task in members) / 1e9:>10,.2f}"

    lines = [f"{'to do':<10}{'tasks':>7}{'core-hours':>12}{'disk, GB':>10}"]
    lines += [line(stage, members) for stage in STAGES if (members := [task for task in tasks if task.stage == stage])]
    lines += [line("in all", tasks), "These are estimates, for training on CPUs and for runs that all survive."]
    free = shutil.disk_usage(experiment.folder).free
    if free < sum(task.disk_bytes for task in tasks):
        lines.append(f"Warning: only {free / 1e9:,.1f} GB are free in {experiment.folder}.")
    return "\n".join(lines)
