//! What would keep a host from running its hooks, though they are in the right file. A host that skips
//! them lets every call through.

use std::path::{Path, PathBuf};

use jsonc_parser::{JsonValue, parse_to_value};
use serde_json::Value;

use super::document::{BOM, Document, syntax};
use super::file;
use super::handlers::NAME;
use super::places::{Level, Place, places};
use crate::Host;

const SLASHES: &str =
    r"it takes `//` and `/*…*/` for comments even in a string; write `\/` and `\u002a` there";
/// Each leaves Claude Code without hooks.
const BARE_MODES: [&str; 2] = ["CLAUDE_CODE_SAFE_MODE", "CLAUDE_CODE_SIMPLE"];

/// Each cause, in words, in the files as they are now.
pub fn obstacles(host: Host, level: Level<'_>, home: &Path) -> Vec<String> {
    let own = places(host, level, home).into_iter().filter(|place| place.has_hooks);
    let skipped = own.filter_map(|Place { path, .. }| {
        let flaw = match linked(host, level, &path) {
            true => "a symbolic link leads to it".into(),
            false => flaw(host, &file::read_settings(&path).ok()??)?,
        };
        Some(format!("no hook runs while {host} cannot read {}: {flaw}", path.display()))
    });
    skipped.chain(switched_off(host, &settings(host, level, home))).collect()
}

fn linked(host: Host, level: Level<'_>, file: &Path) -> bool {
    matches!((host, level), (Host::Cursor, Level::Project(_)))
        && file.ancestors().take(2).any(Path::is_symlink)
}

/// What a host does not take in its file of hooks, though [`Document`] does.
fn flaw(host: Host, text: &str) -> Option<String> {
    let (takes_bom, takes_comments) = match host {
        Host::ClaudeCode => (true, false),
        Host::Codex => (false, false),
        Host::Cursor | Host::Gemini => (false, true),
    };
    let bare = text.strip_prefix(BOM);
    if bare.is_some() && !takes_bom {
        return Some("it begins with a byte order mark; save it as UTF-8 without one".into());
    }
    let options = syntax(takes_comments, false);
    // The parser that keeps a file's layout takes comments whatever the options say.
    let mut names = match parse_to_value(bare.unwrap_or(text), &options) {
        Ok(Some(JsonValue::Object(root))) if host == Host::Codex => {
            root.into_iter().map(|(name, _)| name)
        }
        Ok(Some(_)) if host == Host::Cursor => return is_maimed(text).then(|| SLASHES.into()),
        Ok(_) => return None,
        Err(error) => return Some(error.to_string()),
    };
    let stray = names.find(|name| !["hooks", "description"].contains(&&**name))?;
    Some(format!("it has `{stray}` beside `hooks`"))
}

/// Whether the file no longer parses, or lacks a hook of ours, once Cursor has cut out what it takes for comments.
fn is_maimed(text: &str) -> bool {
    let lines = text.lines().map(|line| line.split("//").next().unwrap_or_default());
    let (lines, mut left) = (Vec::from_iter(lines).join("\n"), String::new());
    let mut rest = lines.as_str();
    while let Some((before, inside)) = rest.split_once("/*")
        && let Some((_, after)) = inside.split_once("*/")
    {
        (left, rest) = (left + before, after);
    }
    left += rest;
    let ours = |text: &str| text.matches(" hook cursor ").count();
    left.parse::<Value>().is_err() || ours(&left) < ours(&lines)
}

/// The files that can switch hooks off. Each overrides those after it.
fn settings(host: Host, level: Level<'_>, home: &Path) -> Vec<(PathBuf, Document)> {
    let name = if host == Host::Codex { "config.toml" } else { "settings.json" };
    let mut paths = Vec::new();
    if let Level::Project(_) = level {
        let folder = level.folder(host, home);
        paths.extend((host == Host::ClaudeCode).then(|| folder.join("settings.local.json")));
        paths.push(folder.join(name));
    }
    paths.push(Level::User.folder(host, home).join(name));
    let read = |path: PathBuf| {
        let document = Document::parse(&file::read_settings(&path).ok()??, &path).ok()?;
        Some((path, document))
    };
    paths.into_iter().filter_map(read).collect()
}

fn switched_off(host: Host, settings: &[(PathBuf, Document)]) -> Vec<String> {
    let switches: &[(&[&str], bool)] = match host {
        Host::ClaudeCode => &[(&["disableAllHooks"], true)],
        Host::Codex => &[(&["features", "hooks"], false), (&["features", "codex_hooks"], false)],
        Host::Cursor => &[],
        Host::Gemini => &[(&["hooksConfig", "enabled"], false)],
    };
    let in_force = |keys: &[&str], counts: fn(&Value) -> bool| {
        settings.iter().find_map(|(path, document)| {
            Some((path.display(), document.get(keys).ok().filter(counts)?))
        })
    };
    let off = switches.iter().filter_map(|(keys, off)| {
        let (path, _) = in_force(keys, Value::is_boolean).filter(|(_, value)| value == off)?;
        Some(format!("no hook runs while `{}` is {off} in {path}", keys.join(".")))
    });
    // Gemini joins the lists of all its files.
    let listed = settings.iter().filter(|_| host == Host::Gemini).filter_map(|(path, document)| {
        let disabled = document.get(&["hooksConfig", "disabled"]).ok()?;
        disabled.as_array()?.contains(&Value::from(NAME)).then(|| {
            let path = path.display();
            format!("no hook runs while `hooksConfig.disabled` lists \"{NAME}\" in {path}")
        })
    });
    let bare = BARE_MODES.iter().filter(|_| host == Host::ClaudeCode).filter_map(|name| {
        let is_on = |value: &Value| {
            !["", "0", "false", "no", "off"].contains(&value.to_string().trim_matches('"'))
        };
        let (path, _) =
            in_force(&["env", name], |own| !own.is_null()).filter(|(_, value)| is_on(value))?;
        Some(format!("no hook runs while `env.{name}` is set in {path}"))
    });
    off.chain(listed).chain(bare).collect()
}
