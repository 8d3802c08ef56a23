"""Init container for a `runtimeEnv`: unpacks the code and installs the packages that the main container imports."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import venv
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

MAX_DOWNLOAD_MIB, MAX_UNPACKED_MIB, MAX_FILES = 500, 2048, 100_000
DOWNLOAD_SECONDS, PIP_SECONDS = 600, 1500

# PYTHONPATH in the Pod's spec hides the image's own, and this file hides the image's sitecustomize.
SITECUSTOMIZE = """\
import importlib.machinery, importlib.util, site, sys

at = sys.path.index({packages!r}) + 1
sys.path[at:at] = [path for path in {image_paths!r} if path not in sys.path]
site.addsitedir({packages!r})
if {by_value!r}:
    __import__("pulumi_dask_by_value").install({code!r})
spec = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path[at:])
if spec and spec.loader:
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""


class Failure(Exception):
    """Names the cause and the fix."""


def redact(text: str) -> str:
    """URLs carry credentials before the host and signatures in the query."""
    password = urlsplit(os.environ.get("PIP_INDEX_URL", "")).password
    for secret in (password, unquote(password)) if password else ():
        text = text.replace(secret, "****")
    return re.sub(r"(://[^\s?]+)\?\S+", r"\1", re.sub(r"://[^\s/]+@", "://", text))


def open_uri(uri: str) -> Any:
    scheme = urlsplit(uri).scheme
    if scheme == "https":
        from urllib.request import urlopen

        return urlopen(uri, timeout=60)
    package = {"s3": "s3fs", "gs": "gcsfs"}[scheme]
    if not importlib.util.find_spec(package):
        raise Failure(f"workingDir {uri} needs {package} in the image: install it there, or use an https URI")
    return importlib.import_module("fsspec").open(uri, "rb").open()


def download(uri: str, target: Path) -> None:
    def give_up(*_: object) -> None:
        raise Failure(f"workingDir {uri} took over {DOWNLOAD_SECONDS} s to download: use a smaller or nearer archive")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(DOWNLOAD_SECONDS)
    try:
        with open_uri(uri) as source, target.open("wb") as sink:
            while chunk := source.read(2**20):
                sink.write(chunk)
                if sink.tell() > MAX_DOWNLOAD_MIB * 2**20:
                    raise Failure(f"workingDir {uri} is over {MAX_DOWNLOAD_MIB} MiB: keep data out of the archive")
    except Failure:
        raise
    except Exception as error:
        raise Failure(
            f"workingDir {uri} cannot be downloaded ({type(error).__name__}: {error}): "
            "check the URI, and that this Pod may read it"
        ) from None
    finally:
        signal.alarm(0)


def unpack(archive: Path, target: Path, *, unwrap: bool) -> None:
    with zipfile.ZipFile(archive) as bundle:
        # Windows tools write backslashes, and the Finder adds a folder of its own.
        entries = [(PurePosixPath(info.filename.replace("\\", "/")), info) for info in bundle.infolist()]
        entries = [(path, info) for path, info in entries if path.parts and path.parts[0] != "__MACOSX"]
        if len(entries) > MAX_FILES or sum(info.file_size for _, info in entries) > MAX_UNPACKED_MIB * 2**20:
            raise Failure(f"workingDir unpacks to over {MAX_UNPACKED_MIB} MiB or {MAX_FILES} files: make it smaller")
        files = [(path, info) for path, info in entries if not info.filename.endswith(("/", "\\"))]
        wrapped = len({path.parts[0] for path, _ in entries}) == 1 and all(len(path.parts) > 1 for path, _ in files)
        for path, info in entries:
            if path.is_absolute() or ".." in path.parts:
                raise Failure(f"workingDir has the entry {info.filename!r}, outside its folder: use relative paths")
            destination = target.joinpath(*path.parts[unwrap and wrapped :])
            if info.filename.endswith(("/", "\\")):
                destination.mkdir(parents=True, exist_ok=True)
                continue
            destination.parent.mkdir(parents=True, exist_ok=True)
            with bundle.open(info) as source, destination.open("wb") as sink:
                shutil.copyfileobj(source, sink)
            destination.chmod(0o755 if info.external_attr >> 16 & 0o100 else 0o644)


