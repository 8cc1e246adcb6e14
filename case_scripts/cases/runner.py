"""Checking, building, running and extending a case."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from case_scripts.case import Case, CaseStatus
from case_scripts.cases.disk import require_room
from case_scripts.cases.manifest import namelist_of, update_manifest
from case_scripts.hosts.base import Launch
from case_scripts.namelist import write_namelist
from case_scripts.processes import Interrupted, StopRequest, end_with_parent
from case_scripts.schedulers.scripts import write_case_scripts
from case_scripts.settings import CaseSettings
from case_scripts.site import read_site
from hybridcam.errors import Refusal, describe
from hybridcam.namelist import Namelist
from hybridcam.settings import validated

STOP_GRACE_SECONDS = 600  # a host that ignores SIGTERM this long is killed
# What CAM and MPI print after the line that gives the cause.
ABORT_NOTICE = re.compile(r"^.*(?:ENDRUN IS BEING CALLED|MPI_Abort|={20})", re.MULTILINE | re.IGNORECASE)


def check(case: Case) -> Namelist:
    """Bring the manifest and run/atm_in up to date, and refuse whatever would stop the run."""
    if not case.host.has_begun():
        case.host.check_size()
    update_manifest(case)
    namelist = namelist_of(case)
    write_namelist(case.folder / "run" / "atm_in", namelist)
    case.host.check(namelist)
    return namelist


def build(case: Case) -> None:
    with case.lock():
        check(case)
        case.host.build()
        case.note("built")


def extend(case: Case, steps: int, *, must_fit: bool = False) -> Case:
    with case.lock():
        if case.host.progress().crash is not None:
            raise Refusal(f"{case.folder} has crashed, so it cannot be extended")
        values = case.settings.model_dump() | {"steps": case.settings.steps + steps}
        longer = Case(case.folder, validated(CaseSettings, values, case.folder))
        if must_fit:
            require_room(longer)
        longer.save_settings()
        longer.note("extended", f"to {longer.settings.steps} steps")
    return longer


def _command(case: Case, launch: Launch, ranks: int) -> list[str]:
    if ranks == 1 and not launch.always_mpi:
        return launch.command
    launcher = case.settings.launcher or read_site().launcher
    return [word.replace("{ranks}", str(ranks)) for word in shlex.split(launcher)] + launch.command


def _run_host(
    case: Case, launch: Launch, ranks: int, lock: int, stop: StopRequest, watch: Callable[[int], None]
) -> int:
    """Run the host to its end and return its exit status. It inherits the case's lock, and ends if we do."""
    search_path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    with case.host.log.open("ab") as log, (launch.stdin or Path(os.devnull)).open("rb") as stdin:
        process = subprocess.Popen(
            _command(case, launch, ranks),
            cwd=case.host.run_folder,
            env={**os.environ, "PATH": search_path, **launch.environment},
            stdin=stdin,
            stdout=log,
            stderr=subprocess.STDOUT,
            pass_fds=[lock],
            process_group=0,  # Ctrl-C reaches it through us alone
            preexec_fn=partial(end_with_parent, os.getpid()),
        )
    deadline = None
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(timeout=0.5)
            watch(case.host.progress().steps_done)
            if stop and deadline is None:
                process.terminate()
                deadline = time.monotonic() + STOP_GRACE_SECONDS
            elif deadline and time.monotonic() > deadline:
                os.killpg(process.pid, signal.SIGKILL)
    finally:
        process.terminate()


def _failure(case: Case, exit_status: int, log_start: int) -> str:
    with case.host.log.open("rb") as log:
        log.seek(max(log_start, log.seek(0, os.SEEK_END) - 20_000))
        tail = log.read().decode(errors="replace")
    last_line = ABORT_NOTICE.split(tail)[0].strip().rpartition("\n")[2].strip()
    if exit_status < 0:
        return f"the host was ended by signal {-exit_status}; see {case.host.log}"
    return f"the host ended with status {exit_status}: {last_line} (see {case.host.log})"


def run(
    case: Case,
    ranks: int | None = None,
    stop_after: int | None = None,
    watch: Callable[[int], None] = lambda steps_done: None,
    patience: float = 2,
) -> CaseStatus:
    """Build if need be, then start or resume. A crash is a result; a failure raises Refusal."""
    ranks = case.host.usable_ranks(ranks)
    with case.lock(patience) as lock, StopRequest() as stop:
        before = case.host.progress()
        if before.crash is None and before.steps_done < case.settings.steps:
            namelist = check(case)
            case.note("run started", f"on {socket.gethostname()}, {ranks} rank(s), after step {before.steps_done}")
            try:
                case.host.build()
                log_start = case.host.log.stat().st_size if case.host.log.exists() else 0
                exit_status = _run_host(case, case.host.launch(namelist, stop_after), ranks, lock, stop, watch)
                after = case.host.progress()
                finished = after.crash is not None or after.steps_done >= case.settings.steps
                # SPCAM3 can abort while closing down, after all its files are complete.
                arrived = stop_after is not None and after.steps_done >= before.steps_done + stop_after
                if exit_status and not (finished or arrived or stop):
                    raise Refusal(f"{case.folder} failed: {_failure(case, exit_status, log_start)}")
            except (Refusal, OSError) as error:
                with suppress(OSError):  # a full disk must not hide the cause
                    case.note("run failed", describe(error))
                raise
            outcome = "crashed" if after.crash is not None else "completed" if finished else "stopped"
            case.note(f"run {outcome}", f"at step {after.steps_done}")
            if stop and not finished:
                raise Interrupted(f"{case.folder} stopped at step {after.steps_done}; run it again to resume")
    return case.status()


def prepare(case: Case) -> None:
    """Make the case ready for the queue: check it, build it, and write its batch script."""
    now = case.status()
    if now.state in ("completed", "crashed"):
        raise Refusal(f"{case.folder} has {now}, so there is nothing to run")
    build(case)
    write_case_scripts(case, ["case.run"])
