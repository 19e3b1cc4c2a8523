//! Where a path really leads.
//!
//! `fs::canonicalize` will not do: it fails on a file that is yet to be written, and a dangling link
//! is just where a write would escape.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;

use remit_core::path::{self, Wanted};
use remit_core::{limits, text};

/// Linux gives up after as many.
const LINKS: usize = 40;
/// No file system in use has longer names, even counted in bytes of UTF-8.
const NAME_BYTES: usize = 1024;

/// From this length, the system does not look a path up.
const PATH_BYTES: usize = if cfg!(target_os = "linux") { limits::PATH_BYTES } else { 1024 };
/// Below these, a file has another name that no link shows.
const OPAQUE: [&str; 8] = [
    // These depend on who asks, and the tool is another process.
    "/dev/fd",
    "/proc/self/fd",
    "/proc/self/map_files",
    "/proc/self/task",
    // On macOS.
    "/.nofollow",
    "/.resolve",
    "/.vol",
    "/system/volumes/data",
];

/// Whether a folder on the way to this absolute path takes a name in another case.
pub fn ignores_case(path: &str) -> bool {
    let mut resolver = Resolver::default();
    resolver.real(path, Wanted::LinksAndCase);
    resolver.ignores_case
}

/// Resolves the paths of one call, within [`limits::LOOKUP_BYTES`].
#[derive(Default)]
pub(crate) struct Resolver {
    links: BTreeMap<String, Option<String>>,
    seen: HashMap<String, Node>,
    /// For some folders, each name in them by its composed form.
    listings: HashMap<String, HashMap<String, String>>,
    /// Whether any of the folders that were tried takes a name in another case.
    pub(crate) ignores_case: bool,
    tried: HashSet<String>,
    bytes: usize,
}

#[derive(Clone)]
enum Node {
    Present,
    Missing,
    Link(String),
    Unknown,
}

impl Resolver {
    /// Looks up an absolute path. Gives `None` once the limit is passed.
    pub(crate) fn note(&mut self, spelling: &str, wanted: Wanted) -> Option<()> {
        let is_new = !self.links.contains_key(spelling);
        if is_new || wanted == Wanted::LinksAndCase {
            let real = self.real(spelling, wanted);
            if is_new && real.as_deref() != Some(&path::normalise(spelling)) {
                self.bytes += spelling.len() + real.as_ref().map_or(0, String::len);
                self.links.insert(spelling.to_owned(), real);
            }
        }
        (self.bytes <= limits::LOOKUP_BYTES).then_some(())
    }

    /// The paths that lead elsewhere than their spelling says.
    pub(crate) fn into_links(self) -> BTreeMap<String, Option<String>> {
        self.links
    }

    fn real(&mut self, spelling: &str, wanted: Wanted) -> Option<String> {
        let mut walk = Walk { tries_case: wanted == Wanted::LinksAndCase, ..Walk::default() };
        self.follow(spelling, &mut walk)?;
        Some(if walk.at.is_empty() { "/".into() } else { walk.at })
    }

    fn follow(&mut self, path: &str, walk: &mut Walk) -> Option<()> {
        if path.starts_with('/') {
            walk.at.clear();
        }
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                walk.at.truncate(walk.at.rfind('/').unwrap_or(0));
                walk.missing = walk.missing.saturating_sub(1);
            } else if walk.missing > 0 || name.len() > NAME_BYTES {
                walk.at.extend(["/", name]);
                walk.missing += 1;
            } else {
                self.step(name, walk)?;
            }
        }
        Some(())
    }

    fn step(&mut self, name: &str, walk: &mut Walk) -> Option<()> {
        let mut next = [&walk.at, "/", name].concat();
        let mut node = self.node(&next);
        if walk.tries_case && !self.ignores_case && !self.tried.contains(&walk.at) {
            let present = matches!(node, Node::Present | Node::Link(_)).then_some(name);
            self.ignores_case = takes_another_case(&walk.at, present);
            self.tried.insert(walk.at.clone());
        }
        // The reference file server falls back to a name that differs only in how its accents are
        // spelt. Other tools do not, so a link beyond such a name has no one meaning.
        if let (Node::Missing, false) = (&node, name.is_ascii())
            && let Some(sibling) = self.listing(&walk.at).get(text::composed(name).as_ref())
        {
            next = format!("{}/{sibling}", walk.at);
            node = self.node(&next);
            walk.respelt = true;
        }
        match node {
            Node::Present => walk.at = next,
            Node::Missing => (walk.at, walk.missing) = (next, 1),
            Node::Link(target) if walk.links < LINKS && !walk.respelt => {
                walk.links += 1;
                self.follow(&target, walk)?;
            }
            Node::Link(_) | Node::Unknown => return None,
        }
        Some(())
    }

    fn node(&mut self, path: &str) -> Node {
        if let Some(node) = self.seen.get(path) {
            return node.clone();
        }
        self.bytes += path.len();
        if self.bytes > limits::LOOKUP_BYTES || path.len() >= PATH_BYTES {
            return Node::Unknown;
        }
        let folded = text::folded(path);
        let node = match fs::read_link(path) {
            _ if OPAQUE.contains(&&*folded) || folded.ends_with("/..namedfork") => Node::Unknown,
            Ok(_) if path == "/proc/self" => Node::Present,
            Ok(_) if path.starts_with("/proc/") => Node::Unknown,
            Ok(target) => target.into_os_string().into_string().map_or(Node::Unknown, Node::Link),
            Err(error) => match error.kind() {
                ErrorKind::InvalidInput => Node::Present,
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
                    Node::Missing
                }
                _ => Node::Unknown,
            },
        };
        self.seen.insert(path.to_owned(), node.clone());
        node
    }

    fn listing(&mut self, folder: &str) -> &HashMap<String, String> {
        self.listings.entry(folder.to_owned()).or_insert_with(|| {
            let entries = fs::read_dir(format!("{folder}/")).into_iter().flatten();
            let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            names.map(|name| (text::composed(&name).into_owned(), name)).collect()
        })
    }
}

