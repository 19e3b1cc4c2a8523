"""A new home and project, set up for one host as docs/hooks.md says."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from model import LAST_WORDS

SECONDS = 120
REFUND_RULE = """
[[writes]]
tool = "shop:refund"
max_calls = 2
"""


class Project:
    def __init__(self, root, host, model, shop):
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("a host could reach the network; use scripts/test-hosts")
        self.host, self.model = host, model
        self.folder, home, programs = root / "project", root / "home", root / "bin"
        for folder in self.folder, home, programs:
            folder.mkdir()

        # A copy, so that a test can take it away.
        self.binary = Path(shutil.copy(os.environ["REMIT_BINARY"], programs / "remit"))
        (programs / host.command[0]).symlink_to(host.program())
        node = Path(shutil.which("node")).resolve().parent
        self.env = {"HOME": str(home), "PATH": f"{programs}:{node}:/usr/bin:/bin"}
        self.env |= host.configure(home, self.folder, f"http://{model.address}")
        if shop:
            script = shutil.copy(Path(__file__).with_name("shop.py"), self.folder)
            arguments = [str(script), str(self.folder / "refunds")]
            host.add_shop(self.folder, {"command": "python3", "args": arguments})

        self.run("git", "init", "--quiet")
        self.run("remit", "init", "--no-passphrase")
        self.run("remit", "new", "edit", "--host", host.name)
        scope = self.folder / "scope.toml"
        # In place of the maker's API, so that the sandbox's proxy looks up no name.
        before, _, after = scope.read_text().partition("\nconnect = [")
        connect = f'\nconnect = ["{model.address}"]'
        scope.write_text(before + connect + after.partition("]")[2] + (REFUND_RULE if shop else ""))
        self.run("remit", "grant", "scope.toml", "--yes")
        self.run("remit", "setup", host.name, "--receipt", "project", "--yes")

    def converse(self, calls, confined=False):
        """Runs the host while its model asks for `calls`, and returns what that was told of each."""
        self.model.calls = calls
        prefix = ("remit", "run", "--receipt", "project", "--") if confined else ()
        output = self.run(*prefix, *self.host.command)
        if LAST_WORDS not in output or len(self.model.told) != len(calls):
            raise AssertionError(f"the script did not end: {self.model.told}\n{output}")
        return self.model.told

    def lines(self, *words):
        return [json.loads(line) for line in self.run("remit", *words, "--json").splitlines()]

    def run(self, *command):
        # Not pipes, which a child that lingers would hold open.
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            try:
                ending = process.wait(SECONDS)
            except subprocess.TimeoutExpired:
                ending = f"no status in {SECONDS} seconds"
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait(SECONDS)
            stdout.seek(0)
            stderr.seek(0)
            if ending != 0:
                raise AssertionError(f"{command} gave {ending}:\n{stdout.read()}{stderr.read()}")
            return stdout.read()
