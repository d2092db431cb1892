"""Try both routes onto a cluster on a real one-node HTCondor pool, with the tests' toy world.

Run `python -m benchmarks.htcondor_trial NEW_FOLDER` from the checkout, as any user but root, whose
jobs HTCondor refuses. It needs HTCondor's daemons: Debian 13's condor has them, conda-forge's not.
"""

from pathlib import Path

from benchmarks import htcondor_node
from benchmarks.cluster_trials import TRIALS, main, output, wait_for
from n3fit.cluster import JobRequest, array_scripts


def domains(node):
    """Submit from the node's file-system domain and from another, and once without transfers."""
    Path("logs").mkdir()
    for path, text in array_scripts("htcondor", "pwd", 1, "pwd", JobRequest(1), Path()).items():
        path.write_text(text)
        path.chmod(0o755)
    tied = node.submit_array(
        Path(), "-append", "should_transfer_files = NO", "-append", "transfer_output_files ="
    )
    same = node.submit_array(Path(), "-append", f'+FileSystemDomain = "{node.DOMAIN}"')
    other = node.submit_array(Path())
    wait_for(lambda: node.queued() == [f"{tied}.0"], 60)
    for job in (same, other):
        assert Path(f"logs/{job}_0.log").read_text() == f"{Path.cwd()}\n"
    # Nothing was brought back from a node's scratch folder.
    assert {path.suffix for path in Path("logs").iterdir()} == {".log", ".events"}
    assert output("condor_q", tied, "-autoformat", "JobStatus", "NumJobStarts") == "1 0"
    node.cancel(tied)
    wait_for(lambda: not node.queued(), 60)
    print("Both jobs ran. The one with `should_transfer_files = NO` was left idle.")


if __name__ == "__main__":
    main(__doc__, htcondor_node, {"domains": domains} | TRIALS)
