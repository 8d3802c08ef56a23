"""Brings the code and the packages that the main container imports."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from . import hold
from .code import fetch_code
from .failure import Failure, redact
from .python_version import check_python
from .startup import write_sitecustomize

MESSAGE_FILE = "/dev/termination-log"
SCRIPTS = Path(__file__).parent.parent
_FAILURE_BYTES = 1000


def prepare(request: dict[str, Any], root: Path) -> list[str]:
    """Returns the lines of its message to the operator, which `observed/pod.py` reads."""
    check_python(request.get("python", ""))
    code, packages, scratch = root / "code", root / "packages", root / "scratch"
    for folder in (code, root / "cluster-code", packages, packages / "bin", scratch):
        # An init container runs again after a node restart.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
    # A shared cluster's packages are named by the cluster's own files.
    first = request.get("clusterCode") or request.get("code")
    digest = fetch_code(first, code=code, scratch=scratch) if first else None
    lines = _install(request, code=code, packages=packages, scratch=scratch) if "packages" in request else []
    if "clusterCode" in request and "code" in request:
        _set_cluster_code_aside(code, root / "cluster-code", packages)
        digest = fetch_code(request["code"], code=code, scratch=scratch)
    start = code / request.get("subfolder", "")
    for folder in (each for each in (start, *start.parents) if each.is_relative_to(code)):
        if any((folder / name).exists() for name in ("pyproject.toml", "setup.py")):
            from .project import link_project

            link_project(folder, packages)
    write_sitecustomize(code=code, packages=packages, scripts=SCRIPTS)
    shutil.rmtree(scratch)
    return [f"code {digest}", *lines] if digest else lines


def prepare_while_held(request: dict[str, Any], root: Path) -> list[str]:
    """What is done early counts only if it gave what the scheduler has. Otherwise it is done again afterwards."""
    lines = None
    with contextlib.suppress(Failure, OSError):
        lines = prepare(request, root)
    releases = hold.wait()
    if releases and "pod" in request and f"releases {releases}" not in (lines or ()):
        request["pod"]["releases"], lines = releases, None
    return prepare(request, root) if lines is None else lines


def _install(request: dict[str, Any], *, code: Path, packages: Path, scratch: Path) -> list[str]:
    from .packages import install

    releases = install(request["packages"], request["pod"], code=code, packages=packages, scratch=scratch)
    # A scheduler or a worker is started from here, whether Dask came with the image or not.
    if not (packages / "bin/dask").exists() and (own := shutil.which("dask")):
        (packages / "bin/dask").symlink_to(own)
    return [f"releases {releases}"] if request["pod"]["reports"] else []


def _set_cluster_code_aside(code: Path, aside: Path, packages: Path) -> None:
    """Its editable packages stay importable, after those that the job has in the same places."""
    code.replace(aside)
    code.mkdir()
    lines = [line for file in sorted(packages.glob("*.pth")) for line in file.read_text().splitlines()]
    moved = [str(aside / Path(line).relative_to(code)) for line in lines if Path(line).is_relative_to(code)]
    (packages / "~cluster.pth").write_text("\n".join(moved))


def _read_request() -> dict[str, Any]:
    """A long one is in several variables, since Linux limits the size of each."""
    names = (f"PULUMI_DASK_RUNTIME_ENV{f'_{index}' if index else ''}" for index in itertools.count())
    return dict(json.loads("".join(map(os.environ.pop, itertools.takewhile(os.environ.__contains__, names)))))


def _tell_operator(text: str) -> None:
    with contextlib.suppress(OSError), open(MESSAGE_FILE, "r+", encoding="utf-8") as file:
        file.write(text)


def main() -> None:
    # As process 1 it would otherwise sit out its Pod's grace period.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    work = prepare_while_held if hold.FILE_VARIABLE in os.environ else prepare
    try:
        _tell_operator("\n".join(work(_read_request(), Path(sys.argv[1]))))
        return
    except Failure as error:
        failure = error
    except OSError as error:
        failure = Failure(
            f"runtimeEnv cannot be prepared ({error}): check the Pod's disk space and the archive's paths"
        )
    message = redact(str(failure))
    _tell_operator(message.encode(errors="replace")[:_FAILURE_BYTES].decode(errors="ignore"))
    print(message, file=sys.stderr)
    sys.exit(failure.exit_code)