/// Asks a folder for one of its names in the other case. No portable call says how a
/// folder compares names, and on ext4 and NTFS each has its own way.
fn takes_another_case(folder: &str, present: Option<&str>) -> bool {
    const SEARCHED: usize = 1024;
    let other = |name: &str| {
        let others = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        others.into_iter().find(|other| other != name)
    };
    let names = || {
        let entries = fs::read_dir(format!("{folder}/")).into_iter().flatten();
        entries.map_while(Result::ok).filter_map(|entry| entry.file_name().into_string().ok())
    };
    let asked =
        present.and_then(other).or_else(|| names().take(SEARCHED).find_map(|own| other(&own)));
    // Where case counts, both spellings are there only if both are listed.
    asked.is_some_and(|asked| {
        fs::symlink_metadata(format!("{folder}/{asked}")).is_ok()
            && names().filter(|own| own.eq_ignore_ascii_case(&asked)).nth(1).is_none()
    })
}

#[derive(Default)]
struct Walk {
    /// The real path so far. The root is empty.
    at: String,
    /// How many of its last names do not exist.
    missing: usize,
    links: usize,
    respelt: bool,
    tries_case: bool,
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_resolve_as_a_tool_would_open_them() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().into_os_string().into_string().unwrap();
        let at = |rest: &str| format!("{root}/{rest}");
        fs::create_dir_all(at("in/cafe\u{301}")).unwrap();
        fs::create_dir_all(at("out/deep")).unwrap();
        symlink("../out/deep", at("in/door")).unwrap();
        symlink(at("out/new"), at("in/dangling")).unwrap();
        symlink("loop", at("in/loop")).unwrap();
        symlink(at("out"), at("in/cafe\u{301}/exit")).unwrap();
        let resolved = |path: &str| Resolver::default().real(path, Wanted::Links);
        let padded = format!("in/door/{}../x", "./".repeat(5000));

        for (written, real) in [
            ("in/not/yet", Some("in/not/yet")),
            ("in/door/new", Some("out/deep/new")),
            ("in/door/../x", Some("out/x")),
            ("in/nothing/../door", Some("out/deep")),
            (&padded, Some("out/x")),
            ("in/dangling", Some("out/new")),
            ("in/loop", None),
            ("in/caf\u{e9}/menu", Some("in/cafe\u{301}/menu")),
            ("in/caf\u{e9}/exit/x", None),
        ] {
            assert_eq!(resolved(&at(written)), real.map(at), "{written}");
        }
        let fork = at("in/..namedfork/rsrc");
        let on_macos = ["/.vol/1/2", "/.NoFollow/etc", "/.resolve/1/etc", &fork];
        for path in ["/proc/self/cwd", "/dev/fd/99", "/proc/thread-self/root/etc"]
            .into_iter()
            .chain(on_macos)
        {
            assert_eq!(resolved(path), None);
        }
        assert!(resolved("/proc/self/status shows memory use").is_some());
    }

    #[test]
    fn a_long_text_that_starts_with_a_slash_costs_nothing() {
        let mut resolver = Resolver::default();
        let source = "// a comment\nlet half = a / b;\n".repeat(200_000);
        assert_eq!(resolver.note(&source, Wanted::LinksAndCase), Some(()));
        assert!(resolver.into_links().is_empty());
    }

    #[test]
    fn looking_up_stops_at_the_limit() {
        let mut resolver = Resolver::default();
        assert!(
            (0..100_000).any(|n| resolver.note(&format!("/{n:0200}"), Wanted::Links).is_none())
        );
    }
}
