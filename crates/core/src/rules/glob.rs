//! Globs and regular expressions that match a whole string in linear time.
//!
//! `globset` is not used because it reads `**` as `*` unless it fills a path component, which would
//! quietly narrow a boundary such as `**.pem`.

use std::sync::OnceLock;

use regex::{Regex, RegexBuilder};

use super::RuleError;
use crate::{limits, text};

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// Makes a glob that matches only this text.
pub fn escape_glob(text: &str) -> String {
    text.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

#[derive(Debug)]
pub(super) struct Glob {
    regex: regex::bytes::Regex,
    pub(super) pattern: String,
    /// For an absolute pattern, its folder before the first wildcard.
    pub(super) folder: Option<String>,
    /// Whether it ends in `/**`.
    is_tree: bool,
    /// Whether it starts with `**`, and so means the same in any folder.
    pub(super) is_anywhere: bool,
    /// Whether it ends in a wildcard.
    pub(super) is_open: bool,
    /// The pattern in one case, which most disks never need.
    folded: OnceLock<Option<Box<Self>>>,
}

impl Glob {
    pub(super) fn new(pattern: &str) -> Result<Self, RuleError> {
        let fail =
            |problem: &str| RuleError::Pattern { pattern: pattern.into(), problem: problem.into() };
        let (source, literal) = translate(pattern).map_err(fail)?;
        let folder = literal.starts_with('/').then(|| literal.rsplit_once('/')).flatten();
        let regex = regex::bytes::RegexBuilder::new(&format!(r"\A(?:{source})\z"))
            .size_limit(limits::PATTERN_BYTES)
            .build();
        Ok(Self {
            regex: regex.map_err(|error| fail(&last_line(&error)))?,
            pattern: pattern.into(),
            folder: folder.map(|(folder, _)| if folder.is_empty() { "/" } else { folder }.into()),
            is_tree: pattern.ends_with("/**"),
            is_anywhere: pattern.starts_with("**"),
            is_open: pattern.ends_with('*'),
            folded: OnceLock::new(),
        })
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text.as_bytes())
    }

    /// Forbidding all that is in a folder also forbids listing or moving the folder.
    pub(super) fn forbids(&self, path: &str) -> bool {
        self.matches(path) || self.is_tree && self.matches(&format!("{path}/"))
    }

    /// The same in whichever case. A pattern that has no such form, as with `[Z-a]`, forbids all.
    pub(super) fn forbids_in_any_case(&self, path: &str) -> bool {
        let compile = || Self::new(&text::folded(&self.pattern)).ok().map(Box::new);
        self.folded.get_or_init(compile).as_ref().is_none_or(|own| own.forbids(&text::folded(path)))
    }
}

/// Compiles a regular expression that must match all of a string.
pub(super) fn whole(source: &str, dot_matches_newline: bool) -> Result<Regex, String> {
    RegexBuilder::new(&format!(r"\A(?:{source})\z"))
        .dot_matches_new_line(dot_matches_newline)
        .size_limit(limits::PATTERN_BYTES)
        .build()
        .map_err(|error| last_line(&error))
}

/// Refuses a source such as `a)|(b`, which only parses inside the anchors and would escape them.
pub(super) fn check_alone(source: &str) -> Result<(), String> {
    regex_syntax::parse(source).map(drop).map_err(|error| last_line(&error))
}

fn last_line(error: &impl ToString) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}

