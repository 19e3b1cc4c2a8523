//! What a chain of receipts and the base allow at each real path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use remit_core::{Gap, Sandbox};

use crate::base;
use crate::layout::{Exec, Rights, spelt};
use crate::resolve::{End, is_within, resolve};

#[derive(Clone, Default)]
pub(crate) struct Grants {
    /// One for each sandbox in the chain. A right needs them all.
    listed: Vec<Lists>,
    data: Vec<PathBuf>,
    libraries: Vec<PathBuf>,
    programs: Vec<PathBuf>,
    /// What cannot be written, though it is listed.
    pub(crate) kept: Vec<PathBuf>,
    /// The same, but missing, so that only the eBPF LSM can keep it.
    pub(crate) unmade: Vec<PathBuf>,
    /// What `write` lists, and is not there.
    pub(crate) absent: Vec<PathBuf>,
    /// The links by which all of these are spelt.
    pub(crate) links: BTreeSet<(PathBuf, PathBuf)>,
}

#[derive(Clone)]
struct Lists {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    exec: Vec<PathBuf>,
}

impl Grants {
    pub(crate) fn of(sandboxes: &[&Sandbox], own: &Path, gaps: &mut Vec<Gap>) -> Self {
        let mut grants = Self { kept: vec!["/sys".into()], ..Self::default() };
        let written = sandboxes.iter().flat_map(|sandbox| &sandbox.write);
        let writable: Vec<_> = written.map(|path| resolve(path.as_ref()).real).collect();
        grants.absent = writable.iter().filter(|path| !path.exists()).cloned().collect();
        let mut planted = Vec::new();
        for Sandbox { read, write, exec, .. } in sandboxes {
            let mut reals = |paths: &[String]| -> Vec<PathBuf> {
                let (doubted, trusted): (Vec<_>, _) = paths.iter().partition(|path| {
                    resolve(path.as_ref()).links.iter().any(|(link, _)| is_within(link, &writable))
                });
                planted.extend(doubted.into_iter().map(PathBuf::from));
                grants.follow(trusted)
            };
            let (write, exec) = (reals(write), reals(exec));
            let read = [reals(read), write.clone(), exec.clone()].concat();
            grants.listed.push(Lists { read, write, exec });
        }
        // An earlier run could have made such a link, to have any folder given to the next.
        gaps.extend(planted.iter().map(|path| Gap::Linked(spelt(path))));
        grants.data = grants.follow(base::DATA);
        grants.libraries = grants.follow(base::LIBRARIES);
        grants.programs = grants.follow(base::LOADERS.map(Path::new).into_iter().chain([own]));
        grants.follow(base::SPELLINGS.map(PathBuf::from).into_iter().chain(std::env::home_dir()));
        grants
    }

    /// The real paths of those that exist.
    fn follow(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
        let found = paths.into_iter().map(|path| resolve(path.as_ref()));
        let real = found.filter(|found| found.end == End::Found).map(|found| {
            self.links.extend(found.links);
            found.real
        });
        real.collect()
    }

    fn all(&self, path: &Path, list: impl Fn(&Lists) -> &[PathBuf]) -> bool {
        !self.listed.is_empty() && self.listed.iter().all(|lists| is_within(path, list(lists)))
    }

    pub(crate) fn is_listed(&self, path: &Path) -> bool {
        self.all(path, |lists| &lists.read)
    }

    pub(crate) fn writes(&self, path: &Path) -> bool {
        self.all(path, |lists| &lists.write) && !is_within(path, &self.kept)
    }

    /// Nothing, if the path is not there at all.
    pub(crate) fn rights(&self, path: &Path) -> Option<Rights> {
        let exec = if self.all(path, |lists| &lists.exec) || is_within(path, &self.programs) {
            Exec::Run
        } else if is_within(path, &self.libraries) {
            Exec::Load
        } else {
            Exec::No
        };
        let is_there = exec != Exec::No || self.is_listed(path) || is_within(path, &self.data);
        is_there.then(|| Rights { write: self.writes(path), exec })
    }

    /// Every path at which the rights may change.
    pub(crate) fn points(&self) -> impl Iterator<Item = &PathBuf> {
        let listed = self.listed.iter().flat_map(|lists| &lists.read);
        listed.chain(&self.kept).chain(&self.data).chain(&self.libraries).chain(&self.programs)
    }

    /// The readable paths that the receipts name.
    pub(crate) fn roots(&self) -> Vec<PathBuf> {
        let listed = self.listed.iter().flat_map(|lists| &lists.read);
        listed.filter(|path| self.is_listed(path)).cloned().collect()
    }

    /// Whether a path is one that the receipts name, to grant it or to keep it.
    pub(crate) fn is_named(&self, path: &Path) -> bool {
        let mut named = self.listed.iter().flat_map(|lists| &lists.read).chain(&self.kept);
        self.is_listed(path) && named.any(|named| named == path)
    }

    /// Whether any of a path could be seen.
    pub(crate) fn shows(&self, path: &Path) -> bool {
        let is_there = |path: &Path| self.rights(path).is_some();
        is_there(path) || self.points().any(|point| point.starts_with(path) && is_there(point))
    }

    /// If so, nothing is gained by keeping programs out of the private `/tmp`, where compilers run them.
    pub(crate) fn runs_what_it_writes(&self) -> bool {
        self.roots()
            .iter()
            .any(|root| self.rights(root) == Some(Rights { write: true, exec: Exec::Run }))
    }
}
