"""A real Slurm of one node, in a network namespace of its own. Needs root."""

import os
import shlex
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support import write
from tests.support.nightly_harness import tool, wait_for

CLIENTS = ("sbatch", "squeue", "scancel", "sinfo", "scontrol")


@contextmanager
def single_node():
    """Yields the variables with which the client commands reach it."""
    assert os.geteuid() == 0, "this test needs root, for slurmd and a network namespace"
    names = (*CLIENTS, "munged", "mungekey", "slurmctld", "slurmd", "unshare", "nsenter", "ip")
    programs = {name: tool(name, "/usr/sbin") for name in names}
    with ExitStack() as stack:
        # Short, for the socket's path, and open to all, as munged demands.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        directory.chmod(0o755)
        variables = {
            "SLURM_CONF": str(_configure(directory)),
            "PATH": f"{directory}/bin:{os.environ['PATH']}",
        }
        env = {**os.environ, **variables}

        def start(*command):
            log = stack.enter_context(open(directory / "daemons.log", "ab"))
            daemon = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
            return daemon

        # Without a second address Slurm cannot resolve even 127.0.0.1.
        ip = programs["ip"]
        network = (
            f"{ip} link set lo up; {ip} addr add 127.0.0.2/8 dev lo; touch {directory}/up; exec sleep 1d"
        )
        holder = start(programs["unshare"], "--net", "sh", "-ec", network)
        wait_for((directory / "up").exists)
        inside = [programs["nsenter"], f"--net=/proc/{holder.pid}/ns/net"]
        for name in CLIENTS:
            write(
                directory, {f"bin/{name}": f'#!/bin/sh\nexec {shlex.join([*inside, programs[name]])} "$@"\n'}
            )
        subprocess.run([programs["mungekey"], "-c", "-k", directory / "key-file"], check=True)
        files = [f"--{name}={directory}/{name}" for name in ("key-file", "socket", "pid-file", "seed-file")]
        start(programs["munged"], "-F", *files)
        wait_for((directory / "socket").exists)
        start(*inside, programs["slurmctld"], "-D")
        start(*inside, programs["slurmd"], "-D")
        wait_for(lambda: b"idle\n" in subprocess.run(["sinfo", "-ho%t"], env=env, capture_output=True).stdout)
        yield variables


def _configure(directory):
    host = socket.gethostname().partition(".")[0]
    for name in ("state", "spool"):
        (directory / name).mkdir()
    settings = f"""
        ClusterName=test
        SlurmctldHost={host}(127.0.0.1)
        SlurmUser=root
        AuthInfo=socket={directory}/socket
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
        NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=2000
        PartitionName=main Nodes=ALL Default=YES
        PartitionName=short Nodes=ALL MaxTime=10
        PartitionName=closed Nodes=ALL State=DOWN
    """
    return write(directory, {"slurm.conf": settings}) / "slurm.conf"
