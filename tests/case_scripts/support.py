"""Calling the programs as a user does, and comparing what they leave behind."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import netCDF4
import numpy as np

BIN = Path(sys.executable).parent
AWKWARD = """a b 'c' "d" $HOME %j %% `id` ;é,#"""


def call(*words, status=0, **options):
    """Run a command, check its exit status, and return all that it printed."""
    result = subprocess.run(
        [str(word) for word in words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert "Traceback" not in result.stdout, result.stdout
    assert result.returncode == status, result.stdout
    return result.stdout


def hybridcam(*words, **options):
    return call(BIN / "hybridcam", *words, **options)


def start(*words, **options):
    return subprocess.Popen([str(word) for word in (BIN / "hybridcam", *words)], start_new_session=True, **options)


def wait_for(condition, seconds=600, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value


def processes_in(folder):
    """The processes whose working folder is inside `folder`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if (entry / "cwd").readlink().is_relative_to(folder) and int(entry.name) != os.getpid():
                found.append(int(entry.name))
        except OSError:
            continue
    return found


def steps_done(case):
    path = case / "run" / "status.json"
    return json.loads(path.read_text())["steps_done"] if path.exists() else 0


def history(case):
    """Every number of every history tape."""
    values = {}
    for path in sorted((case / "run").glob("*.cam2.h?.*.nc")):
        with netCDF4.Dataset(path) as dataset:
            for name, variable in dataset.variables.items():
                if np.issubdtype(variable.dtype, np.number):
                    values[path.name.partition(".cam2.")[2], name] = np.asarray(variable[...]).tobytes()
    assert values
    return values


def results(experiment):
    """Every task's state and result."""
    records = {path.relative_to(experiment): json.loads(path.read_text()) for path in experiment.glob("tasks/*/*.json")}
    return {str(name): (record["state"], record["result"]) for name, record in records.items()}


def forget(experiment, *keys):
    """Make tasks missing again, as if they had never been started."""
    for key in keys:
        (experiment / "tasks" / f"{key}.json").unlink()


def queue():
    """Job number, name and state of each array element in the test cluster's queue."""
    return [line.split() for line in call("squeue", "--noheader", "--array", "--format=%F %j %T").splitlines()]


def wait_for_empty_queue():
    wait_for(lambda: not queue(), seconds=1500, pause=1)
