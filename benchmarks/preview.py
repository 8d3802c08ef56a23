"""How `pulumi preview` of a team's stack grows with its number of jobs."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from tests.e2e.support import Project, sandbox

from .cases import Figures
from .operators import TEAM

JOBS_IN_A_FILE = 10
# A child's peak starts at its parent's size, so the parent must be smaller than the benchmark is.
_PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _timed(project: Project, **env: str) -> tuple[float, float]:
    """The seconds of one preview, and the peak MiB of its largest process."""
    command = [sys.executable, "-S", "-c", _PRINT_PEAK_KIB, *project.command("preview")]
    began = time.monotonic()
    done = subprocess.run(command, cwd=project.path, env=project.env | env, stdout=subprocess.PIPE, timeout=900)
    if done.returncode:
        raise RuntimeError(f"the preview failed:\n{project.preview(check=False).output}")
    return time.monotonic() - began, int(done.stdout) / 1024


def preview(jobs: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder)).copy()
        for first in range(0, jobs, JOBS_IN_A_FILE):
            numbers = range(first, min(first + JOBS_IN_A_FILE, jobs))
            content = {f"job-{n}": {"entrypoint": f"python -m work {n}", "workers": {"replicas": 2}} for n in numbers}
            project.write(f"jobs/{first}.yaml", yaml.safe_dump(content))
        defaults = {"image": sandbox.DASK_IMAGE, "resources": {"cpu": 1, "memory": "1Gi"}}
        project.configure(team={"name": TEAM, "defaults": defaults, "jobFiles": ["jobs/*.yaml"] if jobs else []})
        seconds, mib = _timed(project)
        unsaved_seconds, _ = _timed(project, PULUMI_SKIP_CHECKPOINTS="true")
    return {"preview_seconds": seconds, "preview_mib": mib, "preview_unsaved_seconds": unsaved_seconds}
