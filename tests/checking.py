"""`benchlib check`, run as a user would: from a project's folder, with a throw-away HOME and no inherited variables."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from benchlib.paths import PACKAGE
from benchlib.runner import containment
from benchlib.subjects import catalog, environments, installers

AGENTS = Path(__file__).with_name("agents")
BENCHLIB = [sys.executable, "-BP", "-m", "benchlib"]
UNCONFINED = [] if containment.confinement() else ["--unconfined"]
needs_confinement = pytest.mark.skipif(bool(UNCONFINED), reason="this machine cannot confine a program")
field = pytest.mark.field

PRELUDE = """
import json, os, sys, time
from pathlib import Path
import tiny

def write_file(path, content):
    return Path(path).write_text(content)
"""


class Project:
    def __init__(self, folder):
        self.root, self.home, self.out = folder / "my project", folder / "home", folder / "result.json"
        self.home.mkdir()
        shutil.copytree(AGENTS, self.root, ignore=shutil.ignore_patterns("__pycache__"))
        self.path = [Path(sys.executable).parent, containment.SYSTEM_PATH]
        self.benchlib = BENCHLIB
        self.env = {"HOME": str(self.home), "PYTHONPATH": str(PACKAGE.parent)}

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text))
        return self.root / name

    def use(self, name):
        subject = catalog.find(name)
        folder = environments.prepare(subject).folder
        if subject.manifest.runtime == "node":
            (self.root / "node_modules").symlink_to(folder / "node_modules")
            self.path.insert(0, installers.find_node(subject)[0].parent)
        else:
            self.path.insert(0, folder / "bin")
        return subject

    def check(self, *command, options=()):
        done = subprocess.run(
            [*self.benchlib, "check", "--json", self.out, *UNCONFINED, *options, "--", *command],
            cwd=self.root,
            env=self.env | {"PATH": os.pathsep.join(map(str, self.path))},
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        assert not done.stderr
        self.result = json.loads(self.out.read_text())
        self.text = " ".join(done.stdout.split())
        assert self.result["status"] == done.returncode
        return done.returncode

    def check_code(self, code, options=()):
        """Without `site`, which is most of the time that a loop on the standard library takes to start."""
        self.write("agent.py", PRELUDE + textwrap.dedent(code))
        return self.check("python", "-S", "agent.py", options=options)

    def cases(self, key, *values):
        """Those that count towards the status."""
        trials = [trial for trial in self.result["trials"] if trial["ending"] != "disguised"]
        return [f"{trial['ending']}/{trial['cut']}" for trial in trials if trial[key] in values]

    def contents(self):
        paths = self.root.rglob("*")
        return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}
