//! Where a file tool can reach. A search with no path starts at the working folder, and its pattern can
//! lead anywhere, so both are put into the argument that a rule confines.

use std::path::Path;

use serde_json::Value;

use crate::Host;
use crate::event::Members;

/// The arguments in which the hosts' tools take a path.
const PATHS: [&str; 6] =
    ["path", "file_path", "dir_path", "notebook_path", "absolute_path", "target_directory"];
/// A pattern with more alternatives, or more bytes, counts as reaching everywhere.
const ALTERNATIVES: usize = 256;
const PATTERN_BYTES: usize = 4096;

/// Rewrites a tool's path to all the places that the call reaches. `starts` are those of a search that
/// names none.
pub(crate) fn spell_out(
    host: Host,
    tool: &str,
    arguments: &mut Members,
    starts: &[&str],
) -> Result<(), String> {
    let mut given = strings(arguments, &PATHS)?;
    // Some tools trim a path, which can turn a relative one into an absolute one.
    if given.iter().any(|path| path.trim_matches(is_blank) != *path) {
        return Err("a path starts or ends with white space".into());
    }
    if host == Host::Gemini {
        given = as_gemini_reads(&given)?;
    }
    let (names, patterns): (&[&str], Option<&[&str]>) = match (host, tool) {
        (Host::ClaudeCode, "Glob") => (&["path"], Some(&["pattern"])),
        (Host::ClaudeCode, "Grep" | "LS") => (&["path"], Some(&["glob"])),
        (Host::Cursor, "Glob") => (&["path", "file_path"], Some(&["pattern", "glob_pattern"])),
        (Host::Cursor, "Grep" | "List") => (&["path", "file_path"], Some(&["glob"])),
        (Host::Cursor, "Read" | "Write" | "Delete") => (&["file_path"], None),
        (Host::Gemini, "replace") if is_searched_for(arguments, starts)? => {
            return Err("there is no such file in the working folder; give its whole path".into());
        }
        (Host::Gemini, "read_file" | "write_file" | "replace") => (&["file_path"], None),
        (Host::Gemini, "glob") => (&["dir_path"], Some(&["pattern"])),
        (
            Host::Gemini,
            "grep_search" | "search_file_content" | "list_directory" | "read_many_files",
        ) => (&["dir_path"], Some(&["include", "include_pattern", "paths"])),
        _ => return Ok(()),
    };
    let bases = match (given.is_empty() && patterns.is_some(), starts) {
        (false, _) => &given,
        (true, []) => &["/"][..],
        (true, starts) => starts,
    };
    let mut places: Vec<String> = bases.iter().map(|base| (*base).into()).collect();
    let mut patterns = strings(arguments, patterns.unwrap_or_default())?;
    if (host, tool) == (Host::ClaudeCode, "Grep") {
        patterns = patterns.iter().flat_map(|list| as_claude_splits(list)).collect();
    }
    for pattern in patterns {
        for lead in leads(pattern.trim_matches(is_blank)) {
            places.extend(bases.iter().map(|base| join(base, &lead)));
        }
    }
    places.sort();
    places.dedup();
    let value = match places.as_slice() {
        [] => return Err("the call names no file".into()),
        [one] => Value::from(one.as_str()),
        _ => Value::from(places),
    };
    arguments.extend(names.iter().map(|name| ((*name).into(), value.clone())));
    Ok(())
}

/// Its `glob` is a list, parted at white space and, in a piece without braces, at commas.
fn as_claude_splits(list: &str) -> impl Iterator<Item = &str> {
    // A longer one reaches everywhere as it is.
    let short = if list.len() <= PATTERN_BYTES { list } else { "" };
    let pieces = short.split(is_blank).flat_map(|piece| {
        let has_braces = piece.contains('{') && piece.contains('}');
        piece.split(move |c| c == ',' && !has_braces)
    });
    pieces.chain([list])
}

