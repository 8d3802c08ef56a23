"""Runs a runtimeEnv's init container as a local process, with the real uv, against an index on loopback."""

import base64
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import venv
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import packaging
from uv import find_uv_bin

from pulumi_dask_api import names
from pulumi_dask_api.runtime_env import RuntimeEnv
from pulumi_dask_operator.manifests.runtime_env import add_code_and_packages
from pulumi_dask_operator.manifests.template import Template
from pulumi_dask_operator.planning.pods import packages

# It builds the project's src folder, and writes a file there as one that takes its version from Git does.
BACKEND = """
import os, pathlib, tomllib, zipfile

def build(folder, files):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    info = f"{project['name']}-1.0.dist-info"
    requires = "".join(f"Requires-Dist: {each}\\n" for each in project.get("dependencies", ()))
    for extra, lines in project.get("optional-dependencies", {}).items():
        requires += f"Provides-Extra: {extra}\\n" + "".join(f"Requires-Dist: {e}; extra == '{extra}'\\n" for e in lines)
    scripts = "".join(f"{name} = {target}\\n" for name, target in project.get("scripts", {}).items())
    files |= {
        f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: {project['name']}\\nVersion: 1.0\\n{requires}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        f"{info}/entry_points.txt": "[console_scripts]\\n" + scripts,
        f"{info}/RECORD": "",
    }
    name = f"{project['name']}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name

def build_wheel(folder, *_, **__):
    return build(folder, {str(each.relative_to("src")): each.read_text() for each in pathlib.Path("src").rglob("*.py")})

def build_editable(folder, *_, **__):
    archival = pathlib.Path(".git_archival.txt")
    pathlib.Path("src/generated.py").write_text(f"GIT = {archival.read_text() if archival.exists() else None!r}")
    return build(folder, {f"{os.path.basename(os.getcwd())}.pth": os.path.abspath("src")})
"""
BUILD_SYSTEM = '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'


