//! The rules and boundaries of a starter scope, which hooks apply.

use std::path::PathBuf;

use super::sandbox::{cargo_home, outermost};
use super::stacks::Stack;
use super::{Starter, Work, list, string};
use crate::Host;
use crate::setup::host_folder;

// Each of these lists tools of all the hosts, under the argument that holds their path.
const READS: &[(&str, &[&str])] = &[
    ("file_path", &["claude:Read", "cursor:Read", "cursor:ReadLints", "gemini:read_file"]),
    (
        "path",
        &[
            "claude:Glob",
            "claude:Grep",
            "codex:view_image",
            "cursor:Glob",
            "cursor:Grep",
            "cursor:List",
        ],
    ),
    (
        "dir_path",
        &["gemini:glob", "gemini:grep_search", "gemini:list_directory", "gemini:read_many_files"],
    ),
];
const WRITES: &[(&str, &[&str])] = &[
    (
        "file_path",
        &[
            "claude:Edit",
            "claude:Write",
            "cursor:Delete",
            "cursor:Write",
            "gemini:replace",
            "gemini:write_file",
        ],
    ),
    ("notebook_path", &["claude:NotebookEdit"]),
    ("paths", &["codex:apply_patch"]),
];
const SHELLS: &[&str] = &["claude:Bash", "codex:Bash", "cursor:Shell", "gemini:run_shell_command"];
const PLANNING: &[&str] = &[
    "claude:Agent",
    "claude:AskUserQuestion",
    "claude:EnterPlanMode",
    "claude:ExitPlanMode",
    "claude:SubagentHandback",
    "claude:Task*",
    "claude:TodoWrite",
    "claude:ToolSearch",
    "codex:request_user_input*",
    "codex:update_plan",
    "cursor:Task",
    "gemini:ask_user",
    "gemini:list_background_processes",
    "gemini:read_background_output",
    "gemini:update_topic",
    "gemini:write_todos",
];

const LOOKING: &[&str] = &[
    "[",
    "cat",
    "cd",
    "cut",
    "diff",
    "echo",
    "find",
    "grep",
    "head",
    "ls",
    "nl",
    "pwd",
    "rg",
    "sleep",
    "stat",
    "tail",
    "test",
    "tr",
    "true",
    "wc",
    "which",
    "git --no-pager diff",
    "git --no-pager log",
    "git --no-pager show",
    "git blame",
    "git branch --show-current",
    "git diff",
    "git log",
    "git ls-files",
    "git rev-parse",
    "git show",
    "git status",
];
const EDITING: &[&str] =
    &["mkdir", "printf", "sort", "touch", "git add", "git commit", "git switch -c"];
const RISKY: &[&str] = &[
    "cp",
    "mv",
    "rm",
    "git checkout",
    "git clean",
    "git push",
    "git reset",
    "git restore",
    "git stash",
];
/// With these, a command that only looks would write a file or run another.
const SIDE_EFFECTS: &[&str] = &[
    "find -delete",
    "find -exec",
    "find -execdir",
    "find -fls",
    "find -fprint",
    "find -fprint0",
    "find -fprintf",
    "find -ok",
    "find -okdir",
    "git blame --output",
    "git diff --output",
    "git log --output",
    "git show --output",
    "rg --hostname-bin",
    "rg --pre",
];
/// The same for those that only `edit` lists. An `ask` rule grants too, so a review has none of these.
const EDITING_SIDE_EFFECTS: &[&str] = &["sort --compress-program", "sort --output", "sort -o"];
/// `sed` can write and execute, so this is the only use of it.
const PAGING: &str = r"(?-u)(nl -ba \w[\w./-]* \| )?sed -n '?\d+(,\d+)?p'?( [\w./][\w./-]*)?( 2>/dev/null| 2>&1)?( \| head( -n \d+| -\d+)?)?";
/// Named one by one, since `.env.example` and its like are there to be read.
pub(super) const ENV_FILES: [&str; 9] = [
    "**/.env",
    "**/.env.local",
    "**/.env.*.local",
    "**/.env.dev",
    "**/.env.development",
    "**/.env.prod",
    "**/.env.production",
    "**/.env.staging",
    "**/.env.test",
];
const MCP_EXAMPLE: &str = "\
# An MCP server's tools are refused too, until a rule names them:
# [[reads]]
# tool = [\"github:get_*\", \"github:list_*\"]
";
const SECRETS: &[&str] = &[".aws", ".config/gh", ".git-credentials", ".gnupg", ".netrc", ".ssh"];

/// A host's tools that read a file or run a command. It can do little with none of them.
pub fn main_tools(host: Host) -> Vec<String> {
    let all = READS.iter().flat_map(|(_, tools)| *tools).chain(SHELLS);
    all.filter(|tool| is_of(tool, host)).map(|tool| (*tool).into()).collect()
}

fn is_of(tool: &str, host: Host) -> bool {
    tool.split(':').next() == Some(host.server())
}