/// Gemini decodes a path as if it were a URL, and may drop an `@` at its start.
pub(crate) fn as_gemini_reads<'a>(paths: &[&'a str]) -> Result<Vec<&'a str>, String> {
    let is_escape =
        |three: &[u8]| matches!(three, [b'%', hex @ ..] if hex.iter().all(u8::is_ascii_hexdigit));
    let is_url =
        |path: &&str| path.starts_with("file:") || path.as_bytes().windows(3).any(is_escape);
    if paths.iter().any(is_url) {
        return Err("a path is written as a URL, or holds a `%` escape".into());
    }
    let bare = paths.iter().filter_map(|path| path.strip_prefix('@'));
    let bare =
        bare.map(|path| path.trim_start_matches(['/', '\\'])).filter(|path| !path.is_empty());
    Ok(paths.iter().copied().chain(bare).collect())
}

/// If the file to edit is not there, Gemini takes any whose path ends in the same way.
fn is_searched_for(arguments: &Members, starts: &[&str]) -> Result<bool, String> {
    let is_lost = |path: &&str| {
        let found = starts.first().map(|start| Path::new(start).join(path));
        !path.starts_with('/') && found.is_none_or(|file| !file.exists())
    };
    let is_new = strings(arguments, &["old_string"])?.is_empty();
    Ok(!is_new && strings(arguments, &["file_path"])?.iter().any(is_lost))
}

/// A path from a folder. Its `..` stay, for the gate to read both ways.
pub(crate) fn join(folder: &str, path: &str) -> String {
    match path.starts_with(['/', '~']) {
        true => path.into(),
        false => format!("{}/{path}", folder.trim_end_matches('/')),
    }
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// The texts, other than empty ones, in some of the arguments.
fn strings<'a>(arguments: &'a Members, names: &[&str]) -> Result<Vec<&'a str>, String> {
    let mut texts = Vec::new();
    for (name, value) in names.iter().filter_map(|name| arguments.get_key_value(*name)) {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for item in items.iter().filter(|item| !item.is_null()) {
            texts.push(item.as_str().ok_or_else(|| format!("`{name}` is not a text"))?);
        }
    }
    texts.retain(|text| !text.is_empty());
    Ok(texts)
}

/// The paths that a pattern spells before its first wildcard, one for each alternative that spells any.
fn leads(pattern: &str) -> Vec<String> {
    let lead = |pattern: String| {
        let wild = pattern.find(['*', '?', '[', '(', '\\']).unwrap_or(pattern.len());
        let (plain, _) = pattern.split_at(wild);
        let folder = plain.rfind('/').map_or(0, |slash| slash + 1);
        let (lead, rest) = pattern.split_at(if wild == pattern.len() { wild } else { folder });
        // `[.][.]` and `\.\.` are `..` to some matchers, and a backslash is a slash to others.
        let bare: String = rest.chars().filter(|c| !"[]\\".contains(*c)).collect();
        let climbs = bare.split(['/', '(', '|', ')']).any(|part| part == "..")
            || rest.starts_with('\\')
            || rest.contains("..\\");
        if climbs { "/".into() } else { lead.to_owned() }
    };
    let all = alternatives(pattern).unwrap_or_else(|| vec!["/".into()]);
    all.into_iter().map(lead).filter(|lead| !lead.is_empty()).collect()
}

/// A pattern with its braces expanded, unless matchers could differ on that.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    if pattern.len() > PATTERN_BYTES || pattern.contains('{') && pattern.contains('\\') {
        return None;
    }
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = open.pop() {
        let Some((before, rest)) = pattern.rsplit_once('{') else {
            done.push(pattern);
            continue;
        };
        // A range of characters can take in a dot or a slash.
        let (inside, after) = rest.split_once('}').filter(|(inside, _)| !inside.contains(".."))?;
        open.extend(inside.split(',').map(|choice| format!("{before}{choice}{after}")));
        if open.len() + done.len() > ALTERNATIVES {
            return None;
        }
    }
    Some(done)
}
