//! Scopes to start from, fitted to one project and to the programs on this machine.

mod repository;
mod rules;
mod sandbox;
mod stacks;

use std::path::{Path, PathBuf};

use remit_core::Name;

use crate::Host;
use crate::setup::{Level, host_folder, places};
pub use repository::Repository;
pub use rules::main_tools;
use stacks::Stack;

/// The column after which a list goes on in the next line.
const WIDTH: usize = 100;

/// What the agent is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Read the project, and change nothing.
    Review,
    /// Edit the project, test it and commit.
    Edit,
}

/// All that a starter scope depends on. Every path is absolute.
pub struct Starter<'a> {
    /// The work.
    pub work: Work,
    /// The receipt's name.
    pub name: &'a Name,
    /// The agents that it is for. With none, it has rules for all, and its sandbox has room for none.
    pub hosts: &'a [Host],
    /// The project's folder.
    pub project: &'a Path,
    /// The repository that it is in.
    pub repository: Option<&'a Repository>,
    /// Where the scope is saved, if it is.
    pub file: Option<&'a Path>,
    /// The user's home folder.
    pub home: &'a Path,
    /// The folder of remit's keys.
    pub keys: &'a Path,
    /// The path of `remit`, which hooks and gateways inside the sandbox run.
    pub program: &'a Path,
    /// Finds a program on `PATH`.
    pub find_program: &'a dyn Fn(&str) -> Option<String>,
}

impl Starter<'_> {
    /// The scope file.
    pub fn text(&self) -> String {
        let purpose = match self.work {
            Work::Review => "Read this project, and change nothing.",
            Work::Edit => "Edit this project, test it and commit.",
        };
        let settings = format!(
            "# {purpose} Sign it with `remit grant`, and again after each change.\n\
             name = {}\nexpires = \"8h\"\n\
             # outside_scope = \"ask\"   # ask about what no rule grants, and do not refuse it\n",
            string(self.name.as_str())
        );
        [vec![settings], rules::tables(self), vec![sandbox::table(self)]].concat().join("\n")
    }

    /// The folders that must exist before a run, since a review cannot make them.
    pub fn build_folders(&self) -> Vec<PathBuf> {
        let stacks = Stack::found_in(self.project).filter(|_| self.work == Work::Review);
        stacks.filter_map(|stack| Some(self.project.join(stack.builds_in?))).collect()
    }

    /// The agents' own folders, which must exist too, since a sandbox leaves out what does not.
    pub fn host_folders(&self) -> Vec<PathBuf> {
        self.hosts.iter().map(|host| host_folder(*host, self.home)).collect()
    }

    /// The agents' own settings, each with a text that sets nothing. A sandbox cannot keep one that is missing
    /// from being made, with a hook that would later run outside.
    pub fn host_files(&self) -> Vec<(PathBuf, &'static str)> {
        let each = self.hosts.iter().flat_map(|host| {
            places(*host, Level::User, self.home).into_iter().filter_map(move |place| {
                let empty = match (host, place.has_hooks) {
                    (Host::ClaudeCode, false) => return None,
                    (Host::ClaudeCode | Host::Gemini, _) => "{}\n",
                    (Host::Codex, true) => "{ \"hooks\": {} }\n",
                    (Host::Codex, false) => "",
                    (Host::Cursor, true) => "{ \"version\": 1, \"hooks\": {} }\n",
                    (Host::Cursor, false) => "{ \"mcpServers\": {} }\n",
                };
                Some((place.path, empty))
            })
        });
        each.collect()
    }

    /// The work tree, which Git must see whole. One that takes in the home folder is not shown.
    pub fn work_tree(&self) -> Option<&Path> {
        let home = self.home.canonicalize().unwrap_or(self.home.into());
        self.repository.map(|it| it.top.as_path()).filter(|top| !home.starts_with(top))
    }

    /// The project's, or all of them for a project that has none yet.
    fn stacks(&self) -> Vec<&'static Stack> {
        let found: Vec<_> = Stack::found_in(self.project).collect();
        if found.is_empty() { Stack::ALL.iter().collect() } else { found }
    }

    /// What decides which code runs outside the sandbox, or whether the gate is asked at all.
    fn controls(&self) -> Vec<PathBuf> {
        let folders = Host::ALL.map(|host| self.project.join(format!(".{}", host.server())));
        let scope = self.file.filter(|file| file.starts_with(self.project)).map(PathBuf::from);
        let git = self.git();
        let is_writable = |path: &PathBuf| path.starts_with(self.project) || path.starts_with(&git);
        let others = self.repository.into_iter().flat_map(Repository::controls).filter(is_writable);
        let usual = [git.join("config"), git.join("hooks"), self.project.join(".mcp.json")];
        usual.into_iter().chain(folders).chain(scope).chain(others).collect()
    }

    fn git(&self) -> PathBuf {
        self.repository.map_or(self.project.join(".git"), |it| it.git.clone())
    }

    /// A path as the file spells it, which is relative where that lets it move with the project.
    fn spelt(&self, path: &Path) -> String {
        let is_beside = self.file.and_then(Path::parent) == Some(self.project);
        match (path.strip_prefix(self.project), path.strip_prefix(self.home)) {
            (Ok(rest), _) if is_beside && rest.as_os_str().is_empty() => ".".into(),
            (Ok(rest), _) if is_beside => format!("./{}", rest.display()),
            (_, Ok(rest)) => format!("~/{}", rest.display()),
            _ => path.display().to_string(),
        }
    }

    fn paths(&self, paths: impl IntoIterator<Item = PathBuf>) -> String {
        list(paths.into_iter().map(|path| self.spelt(&path)))
    }
}

fn string(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

/// An array, on one line if that is short.
fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items.into_iter().map(|item| string(item.as_ref())) {
        match lines.last_mut().filter(|line| line.len() + item.len() + 7 <= WIDTH) {
            Some(line) => *line += &format!(", {item}"),
            None => lines.push(item),
        }
    }
    match lines.as_slice() {
        [] | [_] => format!("[{}]", lines.concat()),
        _ => format!("[\n    {},\n]", lines.join(",\n    ")),
    }
}
