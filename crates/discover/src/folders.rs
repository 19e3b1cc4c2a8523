//! The few folders that hold many paths.

use std::collections::BTreeSet;

use remit_core::{Condition, escape_glob, path};
use remit_scope::write;

use crate::vocabulary::lists;

const SYSTEM: &str =
    "Library System Users bin boot dev etc home lib opt private proc root run sbin sys usr var";
const SECRETS: &str = ".aws .env .git-credentials .gnupg .kube .netrc .npmrc .pgpass .pypirc .ssh credentials \
    id_ecdsa id_ed25519 id_rsa shadow";

/// A condition that holds some normalised paths, each with whether it names a file.
pub(crate) fn holding(paths: &[(String, bool)], home: Option<&str>) -> Condition {
    let (mut trees, mut exact) = (BTreeSet::new(), BTreeSet::new());
    for (own, is_file) in paths {
        match parent(own).filter(|folder| *is_file && !is_broad(folder, home)) {
            Some(folder) => trees.insert(folder),
            // Having listed the home folder is no reason to read all that is in it.
            None if is_broad(own, home) => exact.insert(own.as_str()),
            None => trees.insert(own.as_str()),
        };
    }
    let trees = joined(trees, home);
    if exact.is_empty() && trees.iter().all(|tree| write::is_path(tree)) {
        return Condition {
            under: Some(trees.into_iter().map(String::from).collect()),
            ..Condition::default()
        };
    }
    let below = trees.iter().map(|tree| format!("{}/**", escape_glob(tree)));
    let globs = exact.iter().chain(&trees).map(|own| escape_glob(own)).chain(below);
    Condition { glob: Some(globs.collect()), ..Condition::default() }
}

/// Whether a path's name says that it holds secrets.
pub(crate) fn is_secret(path: &str) -> bool {
    let is_sample =
        |part: &str| ["example", "sample", "template"].iter().any(|end| part.ends_with(end));
    path.split('/')
        .any(|part| lists(SECRETS, part) || part.starts_with(".env.") && !is_sample(part))
}

/// Replaces neighbours by the deepest folder that they share, where that is some one project's.
fn joined<'a>(trees: BTreeSet<&'a str>, home: Option<&str>) -> Vec<&'a str> {
    let mut sorted = Vec::from_iter(trees);
    sorted.sort_by(|a, b| a.split('/').cmp(b.split('/')));
    let mut kept: Vec<&str> = Vec::new();
    for tree in sorted {
        let shared = kept.last().and_then(|last| {
            let mut above = std::iter::successors(Some(*last), |own| parent(own));
            let shared = above.find(|above| path::is_within(tree, above))?;
            let is_a_project = shared.matches('/').count() > 1 && !is_broad(shared, home);
            (shared == *last || is_a_project).then_some(shared)
        });
        let tree = shared.unwrap_or(tree);
        while kept.pop_if(|last| path::is_within(last, tree)).is_some() {}
        kept.push(tree);
    }
    kept
}

fn parent(path: &str) -> Option<&str> {
    let (folder, _) = path.rsplit_once('/').filter(|(_, name)| !name.is_empty())?;
    Some(if folder.is_empty() { "/" } else { folder })
}

/// Whether a folder holds far more than any one task needs.
fn is_broad(folder: &str, home: Option<&str>) -> bool {
    let is_home = |folder: &str| {
        Some(folder) == home
            || folder == "/root"
            || matches!(parent(folder), Some("/home" | "/Users"))
    };
    match Vec::from_iter(folder.split('/').filter(|part| !part.is_empty())).as_slice() {
        [] => true,
        _ if is_home(folder) || home.is_some_and(|home| path::is_within(home, folder)) => true,
        [top] => lists(SYSTEM, top),
        ["var", "lib" | "run"] | ["usr", "local"] | ["private", _] => true,
        [.., "Library", "Application Support"] => true,
        [.., last] => {
            lists(".cache .config .local Library", last) && parent(folder).is_some_and(is_home)
        }
    }
}
