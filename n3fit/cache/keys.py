"""Naming an entry after all that it depends on: its inputs, our source and our libraries."""

import functools
import hashlib
import json
import os
import platform
import re
import sys
from contextlib import suppress
from importlib.metadata import requires
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]


def cache_key(*inputs: Any) -> str:
    """Hash JSON-like inputs together with the code, so no entry outlives the code behind it."""
    text = json.dumps([_code(), *inputs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@functools.cache
def processor() -> str:
    """Describe the CPU. Programs are machine code, and a cluster's nodes need not be alike."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().partition("\n\n")[0].splitlines() if info.exists() else []
    traits = [line for line in lines if line.startswith(("flags", "Features"))]
    return repr([platform.system(), platform.machine(), traits or platform.node()])


@functools.cache
def _code() -> str:
    hashed = hashlib.sha256(repr((sys.version_info[:2], _libraries())).encode())
    for marker in sorted(PACKAGE.rglob("__init__.py")):
        for path in sorted(marker.parent.glob("[!.]*")):
            if path.is_file():
                hashed.update(f"\0{path.relative_to(PACKAGE)}\0".encode() + path.read_bytes())
    return hashed.hexdigest()


def _libraries() -> list[str]:
    """Return the name and version of each installed library that n3fit or an extra requires."""
    required = {
        re.split(r"[^\w.]", line.replace("-", "_"))[0].lower() for line in requires("n3fit") or []
    }
    # The names of their folders say it all. Reading the metadata would take ten times as long.
    names = set()
    for folder in sys.path:
        with suppress(OSError):
            names |= {name.lower() for name in os.listdir(folder) if name.endswith("-info")}  # noqa: PTH208
    return sorted(name for name in names if name.partition("-")[0] in required)