def pyproject(name, *dependencies, more="", build_system=BUILD_SYSTEM):
    start = f'[project]\nname = "{name}"\nversion = "1.0"\nrequires-python = ">=3.9"\n'
    return f"{start}dependencies = {json.dumps(dependencies)}\n{more}\n{build_system}"


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def package_files(name, version, *requires, text=""):
    info = f"{name}-{version}.dist-info"
    fields = "".join(f"Requires-Dist: {each}\n" for each in requires)
    return {
        f"{name}.py": f"VERSION = {version!r}\n{text}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, content in files.items():
            bundle.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


class Index:
    """Like PyPI, it serves each wheel's metadata beside it. `served` lists the paths that it has answered."""

    def __init__(self, folder):
        self.folder, self.served, self.login, self.is_down = folder, [], None, False
        self.refusals = 0
        index = self

        class Handler(SimpleHTTPRequestHandler):
            def send_head(self):
                given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
                if index.is_down or (index.login and given != index.login):
                    index.refusals += 1
                    return self.send_error(503 if index.is_down else 401)
                index.served += [self.path] * (self.command == "GET")
                return super().send_head()

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.add("backend", "1", text=BACKEND)
        # The real wheel would only be larger.
        program = {"uv-0.13.0.data/scripts/uv": f'#!/bin/sh\nexec {find_uv_bin()} "$@"\n'}
        self._add_file("uv", f"uv-0.13.0-py3-none-manylinux2014_{platform.machine()}.whl", zipped(program))

    def add(self, name, version, *requires, text=""):
        """Returns the wheel's hash."""
        files, wheel = package_files(name, version, *requires, text=text), f"{name}-{version}-py3-none-any.whl"
        write_tree(self.folder, {f"{name}/{wheel}.metadata": files[f"{name}-{version}.dist-info/METADATA"]})
        return self._add_file(name, wheel, zipped(files), 'data-core-metadata="true"')

    def add_sdist(self, name, files):
        buffer = io.BytesIO()
        write_tree(self.folder / "sources", files)
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            archive.add(self.folder / "sources", f"{name}-1.0")
        self._add_file(name, f"{name}-1.0.tar.gz", buffer.getvalue())

    def _add_file(self, name, file, content, attributes=""):
        write_tree(self.folder, {f"{name}/{file}": content})
        digest = hashlib.sha256(content).hexdigest()
        with (self.folder / name / "index.html").open("a") as page:
            print(f'<a href="{file}#sha256={digest}" {attributes}>{file}</a>', file=page)
        return digest

    def files_served(self):
        return sorted(path.rpartition("/")[2] for path in self.served if path.endswith((".whl", ".gz")))


def make_image(folder, *installed):
    """It has `packaging`, as any with Dask has, and no pip, uv or Git. Each package is a name, a version and needs."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "packaging").symlink_to(Path(packaging.__file__).parent)
    for each in installed:
        write_tree(site, package_files(*each))
    return folder


def cluster_of(env, image, releases=None):
    scheduler = SimpleNamespace(spec={"containers": [{"name": "scheduler", "image": image}]})
    spec, status = SimpleNamespace(scheduler=scheduler, runtime_env=env), SimpleNamespace(packed_releases=releases)
    return SimpleNamespace(uid="run", spec=spec, status=status)


class Pod:
    """The kubelet's part, with `root` for the root. Pods that share a project's wheel must use one root in turn."""

    def __init__(self, root, image, env, *, folders=None, cluster=None, job=None, variables=None, held=False):
        self.root, self.image = root, image
        shutil.rmtree(root, ignore_errors=True)
        labels = {names.JOB_NAME: "job", names.COMPONENT: names.RUNNER}
        container = {"name": "main", "image": image.name, "args": ["dask", "worker"]}
        self.template = Template({"labels": labels, "annotations": {}}, {"containers": [container]})
        add_code_and_packages(self.template, RuntimeEnv.model_validate(env), cluster=cluster, job=job, held=held)
        for volume in self.template.spec["volumes"]:
            (root / volume["name"]).mkdir(parents=True)
            if "configMap" in volume:
                (root / volume["name"] / names.CODE_KEY).write_bytes(zipped(folders[volume["configMap"]["name"]]))
            for item in volume.get("downwardAPI", {}).get("items", ()):
                text = self.template.metadata["annotations"][re.search("'(.*)'", item["fieldRef"]["fieldPath"])[1]]
                write_tree(root / volume["name"], {item["path"]: text})
        (init,) = self.template.spec["initContainers"]
        self.code = root / "pulumi-dask/code"
        program = "import sys; sys.path[0] = sys.argv.pop(1); from pulumi_dask_prepare import main as m; "
        program += "m.MESSAGE_FILE = sys.argv.pop(); m.main()"
        (root / "message").touch()
        self.process = subprocess.Popen(
            [image / "bin/python", "-c", program, root / "pulumi-dask-scripts", root / "pulumi-dask", root / "message"],
            env=self._variables(init) | {"UV_HTTP_RETRIES": "0"} | (variables or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def _variables(self, container):
        own = {each["name"]: self._moved(each["value"].replace("$$", "$")) for each in container["env"]}
        return {"PATH": f"{self.image}/bin", "HOME": os.devnull, "PIP_CONFIG_FILE": os.devnull} | own

    def _moved(self, text):
        return re.sub(r'(?<![^":])/pulumi-dask', f"{self.root}/pulumi-dask", text)

    def lift_hold(self, releases=""):
        new = self.root / "hold"
        new.write_text(releases)
        new.replace(self.root / "pulumi-dask-hold/hold")
        return self

    def wait(self, code=0):
        self.log = self.process.communicate(timeout=120)[0]
        assert self.process.returncode == code, self.log
        self.message = (self.root / "message").read_text()
        return self

    def releases(self):
        return packages.releases([SimpleNamespace(packed_releases=self.message.removeprefix("releases "))])

    def python(self, program):
        """What it prints in the main container."""
        main = self.template.main
        folder = self._moved(main.get("workingDir", "/"))
        command = [self.image / "bin/python", "-c", program]
        return subprocess.check_output(command, env=self._variables(main), cwd=folder, text=True).strip()

    def versions(self, *modules):
        return self.python(f"print(*(__import__(each).VERSION for each in {modules!r}))").split()


def lock(folder, files, index_url):
    """The files, with the uv.lock that a laptop would make."""
    write_tree(folder, files)
    command = [find_uv_bin(), "lock", "--quiet", "--no-cache", "--python", sys.executable, "--default-index", index_url]
    subprocess.run(command, cwd=folder, check=True)
    return files | {"uv.lock": (folder / "uv.lock").read_text()}
