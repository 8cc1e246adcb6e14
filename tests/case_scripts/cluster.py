"""A private one-node Slurm on loopback, for the tests. Needs root, and Debian's slurmctld, slurmd and munge."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.case_scripts.support import wait_for


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def configuration(folder):
    controller_port, node_port = free_ports(2)
    machine = socket.gethostname().partition(".")[0]
    settings = {
        "ClusterName": "hybridcam",
        "SlurmctldHost": f"{machine}(127.0.0.1)",
        "SlurmctldPort": controller_port,
        "SlurmdPort": node_port,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        # A requeued job waits for its credential to expire.
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "ProctrackType": "proctrack/linuxproc",  # needs no control groups
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "MaxArraySize": 4,
        "MailProg": "/bin/true",
        "NodeName": f"{machine} NodeAddr=127.0.0.1 CPUs=2",
        "PartitionName": "test Nodes=ALL Default=YES",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


@contextmanager
def _daemon(folder, environment, *command):
    with (folder / f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def one_node_slurm():
    """Yield the value of SLURM_CONF for the running cluster."""
    with tempfile.TemporaryDirectory(prefix="slurm-") as name, ExitStack() as daemons:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "spool").mkdir()
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(configuration(folder))
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": os.environ["PATH"] + ":/usr/sbin"}
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        daemons.enter_context(_daemon(folder, environment, *munged))
        wait_for((folder / "munge.socket").exists, seconds=30)
        for program in ("slurmctld", "slurmd"):
            daemons.enter_context(_daemon(folder, environment, program, "-D"))

        def ask(*command):
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()

        wait_for(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", seconds=90, pause=0.5)
        try:
            yield environment["SLURM_CONF"]
        finally:
            ask("scancel", "--partition=test")
            wait_for(lambda: not ask("squeue", "--noheader"), seconds=90, pause=0.5)