/// The regular expression for a glob, and the literal text that the glob starts with. Its stars take
/// bytes, which matches the same texts and compiles several times faster.
fn translate(pattern: &str) -> Result<(String, String), &'static str> {
    let (mut source, mut literal) = (String::new(), String::new());
    let (mut in_prefix, mut open_braces, mut previous) = (true, 0_usize, '/');
    let mut chars = pattern.chars().peekable();
    while let Some(mut c) = chars.next() {
        in_prefix &= c == '\\' || !SPECIAL.contains(&c);
        match c {
            '*' if chars.next_if_eq(&'*').is_none() => source.push_str("(?-u:[^/]*)"),
            // `**/` may also match no folder at all.
            '*' if "/{,".contains(previous) && chars.next_if_eq(&'/').is_some() => {
                source.push_str("(?s-u:.*/)?");
                c = '/';
            }
            '*' => source.push_str("(?s-u:.*)"),
            '?' => source.push_str("[^/]"),
            '[' => {
                let negated = chars.next_if(|c| "!^".contains(*c)).is_some();
                source.push_str(if negated { "[^/" } else { "[" });
                loop {
                    match chars.next().ok_or("a `[` is never closed")? {
                        ']' => break source.push(']'),
                        '-' if !source.ends_with(['[', '/', '-']) => source.push('-'),
                        member => source.push_str(&regex::escape(&member.to_string())),
                    }
                }
            }
            '{' => {
                open_braces += 1;
                source.push_str("(?:");
            }
            ',' if open_braces > 0 => source.push('|'),
            '}' => {
                open_braces = open_braces.checked_sub(1).ok_or("a `}` closes nothing")?;
                source.push(')');
            }
            _ => {
                if c == '\\' {
                    c = chars.next().ok_or("it ends in a backslash")?;
                }
                source.push_str(&regex::escape(&c.to_string()));
                literal.extend(in_prefix.then_some(c));
            }
        }
        previous = c;
    }
    if open_braces > 0 { Err("a `{` is never closed") } else { Ok((source, literal)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching() {
        for (pattern, text, matches) in [
            ("*.md", "a.md", true),
            ("*.md", "d/a.md", false),
            ("*.md", "a.md\n", false),
            ("**.pem", "/d/a.pem", true),
            ("**/.env", ".env", true),
            ("**/.env", "/a\n/.env", true),
            ("**/.env", "/a/x.env", false),
            ("/a/**/z", "/a/z", true),
            ("a**/z", "az", false),
            ("caf?", "café", true),
            ("*??", "é", false),
            ("**[!é]", "é", false),
            ("{main,release/*}", "release/1", true),
            ("[!a-c]x", "dx", true),
            ("[!a-c]x", "/x", false),
            ("[a&&b]", "&", true),
            (r"\*(a)+", "*(a)+", true),
        ] {
            assert_eq!(Glob::new(pattern).unwrap().matches(text), matches, "{pattern} {text}");
        }
    }

    #[test]
    fn matching_in_any_case() {
        for (pattern, text, forbids) in [
            ("**/.env", "/a/.ENV", true),
            ("**/.env", "/a/.ENVY", false),
            ("/Users/a/.ssh/**", "/users/A/.\u{df}h", true),
            ("**/.ssh/*", "/.\u{17f}\u{1e9e}h/key", false),
            ("**/.ssh/*", "/.\u{1e9e}H/key", true),
            ("**/config", "/con\u{fb01}g", true),
            ("**/caf\u{e9}", "/CAFE\u{301}", true),
            ("**/[A-C].key", "/b.\u{212a}ey", true),
            ("[Z-a]", "anything", true),
        ] {
            let glob = Glob::new(pattern).unwrap();
            assert_eq!(glob.forbids_in_any_case(text), forbids, "{pattern} {text}");
        }
    }

    #[test]
    fn an_escaped_folder_is_literal() {
        let glob = Glob::new(&format!("{}/*.md", escape_glob("/a [1]/{b}"))).unwrap();
        assert!(glob.matches("/a [1]/{b}/x.md"));
        assert_eq!(glob.folder.as_deref(), Some("/a [1]/{b}"));
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for pattern in ["[a", "{a", "a}", "a\\", "[z-a]"] {
            assert!(Glob::new(pattern).is_err(), "{pattern}");
        }
        assert!(check_alone("a)|(b").is_err());
    }
}
