//! What Git says about the repository that a project is in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::rules::ENV_FILES;

/// In a folder of Git's, what says which settings and hooks it uses.
const STEERING: [&str; 3] = ["commondir", "config.worktree", "modules"];

/// A repository with a work tree. Every path is absolute.
#[derive(Debug)]
pub struct Repository {
    /// The work tree's top.
    pub top: PathBuf,
    /// Its `.git`, which a linked worktree has elsewhere.
    pub(super) git: PathBuf,
}

impl Repository {
    /// The one that a folder is in, if there is one and Git is installed.
    pub fn around(folder: &Path) -> Option<Self> {
        let path = |option| path(folder, &["rev-parse", option]);
        Some(Self { top: path("--show-toplevel")?, git: path("--git-common-dir")? })
    }

    /// The files that a starter hides and Git tracks, from the top.
    pub fn tracked_secrets(&self) -> Vec<String> {
        self.secrets(&["--cached"])
    }

    /// Those that it neither tracks nor ignores.
    pub fn unignored_secrets(&self) -> Vec<String> {
        self.secrets(&["--others", "--exclude-standard"])
    }

    /// Whether `git add -A` would take a file.
    pub fn takes(&self, file: &Path) -> bool {
        let ignored = |file: &str| said(&self.top, &["check-ignore", "--", file]).is_some();
        let Ok(real) = file.canonicalize() else { return false };
        real.starts_with(&self.top) && !real.to_str().is_some_and(ignored)
    }

    /// What exists, besides `config` and `hooks`, that could have Git run other code.
    pub(super) fn controls(&self) -> Vec<PathBuf> {
        let linked = fs::read_dir(self.git.join("worktrees")).into_iter().flatten().flatten();
        let folders = linked.map(|entry| entry.path()).chain([self.git.clone()]);
        let steering = folders.flat_map(|folder| STEERING.map(|name| folder.join(name)));
        let submodules =
            said(&self.top, &["submodule", "--quiet", "foreach", "--recursive", "pwd"]);
        let trees = submodules.iter().flat_map(|all| all.lines()).map(Path::new);
        let pointers = trees.chain([self.top.as_path()]).map(|tree| tree.join(".git"));
        // This follows `core.hooksPath`.
        let hooks = path(&self.top, &["rev-parse", "--git-path", "hooks"]);
        let mut controls: Vec<_> = steering
            .filter(|path| path.exists())
            .chain(pointers.filter(|path| path.is_file()))
            .chain(hooks)
            .collect();
        controls.sort();
        controls
    }

    fn secrets(&self, options: &[&str]) -> Vec<String> {
        let patterns = ENV_FILES.map(|glob| format!(":(glob){glob}"));
        let patterns = patterns.each_ref().map(String::as_str);
        let listed = said(&self.top, &[&["ls-files", "-z"], options, &["--"], &patterns].concat());
        listed.unwrap_or_default().split_terminator('\0').map(String::from).collect()
    }
}

fn path(folder: &Path, arguments: &[&str]) -> Option<PathBuf> {
    folder.join(said(folder, arguments)?.trim_end_matches('\n')).canonicalize().ok()
}

fn said(folder: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    let ran = git.current_dir(folder).args(arguments).stdin(Stdio::null()).output().ok()?;
    ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).into())
}
