"""A Pulumi project in a temporary folder, with a backend of its own, driven through the real CLI."""

import json
import os
import shutil
import subprocess

import yaml

from .sandbox import ROOT


class Project:
    """Starts as an empty folder, `path`. Fill it with `copy` and `write`; stacks are made on first use."""

    def __init__(self, folder):
        self.path = folder / "project"
        self.path.mkdir()
        backend = folder / "backend"
        backend.mkdir()
        self.env = {**os.environ, "PULUMI_BACKEND_URL": f"file://{backend}"}
        self._stacks = set()

    def copy(self, *names, source=ROOT):
        """Copy files and folders from the checkout. With no names: its own program, without any stack file."""
        for name in names or ("Pulumi.yaml", "__main__.py"):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (source / name).is_dir() else shutil.copy)(source / name, self.path / name)
        return self

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def configure(self, stack="test", **sections):
        """Replace the config in stacks/Pulumi.`stack`.yaml: team={...} becomes `pulumi-dask:team`."""
        name = f"stacks/Pulumi.{stack}.yaml"
        kept = yaml.safe_load((self.path / name).read_text()) if (self.path / name).exists() else {}
        config = {f"pulumi-dask:{key}": value for key, value in sections.items()}
        self.write(name, yaml.safe_dump({**kept, "config": config}, sort_keys=False))

    def command(self, *args, stack="test"):
        """The command line for `pulumi args`, to start by hand with cwd=`path` and env=`env`."""
        if stack not in self._stacks:
            self._stacks.add(stack)
            self.pulumi("stack", "select", "--create", stack=stack)
        return ["pulumi", "--non-interactive", "--color", "never", *map(str, args), "--stack", stack]

    def pulumi(self, *args, stack="test", check=True, env=None, timeout=300):
        """Run `pulumi args`. The result is `subprocess.run`'s, with both streams together in `output`."""
        done = subprocess.run(
            self.command(*args, stack=stack),
            cwd=self.path,
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        done.output = done.stdout + done.stderr
        print(f"$ pulumi {' '.join(map(str, args))}\n{done.output[-20_000:]}")  # pytest shows it on failure
        assert not check or done.returncode == 0, f"pulumi {args} failed"
        return done

    def up(self, *args, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *args, **options)

    def preview(self, *args, **options):
        return self.pulumi("preview", "--diff", *args, **options)

    def destroy(self, *args, **options):
        return self.pulumi("destroy", "--yes", "--skip-preview", *args, **options)

    def outputs(self, **options):
        return json.loads(self.pulumi("stack", "output", "--json", **options).stdout)