pub(super) fn tables(starter: &Starter<'_>) -> Vec<String> {
    let Starter { work, hosts, project, home, keys, .. } = *starter;
    let table = |remark: &str, heading: &str, tools: &[&str], terms: &str| {
        let is_wanted =
            |tool: &&&str| hosts.is_empty() || hosts.iter().any(|host| is_of(tool, *host));
        let tools: Vec<_> = tools.iter().filter(is_wanted).collect();
        (!tools.is_empty())
            .then(|| format!("{remark}[[{heading}]]\ntool = {}\n{terms}", list(tools)))
    };
    let confined = |remark, heading, groups: &[(&str, &[&str])], places: &str| -> Vec<String> {
        let one = |(argument, tools): &(&str, &[&str])| {
            table("", heading, tools, &format!("args.{argument}.under = {places}\n"))
        };
        let mut tables: Vec<String> = groups.iter().filter_map(one).collect();
        tables.iter_mut().take(1).for_each(|first| first.insert_str(0, remark));
        tables
    };
    let stacks = starter.stacks();
    let each = |part: fn(&Stack) -> &'static [&'static str]| -> Vec<&str> {
        stacks.iter().flat_map(|stack| part(stack)).copied().collect()
    };
    let (tests, tidies) = (each(|stack| stack.tests), each(|stack| stack.tidies));
    let (free, asked, options) = match work {
        Work::Review => (LOOKING.to_vec(), tests, SIDE_EFFECTS.to_vec()),
        Work::Edit => (
            [LOOKING, EDITING, &tests, &tidies].concat(),
            RISKY.to_vec(),
            [SIDE_EFFECTS, EDITING_SIDE_EFFECTS].concat(),
        ),
    };
    let variables = list([vec!["CI", "NO_COLOR"], each(|stack| stack.variables)].concat());
    let commands = |listed: &[&str]| format!("args.command.commands = {}\n", list(listed));
    let here = string(&starter.spelt(project));

    let mut tables = confined("", "reads", READS, &here);
    let remark = "# Plans, questions and subagents, but for one that would run elsewhere, without the hook.\n";
    tables.extend(table(remark, "reads", PLANNING, "args.isolation.absent = true\n"));
    if work == Work::Edit {
        tables.extend(confined("", "writes", WRITES, &here));
    }
    let plans = string(&starter.spelt(&host_folder(Host::ClaudeCode, home).join("plans")));
    let planners: &[&str] = &["claude:Edit", "claude:Read", "claude:Write"];
    let remark = "# Plan mode keeps its plans here.\n";
    tables.extend(confined(remark, "writes", &[("file_path", planners)], &plans));
    let (remark, outputs) =
        ("# Long output is put aside here, for the agent to read.\n", claude_project(starter));
    let terms = format!(
        "args.file_path.under = {}\nargs.file_path.glob = \"**/tool-results/*\"\n",
        string(&outputs)
    );
    tables.extend(table(remark, "reads", &["claude:Read"], &terms));
    let outputs =
        starter.paths(["agent-tools", "terminals"].map(|own| cursor_project(starter).join(own)));
    let remark = "# Cursor keeps long output here, and that of its terminals.\n";
    tables.extend(confined(remark, "reads", &[("file_path", &["cursor:Read"])], &outputs));
    tables.extend(table(
        "# A hook sees a line's words, and not what a program then does. `remit run` confines that.\n",
        "executes",
        SHELLS,
        &format!("{}args.command.variables = {variables}\n", commands(&[free, asked.clone()].concat())),
    ));
    tables.extend(table(
        "# Of those, these wait for `remit approve`.\n",
        "executes",
        SHELLS,
        &format!("{}ask = true\n", commands(&asked)),
    ));
    tables.extend(table(
        "# So do the options with which a command that only looks would write or execute, and a word\n\
         # such as `*.rs` or `\"$f\"` that could turn out to be one.\n",
        "executes",
        SHELLS,
        &format!("{}ask = true\n", commands(&options)),
    ));
    let terms = format!("args.command.regex = {}\n", string(PAGING));
    tables.extend(table("# Some lines of a file.\n", "reads", SHELLS, &terms));

    tables.push(MCP_EXAMPLE.into());

    if work == Work::Edit {
        let controls = [vec![project.join(".git"), starter.git()], starter.controls()].concat();
        let controls = starter.paths(outermost(&controls));
        let remark = "# The agent does not edit what holds it, or what Git runs.\n";
        tables.extend(confined(remark, "boundaries", WRITES, &controls));
    }
    let secrets = SECRETS.iter().map(|name| home.join(name));
    let secrets = secrets.chain([cargo_home(home).join("credentials.toml"), keys.into()]);
    let anywhere = |terms: String| format!("[[boundaries]]\ntool = \"*\"\nany_arg.{terms}\n");
    tables.push(anywhere(format!("glob = {}", list(ENV_FILES))));
    tables.push(anywhere(format!("under = {}", starter.paths(secrets))));
    tables
}

/// Where Claude Code keeps a project's sessions.
fn claude_project(starter: &Starter<'_>) -> String {
    let name = starter.project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    starter.spelt(&host_folder(Host::ClaudeCode, starter.home).join("projects").join(name))
}

/// Where Cursor keeps them.
fn cursor_project(starter: &Starter<'_>) -> PathBuf {
    let path = starter.project.to_string_lossy();
    let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    host_folder(Host::Cursor, starter.home).join("projects").join(Vec::from_iter(words).join("-"))
}
