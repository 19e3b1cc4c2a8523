//! Where each host keeps its hooks and its MCP servers.

use std::path::{Path, PathBuf};

use crate::Host;
use crate::starter::Repository;

/// Whose settings are meant.
#[derive(Clone, Copy, Debug)]
pub enum Level<'a> {
    /// Those of the project in a folder.
    Project(&'a Path),
    /// The user's, which hold in every project.
    User,
}

impl Level<'_> {
    pub(super) fn folder(self, host: Host, home: &Path) -> PathBuf {
        match self {
            Self::Project(project) => project.join(format!(".{}", host.server())),
            Self::User => host_folder(host, home),
        }
    }
}

/// One configuration file.
#[derive(Debug)]
pub struct Place {
    pub(crate) path: PathBuf,
    pub(crate) has_hooks: bool,
    /// The keys that lead to each table of servers in it.
    pub(super) servers: Vec<Vec<String>>,
}

/// The folder of a host's own settings and state.
pub(crate) fn host_folder(host: Host, home: &Path) -> PathBuf {
    moved(host).unwrap_or_else(|| home.join(format!(".{}", host.server())))
}

fn moved(host: Host) -> Option<PathBuf> {
    let set = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    match host {
        Host::ClaudeCode => set("CLAUDE_CONFIG_DIR"),
        Host::Codex => set("CODEX_HOME"),
        Host::Cursor => None,
        Host::Gemini => set("GEMINI_CLI_HOME").map(|home| home.join(".gemini")),
    }
}

/// A host's files, whether or not they exist.
pub fn places(host: Host, level: Level<'_>, home: &Path) -> Vec<Place> {
    let folder = level.folder(host, home);
    let hooks = |name| Place { path: folder.join(name), has_hooks: true, servers: Vec::new() };
    let servers = |path, keys: &[&str]| Place {
        path,
        has_hooks: false,
        servers: vec![keys.iter().map(|key| (*key).into()).collect()],
    };
    let state = || moved(host).unwrap_or(home.into()).join(".claude.json");
    match (host, level) {
        // The hook names paths on this machine, so it stays out of the file that a team shares.
        (Host::ClaudeCode, Level::Project(project)) => {
            // It files a project's own servers under the top of the repository.
            let top = Repository::around(project).map(|own| own.top).filter(|top| top != project);
            let keys = |folder: &Path| {
                vec!["projects".into(), folder.to_string_lossy().into(), "mcpServers".into()]
            };
            let own = top.as_deref().into_iter().chain([project]).map(keys).collect();
            vec![
                hooks("settings.local.json"),
                servers(project.join(".mcp.json"), &["mcpServers"]),
                Place { path: state(), has_hooks: false, servers: own },
            ]
        }
        (Host::ClaudeCode, Level::User) => {
            vec![hooks("settings.json"), servers(state(), &["mcpServers"])]
        }
        (Host::Codex, _) => {
            vec![hooks("hooks.json"), servers(folder.join("config.toml"), &["mcp_servers"])]
        }
        (Host::Cursor, _) => {
            vec![hooks("hooks.json"), servers(folder.join("mcp.json"), &["mcpServers"])]
        }
        (Host::Gemini, _) => {
            vec![Place {
                has_hooks: true,
                ..servers(folder.join("settings.json"), &["mcpServers"])
            }]
        }
    }
}
