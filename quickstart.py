"""Install n3fit in a virtual environment, and run a first fit or the tests.

This needs nothing but Python. A second run finds the environment ready.
"""

import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--test", action="store_true", help="run the quick tests instead of a fit")
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="default: .venv")
    parser.epilog = "Other options go to `n3fit run`, or to pytest: -m slow runs the other tests."
    arguments, others = parser.parse_known_args()
    environment = arguments.venv.absolute()
    python = environment / "bin" / "python"

    if not python.exists():
        if not (3, 11, 4) <= sys.version_info < (3, 14):
            sys.exit(f"n3fit needs Python 3.11.4 to 3.13, and this is {sys.version.split()[0]}.")
        run(sys.executable, "-m", "venv", environment)
    install(python, environment, locked=arguments.test)
    os.environ["PATH"] = os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)])
    if arguments.test:
        run(python, "-m", "pytest", "-n", "auto", "-m", "not slow", *others, cwd=ROOT)
    else:
        run(python, "-m", "n3fit", "run", "quickstart", "-n", "20", *others)
        print(f"To use the command `n3fit`, run: source {python.with_name('activate')}")


def install(python, environment, locked):
    """Install what a fit needs or, for the tests, everything at the lock file's versions."""
    sources = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "requirements.lock")
    )
    stamp = hashlib.sha256(sources + bytes(ROOT)).hexdigest()[:16]
    done = environment / f"n3fit-{'locked' if locked else 'installed'}-{stamp}"
    if done.exists():
        return
    print(f"Installing n3fit in {environment}. This takes a few minutes, once.", flush=True)
    if subprocess.run([python, "-c", "import pip"], capture_output=True).returncode:
        run(python, "-m", "ensurepip")
    pip = python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
    # An older wheel serves better than the newest source, which for HOPPET needs Fortran.
    pip += ("--prefer-binary",)
    if locked:
        run(*pip, "--require-hashes", "-r", ROOT / "requirements.lock")
    run(*pip, *(["--no-deps"] if locked else []), "--editable", ROOT)
    done.touch()


def run(*words, cwd=None):
    if status := subprocess.run(words, cwd=cwd).returncode:
        sys.exit(status)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
