"""Real Slurm clusters of one node each, in a network namespace of their own. Needs root."""

import os
import shlex
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import write
from tests.support.nightly_harness import tool, wait_for

CLIENTS = ("sbatch", "squeue", "scancel", "sinfo", "scontrol", "sacct")


@contextmanager
def single_node(settings=""):
    """A cluster without accounting. Yields the variables with which the client commands reach it."""
    with _site() as site:
        yield site.start_cluster("test", 6817, settings)


@contextmanager
def two_clusters(settings=""):
    """The default cluster `test` and the cluster `far`, which share an accounting database."""
    with _site() as site:
        settings += site.start_accounting()
        site.start_cluster("far", 6827, settings)
        variables = site.start_cluster("test", 6817, settings)
        wait_for(lambda: "idle\n" in site.ask(variables, "sinfo", "--clusters=far", "-ho%t"))
        yield variables


@contextmanager
def _site():
    assert os.geteuid() == 0, "this test needs root, for slurmd and a network namespace"
    with ExitStack() as stack:
        yield _Site(stack)


def _program(name):
    return tool(name, "/usr/sbin")


class _Site:
    """The network, the client commands and the munge daemon that the clusters share."""

    def __init__(self, stack):
        self.stack, self.host = stack, socket.gethostname().partition(".")[0]
        # Short, for the socket's path, and open to all, as munged demands.
        self.directory = directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        directory.chmod(0o755)
        # Without a second address Slurm cannot resolve even 127.0.0.1.
        ip = _program("ip")
        network = (
            f"{ip} link set lo up; {ip} addr add 127.0.0.2/8 dev lo; touch {directory}/up; exec sleep 1d"
        )
        holder = self.start(_program("unshare"), "--net", "sh", "-ec", network)
        wait_for((directory / "up").exists)
        self.inside = [_program("nsenter"), f"--net=/proc/{holder.pid}/ns/net"]
        for name in CLIENTS:
            command = shlex.join([*self.inside, _program(name)])
            write(directory, {f"bin/{name}": f'#!/bin/sh\nexec {command} "$@"\n'})
        subprocess.run([_program("mungekey"), "-c", "-k", directory / "key-file"], check=True)
        files = [f"--{name}={directory}/{name}" for name in ("key-file", "socket", "pid-file", "seed-file")]
        self.start(_program("munged"), "-F", *files)
        wait_for((directory / "socket").exists)

    def start(self, *command, **variables):
        log = self.stack.enter_context(open(self.directory / "daemons.log", "ab"))  # noqa: SIM115
        env = {**os.environ, **variables}
        daemon = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        self.stack.callback(daemon.wait)
        self.stack.callback(daemon.terminate)
        return daemon

    def ask(self, variables, *command):
        return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True).stdout

    def start_accounting(self):
        """Returns the settings with which a cluster uses it."""
        directory = self.directory / "accounting"
        settings = f"""
            AuthInfo=socket={self.directory}/socket
            DbdHost=localhost
            SlurmUser=root
            PidFile={directory}/slurmdbd.pid
            StorageType=accounting_storage/mysql
            StorageHost=127.0.0.1
        """
        write(directory, {"slurmdbd.conf": settings, "slurm.conf": ""})
        (directory / "slurmdbd.conf").chmod(0o600)
        (directory / "data").mkdir()
        files = [f"--datadir={directory}/data", f"--socket={directory}/socket"]
        flags = ["--no-defaults", "--user=root", "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0"]
        self.start(*self.inside, _program("mariadbd"), *flags, *files)
        wait_for((directory / "socket").exists)
        self.start(*self.inside, _program("slurmdbd"), "-D", SLURM_CONF=str(directory / "slurm.conf"))
        wait_for(lambda: ":6819 " in self.ask({}, *self.inside, _program("ss"), "-ltn"))
        return f"""
            AccountingStorageType=accounting_storage/slurmdbd
            AccountingStorageHost=127.0.0.1
            AccountingStoragePass={self.directory}/socket
        """

    def start_cluster(self, name, port, more_settings):
        directory = self.directory / name
        for each in ("state", "spool"):
            (directory / each).mkdir(parents=True)
        settings = f"""
            ClusterName={name}
            SlurmctldHost={self.host}(127.0.0.1)
            SlurmctldPort={port}
            SlurmdPort={port + 1}
            SlurmUser=root
            AuthInfo=socket={self.directory}/socket
            StateSaveLocation={directory}/state
            SlurmdSpoolDir={directory}/spool
            SlurmctldPidFile={directory}/slurmctld.pid
            SlurmdPidFile={directory}/slurmd.pid
            ProctrackType=proctrack/linuxproc
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            SlurmdParameters=config_overrides
            NodeName={self.host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000
            PartitionName=main Nodes=ALL Default=YES
            PartitionName=short Nodes=ALL MaxTime=10
            PartitionName=closed Nodes=ALL State=DOWN
            {more_settings}
        """
        variables = {
            "SLURM_CONF": str(write(directory, {"slurm.conf": settings}) / "slurm.conf"),
            "PATH": f"{self.directory}/bin:{os.environ['PATH']}",
        }
        self.start(*self.inside, _program("slurmctld"), "-D", **variables)
        self.start(*self.inside, _program("slurmd"), "-D", **variables)
        wait_for(lambda: "idle\n" in self.ask(variables, "sinfo", "-ho%t"))
        return variables
