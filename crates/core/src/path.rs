//! Paths as text. Nothing here touches a file system.

use std::borrow::Cow;

use crate::Facts;

/// What a decision will want to know of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Where its links lead.
    Links,
    /// Also whether its folders ignore case, which only a restriction asks.
    LinksAndCase,
}

/// Removes `.`, `..`, repeated slashes and a final slash. A relative path keeps its leading `..`.
pub fn normalise(path: &str) -> Cow<'_, str> {
    let rooted = path.starts_with('/');
    let mut parts = path.as_bytes().split(|byte| *byte == b'/').skip(rooted.into());
    // Without branches, so that the compiler tests many bytes at once.
    let pairs = path.bytes().zip(path.as_bytes().iter().skip(1));
    let is_odd =
        pairs.fold(false, |odd, (one, next)| odd | (one == b'/') & matches!(next, b'/' | b'.'));
    if rooted && !is_odd && !path.ends_with('/')
        || parts.all(|part| !matches!(part, b"" | b"." | b".."))
    {
        return path.into();
    }
    let mut kept: Vec<&str> = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            ".." if rooted => {}
            _ => kept.push(part),
        }
    }
    format!("{}{}", if rooted { "/" } else { "" }, kept.join("/")).into()
}

/// Whether a normalised path is the folder or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    below(path, folder).is_some()
}

/// What follows the folder in a normalised path: nothing, or a slash and more.
pub(crate) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('/'))
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The absolute path that a value names, with its `..` still in place, if that can be known.
pub fn absolute<'a>(value: &'a str, facts: &Facts) -> Option<Cow<'a, str>> {
    let path: Cow<'a, str> = if value.starts_with('/') {
        value.into()
    } else if let Some(rest) = value.strip_prefix('~') {
        // `~name` is another user's home, which the gate does not look up.
        let home =
            facts.observed.home.as_ref().filter(|_| rest.is_empty() || rest.starts_with('/'));
        format!("{}{rest}", home?).into()
    } else if value.is_empty() || is_url(value) {
        return None;
    } else {
        format!("{}/{value}", facts.asserted.cwd.as_ref()?).into()
    };
    (path.starts_with('/') && !path.contains('\0')).then_some(path)
}

/// A program in C would stop reading here.
pub(crate) fn before_nul(value: &str) -> &str {
    value.split('\0').next().unwrap_or(value)
}

/// A URL would otherwise count as a relative path, and so as inside the working folder.
fn is_url(value: &str) -> bool {
    value.split_once(':').is_some_and(|(scheme, rest)| {
        scheme.eq_ignore_ascii_case("file")
            || rest.starts_with("//")
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

/// The spellings under which the gate looks a path up.
///
/// Some tools remove `..` first and some leave it to the kernel, and after a link those differ.
pub(crate) fn lookups(absolute: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let normal = normalise(absolute);
    let climbs = normal.len() != absolute.len() && absolute.split('/').any(|part| part == "..");
    std::iter::once(normal).chain(climbs.then_some(absolute.into()))
}

/// The real paths that an absolute path may mean. `None` stands for one that could not be found.
pub fn reals<'a>(
    absolute: &'a str,
    facts: &'a Facts,
) -> impl Iterator<Item = Option<Cow<'a, str>>> {
    lookups(absolute).map(|spelling| match facts.observed.links.get(spelling.as_ref()) {
        Some(real) => real.as_deref().map(Cow::from),
        None if spelling.contains("..") => Some(normalise(absolute)),
        None => Some(spelling),
    })
}

/// Where a rule's folder really is.
pub(crate) fn real_folder<'a>(folder: &'a str, facts: &'a Facts) -> Option<&'a str> {
    facts.observed.links.get(folder).map_or(Some(folder), Option::as_deref)
}

/// What a relative path would be from each folder above this one, nearest first.
pub(crate) fn from_above<'a>(folder: &'a str, relative: &str) -> impl Iterator<Item = String> + 'a {
    let tail = normalise(relative).trim_start_matches("../").to_owned();
    folder.rmatch_indices('/').map(move |(at, _)| format!("{}/{tail}", folder.split_at(at).0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalising() {
        for (path, normal) in [
            ("/a//b/./c/", "/a/b/c"),
            ("/a/b/../../../c", "/c"),
            ("/", "/"),
            ("/..", "/"),
            ("a/../../b", "../b"),
            ("/a/..b/c..", "/a/..b/c.."),
        ] {
            assert_eq!(normalise(path), normal);
        }
    }

    #[test]
    fn making_absolute() {
        let mut facts = Facts::default();
        facts.observed.home = Some("/home/u".into());
        facts.asserted.cwd = Some("/w".into());
        for (value, path) in [
            ("~", Some("/home/u")),
            ("~/a", Some("/home/u/a")),
            ("a:b", Some("/w/a:b")),
            ("file:///etc/a", None),
            ("FILE:/etc/x", None),
            ("~root/a", None),
            ("", None),
            ("/a\0", None),
            ("https://example.com/a", None),
        ] {
            assert_eq!(absolute(value, &facts).as_deref(), path, "{value}");
        }
        facts.asserted.cwd = Some("relative".into());
        assert_eq!(absolute("a", &facts), None);
    }
}
