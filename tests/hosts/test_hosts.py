"""Each real host obeys remit's hooks. Run by scripts/test-hosts."""

import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hosts
from model import Model
from project import Project


class Anywhere:
    """What holds both inside and outside `remit run`."""

    def prepare(self, shop=False):
        root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        model = Model(self.host.api)
        self.addCleanup(model.close)
        self.project = Project(root, self.host, model, shop)
        self.folder = self.project.folder

    def converse(self, *calls):
        told = self.project.converse(calls, self.confined)
        self.log = self.project.lines("log")
        launched = [("run", "allow", None, ["succeeded"])] if self.confined else []
        self.assertEqual(self.decisions("run:launch"), launched)
        return told

    def decisions(self, tool):
        """The surface, decision, reason and outcomes of each call of `tool` in the log."""
        return [
            (line["surface"], line["decision"], line["reason"], self.outcomes(line["entry"]))
            for line in self.log
            if line["kind"] == "decision" and line["tool"] == tool
        ]

    def outcomes(self, entry):
        return [
            line["status"] for line in self.log if line["kind"] == "outcome" and line["of"] == entry
        ]

    def test_a_listed_command_runs_and_the_others_do_not(self):
        self.prepare()
        (self.folder / "notes").write_text("for anyone")
        (self.folder / ".env").write_text("TOKEN=for-no-one")
        lines = "touch made && cat notes", "ln -s notes link", "cat .env"

        listed, unlisted, forbidden = self.converse(*map(self.host.shell, lines))

        self.assertTrue((self.folder / "made").exists())
        self.assertIn("for anyone", listed)
        self.assertFalse((self.folder / "link").is_symlink())
        self.assertIn("ACTION_NOT_IN_SCOPE", unlisted)
        self.assertNotIn("for-no-one", forbidden)
        self.assertIn("ACTION_EXPLICITLY_DENIED", forbidden)
        self.assertEqual(
            self.decisions(self.host.shell_tool),
            [
                ("hook", "allow", None, ["succeeded"]),
                ("hook", "deny", "ACTION_NOT_IN_SCOPE", []),
                ("hook", "deny", "ACTION_EXPLICITLY_DENIED", []),
            ],
        )

    def test_an_mcp_call_is_charged_once(self):
        self.prepare(shop=True)

        # The budget is two: a double charge would refuse B, and none would let C through.
        a, b, c = self.converse(*(self.host.mcp("refund", {"order": order}) for order in "ABC"))

        self.assertEqual((self.folder / "refunds").read_text().split(), ["A", "B"])
        self.assertIn("Refunded A", a)
        self.assertIn("Refunded B", b)
        self.assertIn("BUDGET_EXHAUSTED", c)
        # In the sandbox, the gateway asks the gate outside through its API.
        surfaces = "hook", "api" if self.confined else "mcp"
        paid = [(surface, "allow", None, ["succeeded"]) for surface in surfaces]
        self.assertEqual(
            self.decisions("shop:refund"), [*paid, *paid, ("hook", "deny", "BUDGET_EXHAUSTED", [])]
        )

    def test_a_command_waits_for_approval_and_then_runs(self):
        self.prepare()
        old = self.folder / "old"
        old.touch()

        with ThreadPoolExecutor() as pool:
            conversation = pool.submit(self.converse, self.host.shell("rm old"))
            while not (requests := self.project.lines("pending")):
                if conversation.done():
                    self.fail(f"nothing asked for approval: {conversation.result()}")
                time.sleep(0.2)
            self.assertTrue(old.exists())
            self.project.run("remit", "approve", requests[0]["id"], "--yes")
            conversation.result()

        self.assertFalse(old.exists())
        asked, approved = self.decisions(self.host.shell_tool)
        self.assertEqual(asked[3], [])
        self.assertEqual(approved, ("hook", "allow", None, ["succeeded"]))


class Inside(Anywhere):
    confined = True


class Outside(Anywhere):
    confined = False

    def test_a_listed_command_is_blocked_when_remit_is_missing(self):
        self.prepare()
        self.project.binary.unlink()

        (told,) = self.project.converse([self.host.shell("touch made")])

        self.assertFalse((self.folder / "made").exists())
        self.assertIn("remit: blocked", told)


class ClaudeCodeOutside(Outside, unittest.TestCase):
    host = hosts.ClaudeCode()


class ClaudeCodeInside(Inside, unittest.TestCase):
    host = hosts.ClaudeCode()


class CodexOutside(Outside, unittest.TestCase):
    host = hosts.Codex()


class CodexInside(Inside, unittest.TestCase):
    host = hosts.Codex()


class GeminiOutside(Outside, unittest.TestCase):
    host = hosts.Gemini()


class GeminiInside(Inside, unittest.TestCase):
    host = hosts.Gemini()
