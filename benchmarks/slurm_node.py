"""A private one-node Slurm on loopback, from Debian's slurm-wlm and munge. It needs root."""

import ipaddress
import os
import socket
from contextlib import ExitStack, contextmanager

import psutil

from benchmarks.cluster_trials import check_loopback, daemon, free_ports, output, wait_for

KIND, KEEP_QUEUED = "slurm", "--hold"
# The node claims more than it has, so that all jobs start at once.
CONFIGURATION = """\
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=64 RealMemory=500000
PartitionName=trial Nodes={host} Default=YES State=UP
"""


def queued():
    return output("squeue", "--noheader", "--array", "--format=%i").split()


def submit_array(fit):
    return output("sbatch", "--parsable", fit / "array.slurm")


def requeue(job, index):
    output("scontrol", "requeue", f"{job}_{index}")


def cancel(job):
    output("scancel", job)


def let_start(job):
    output("scontrol", "release", job)


def processes(job):
    rows = output("scontrol", "listpids", job).splitlines()[1:]
    return [psutil.Process(pid) for row in rows if (pid := int(row.split()[0])) > 0]


@contextmanager
def running(folder):
    """Run the daemons with their files in `folder`, and point the Slurm commands at them."""
    host = socket.gethostname().partition(".")[0]
    # Slurm binds the address of the host's name, whatever NodeAddr says.
    if not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
        raise SystemExit(f"{host} must resolve to a loopback address, in /etc/hosts.")
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    ports = free_ports(2)
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder, ports=ports))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    output("mungekey", "--create", f"--keyfile={folder}/munge.key")
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    with ExitStack() as stack:
        paths = (f"--{option}={folder}/munge.{ending}" for option, ending in files.items())
        stack.enter_context(daemon(folder, "munged", "--foreground", *paths))
        wait_for((folder / "munge.socket").exists, 10)
        daemons = [stack.enter_context(daemon(folder, d, "-D")) for d in ("slurmctld", "slurmd")]
        wait_for(lambda: output("sinfo", "--noheader", "--format=%T") == "idle", 60)
        check_loopback(daemons)
        print(output("sinfo", "--version"))
        try:
            yield
        finally:
            if jobs := queued():
                output("scancel", *jobs)
                wait_for(lambda: not queued(), 60)
