"""A private one-node HTCondor pool on loopback, for an ordinary user, from Debian 13's condor."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.cluster_trials import check_loopback, daemon, free_ports, output, wait_for

KIND, KEEP_QUEUED = "htcondor", "requirements = MY.MayStart =?= True"
#: The node's FileSystemDomain. Jobs come from another, as they do under HTCondor's defaults.
DOMAIN = "node.invalid"
# The node claims more than it has, so that all jobs start at once.
CONFIGURATION = """\
RELEASE_DIR = {release}
LIBEXEC = $(RELEASE_DIR)/libexec/condor
LOCAL_DIR = {folder}
LOCK = $(LOG)
RUN = $(LOG)
DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR, SCHEDD, STARTD
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = False
ENABLE_IPV6 = False
USE_SHARED_PORT = False
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
CONDOR_VIEW_HOST =
FLOCK_TO =
MAIL = /bin/true
SENDMAIL = /bin/true
ENABLE_URL_TRANSFERS = False
DOCKER =
SINGULARITY =
RUNBENCHMARKS = False
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
ALLOW_READ = $(USERNAME)@*
ALLOW_WRITE = $(ALLOW_READ)
ALLOW_DAEMON = $(ALLOW_READ)
ALLOW_NEGOTIATOR = $(ALLOW_READ)
ALLOW_ADMINISTRATOR = $(ALLOW_READ)
FILESYSTEM_DOMAIN = {domain}
NUM_CPUS = 64
MEMORY = 500000
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_CYCLE_DELAY = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 2
"""


def queued():
    return output("condor_q", "-format", "%d.", "ClusterId", "-format", "%d ", "ProcId").split()


def submit_array(fit, *options):
    return output("condor_submit", "-terse", *options, fit / "array.sub").partition(".")[0]


def requeue(job, index):
    output("condor_vacate_job", f"{job}.{index}")


def cancel(job):
    output("condor_rm", job)


def let_start(job):
    output("condor_qedit", job, "MayStart", "True")


def processes(job):
    """Find a worker among our pool's processes, by its name."""
    name = output("condor_q", job, "-autoformat", "JobBatchName")
    family = psutil.Process().children(recursive=True)
    return [each for each in family if each.status() != "zombie" and name in each.cmdline()]


@contextmanager
def running(folder):
    """Run the daemons with their files in `folder`, and point HTCondor's commands at them."""
    if not os.getuid() or not (master := shutil.which("condor_master")):
        raise SystemExit("This needs condor_master on the PATH, and a user other than root.")
    for name in ("log", "spool", "execute"):
        (folder / name).mkdir(parents=True)
    release, (port,) = Path(master).resolve().parents[1], free_ports(1)
    settings = CONFIGURATION.format(release=release, folder=folder, port=port, domain=DOMAIN)
    (folder / "condor_config").write_text(settings)
    os.environ["CONDOR_CONFIG"] = str(folder / "condor_config")
    with daemon(folder, "condor_master", "-f") as process:
        wait_for((folder / "log/.collector_address").exists, 30)
        wait_for(lambda: output("condor_status", "-schedd") and output("condor_status"), 60)
        check_loopback([process, *process.children()])
        print(output("condor_version"))
        os.environ["_CONDOR_FILESYSTEM_DOMAIN"] = "login.invalid"
        try:
            yield
        finally:
            if jobs := queued():
                output("condor_rm", *jobs)
                wait_for(lambda: not queued(), 60)