def install(requirements: list[str], *, code: Path, packages: Path, scratch: Path) -> None:
    """Installs into a throwaway environment that sees the image's packages, so that pip adds only what is missing."""
    home, has_pip = scratch / "venv", importlib.util.find_spec("pip")
    if not has_pip and not importlib.util.find_spec("ensurepip"):
        raise Failure("runtimeEnv.pip needs pip in the image: install it there, or put the packages in the image")
    venv.create(home, symlinks=True, with_pip=not has_pip)
    python, (site,) = home / "bin" / "python", home.glob("lib/*/site-packages")
    (site / "image.pth").write_text("\n".join(sys.path[1:]))
    scaffolding = {*site.iterdir(), *python.parent.iterdir()}
    command = [str(python), "-m", "pip", "install", "--no-input", "--no-cache-dir", "--disable-pip-version-check"]
    if (index := urlsplit(os.environ.get("PIP_INDEX_URL", ""))).scheme == "http":
        command.append(f"--trusted-host={index.netloc.rpartition('@')[2]}")
    try:
        pip = subprocess.run(
            [*command, "--no-warn-script-location", "--progress-bar=off", "--", *requirements],
            cwd=code,
            env={**os.environ, "TMPDIR": str(scratch), "PIP_USER": "0", "PYTHONSAFEPATH": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=PIP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"runtimeEnv.pip took over {PIP_SECONDS} s: put large packages in the image") from None
    print(redact(pip.stdout), flush=True)
    if pip.returncode:
        cause = (re.findall(r"(?im)^error: (.*)", pip.stdout) or [f"exit code {pip.returncode}"])[-1]
        raise Failure(f"runtimeEnv.pip failed ({cause}): check the requirements, and that this Pod reaches the index")
    for path in set(site.iterdir()) - scaffolding:
        if path.name != "bin":
            path.rename(packages / path.name)
    for path in set(python.parent.iterdir()) - scaffolding:
        script = path.rename(packages / "bin" / path.name)
        if script.is_file() and (text := script.read_bytes()).startswith(b"#!"):
            script.write_bytes(text.replace(bytes(python), os.fsencode(sys.executable), 1))


def prepare(settings: dict[str, Any], root: Path) -> None:
    code, packages, scratch = root / "code", root / "packages", root / "scratch"
    for folder in (code, packages, packages / "bin", scratch):
        # An init container runs again after a node restart.
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
    if source := settings.get("archive"):
        remote = "://" in source
        archive = scratch / "code.zip" if remote else Path(source)
        if remote:
            download(source, archive)
        elif not archive.exists():
            raise Failure("workingDir's ConfigMap has no key code.zip: put the archive in binaryData under that key")
        try:
            unpack(archive, code, unwrap=remote)
        except (zipfile.BadZipFile, RuntimeError) as error:
            raise Failure(f"workingDir {source} cannot be unpacked ({error}): give a plain zip archive") from None
    if settings.get("pip"):
        install(settings["pip"], code=code, packages=packages, scratch=scratch)
    if settings.get("byValue"):
        shutil.copyfile(Path(__file__).with_name("by_value.py"), packages / "pulumi_dask_by_value.py")
    (packages / "sitecustomize.py").write_text(
        SITECUSTOMIZE.format(
            code=str(code),
            packages=str(packages),
            image_paths=[path for path in os.environ.get("PYTHONPATH", "").split(":") if path],
            by_value=bool(settings.get("byValue")),
        )
    )
    shutil.rmtree(scratch)


if __name__ == "__main__":
    try:
        prepare(
            json.loads(os.environ["PULUMI_DASK_RUNTIME_ENV"]), Path(sys.argv[1] if sys.argv[1:] else "/pulumi-dask")
        )
    except Failure as failure:
        sys.exit(redact(str(failure)))
    except OSError as error:
        sys.exit(redact(f"runtimeEnv cannot be prepared ({error}): check the Pod's disk space and the archive's paths"))
