"""Small tasks for workers to import, and stand-ins for the batch systems' commands."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import BadStatusLine, HTTPConnection
from pathlib import Path

from n3fit.errors import InputError


def square(x, context):
    logging.getLogger("n3fit.test").info("Said by all.")
    for step in range(3):
        context.report((x, step))
    return x * x


def environment(_, context):
    return Path.cwd(), os.environ.get("N3FIT_PATH"), context.cores


def process_id(_, context):
    return os.getpid()


def die(task, context):
    """Kill the worker on this task's first `deaths` attempts, and count all attempts."""
    tally, deaths = task
    with tally.open("a") as stream:
        stream.write("x")
    if len(tally.read_text()) <= deaths:
        os.kill(os.getpid(), signal.SIGKILL)
    return len(tally.read_text())


def wait_or_die(task, context):
    folder, waits = task
    tally = folder / "tally"
    if waits:
        (folder / "waiting").touch()
        wait_for(lambda: tally.exists() and len(tally.read_text()) > 1, timeout=20)
    else:
        wait_for((folder / "waiting").exists)
    return len(tally.read_text()) if waits else die((tally, 1), context)


def fail(error, context):
    raise error


def refuse(_, context):
    raise InputError("card.yml: fix it.")


def work_until_stopped(saved, context):
    try:
        while True:
            context.report(os.getpid())
            time.sleep(0.02)
    finally:
        saved.write_text("saved")


def hang_on_exit(_, context):
    sys.modules["n3fit.cluster.worker"].SHUTDOWN_TIMEOUT = 0.1
    threading.Thread(target=time.sleep, args=[60], daemon=False).start()
    return os.getpid()


def wait_for(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def check_no_page(port):
    with (
        closing(HTTPConnection("127.0.0.1", port, timeout=5)) as browser,
        suppress(ConnectionError, BadStatusLine),
    ):
        browser.request("GET", "/health")
        raise AssertionError(f"Port {port} answers with status {browser.getresponse().status}.")


#: It keeps the script, starts it as the batch system would, and gives its process as the job's id.
_SUBMIT = """#!{python}
import pathlib, re, shlex, subprocess, sys
text, folder = pathlib.Path(sys.argv[-1]).read_text(), pathlib.Path(sys.argv[0]).parent
earlier = len(list(folder.glob("*.job")))
if (folder / "refuse").exists() or ((folder / "two only").exists() and earlier > 1):
    sys.exit("error: invalid partition")
is_held = (folder / "hold").exists() or ((folder / "two only").exists() and earlier)
command = ["sleep", "60"] if is_held else ["bash", "-c", text]
if not is_held and (condor := re.search('(?m)^Arguments = "-c \\'(.*)\\'"$', text)):
    command[-1] = condor[1].replace("''", "'").replace('""', '"').replace("$(DOLLAR)", "$")
quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
job = subprocess.Popen(command, start_new_session=True, cwd="/", **quiet).pid
(folder / f"{{job}}.job").write_text(text)
print(f"submitted to cluster {{job}}")
"""
_CANCEL = '#!/bin/bash\njob=${!#}; touch "${0%/*}/${job%.0}.cancelled"; kill -9 -- "-${job%.0}"\n'
_LIST = """#!/bin/bash
cd "${0%/*}"; echo "$@" > listing; [ -e down ] && exit 1
for job in *.job; do [ -e "${job%.job}.cancelled" ] || echo "${job%.job}"; done
"""


def write_batch_commands(folder):
    folder.mkdir()
    for names, text in (
        (("sbatch", "qsub", "condor_submit"), _SUBMIT.format(python=sys.executable)),
        (("scancel", "qdel", "condor_rm"), _CANCEL),
        (("squeue", "qselect", "condor_q"), _LIST),
    ):
        for name in names:
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
