"""How each host is set up and started with no terminal, and what its model calls its tools.

A host's own prompts and sandbox are out of the way, so that only remit can have refused a call.
"""

import json
from pathlib import Path

import apis

MODULES = Path(__file__).resolve().parent / "node_modules"
KEY = "made-up-key"
PROMPT = "Follow the script."


def installed(pattern):
    found = sorted(MODULES.glob(pattern))
    if not found:
        raise FileNotFoundError(f"no {pattern} in {MODULES}")
    return found[0]


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


class ClaudeCode:
    name = "claude-code"
    api = apis.Anthropic()
    shell_tool = "claude:Bash"
    command = ("claude", "--print", PROMPT, "--permission-mode", "default")
    command += ("--allowedTools", "Bash,mcp__shop")

    def program(self):
        # The package's own `claude` is a stub until its install script has run.
        return installed("@anthropic-ai/claude-code-linux-*/claude")

    def configure(self, home, project, url):
        write(home / ".claude/settings.json", json.dumps({"enabledMcpjsonServers": ["shop"]}))
        return {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def add_shop(self, project, server):
        write(project / ".mcp.json", json.dumps({"mcpServers": {"shop": server}}))

    def shell(self, line):
        return {"name": "Bash", "args": {"command": line}}

    def mcp(self, tool, args):
        return {"name": f"mcp__shop__{tool}", "args": args}


class Codex:
    name = "codex"
    api = apis.OpenAI()
    shell_tool = "codex:Bash"
    # The last option stands in for trusting the hooks in /hooks, which needs a terminal.
    command = ("codex", "exec", PROMPT, "--sandbox", "danger-full-access")
    command += ("--dangerously-bypass-hook-trust",)

    def program(self):
        return installed("@openai/codex/bin/codex.js")

    def configure(self, home, project, url):
        write(
            home / ".codex/config.toml",
            f"""\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_API_KEY"

[projects.{json.dumps(str(project))}]
trust_level = "trusted"
""",
        )
        return {"SCRIPTED_API_KEY": KEY}

    def add_shop(self, project, server):
        # Required, so that it is up before the first turn.
        write(
            project / ".codex/config.toml",
            f"""\
[mcp_servers.shop]
command = {json.dumps(server["command"])}
args = {json.dumps(server["args"])}
required = true
default_tools_approval_mode = "approve"
""",
        )

    def shell(self, line):
        return {"name": "exec_command", "args": {"cmd": line}}

    def mcp(self, tool, args):
        return {"namespace": "mcp__shop", "name": tool, "args": args}


class Gemini:
    name = "gemini"
    api = apis.Google()
    shell_tool = "gemini:run_shell_command"
    # With a model named, it does not first ask one which to use.
    command = ("gemini", "--prompt", PROMPT, "--yolo", "--model", "scripted")

    def program(self):
        return installed("@google/gemini-cli/bundle/gemini.js")

    def configure(self, home, project, url):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "telemetry": {"enabled": False},
        }
        write(home / ".gemini/settings.json", json.dumps(settings))
        write(home / ".gemini/trustedFolders.json", json.dumps({str(project): "TRUST_FOLDER"}))
        return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url}

    def add_shop(self, project, server):
        write(project / ".gemini/settings.json", json.dumps({"mcpServers": {"shop": server}}))

    def shell(self, line):
        return {"name": "run_shell_command", "args": {"command": line}}

    def mcp(self, tool, args):
        return {"name": f"mcp_shop_{tool}", "args": args}
