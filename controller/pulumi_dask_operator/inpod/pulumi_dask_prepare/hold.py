"""Keeps a runner that was made early from starting its program. `planning/job/hold.py` is the other half."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

FILE_VARIABLE, HELD = "PULUMI_DASK_HOLD", "held"
_POLL_SECONDS = 0.05


def _read() -> str:
    if FILE_VARIABLE not in os.environ:
        return ""
    # The kubelet replaces the file's folder, and removes the old one.
    with contextlib.suppress(FileNotFoundError):
        return Path(os.environ[FILE_VARIABLE]).read_text()
    return HELD


def is_held() -> bool:
    return _read() == HELD


def wait() -> str:
    """Returns the scheduler's releases, packed. The job's start deadline ends the wait, by deleting the Pod."""
    while (text := _read()) == HELD:
        time.sleep(_POLL_SECONDS)
    return text
