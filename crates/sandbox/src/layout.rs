//! From a receipt to the file system that a sandbox sees. Nothing is there unless it is placed here.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use remit_core::{Boundary, Chain, Files, Gap, Name, Policy, Protections, Sandbox, text};
use serde::{Deserialize, Serialize};

use crate::grants::Grants;
use crate::resolve::{End, Resolved, resolve};
use crate::search::{self, Found};
use crate::{SandboxError, base, case};

/// What a layout is drawn from.
pub struct Wishes<'a> {
    /// What is granted and forbidden.
    pub terms: Terms<'a>,
    /// What is hidden, whatever the receipt says.
    pub secrets: Vec<PathBuf>,
    /// The program that speaks to the gate, which can always be run and never changed.
    pub own: PathBuf,
    /// The path of the socket that it uses, within `/dev`.
    pub hatch: &'a Path,
    /// The real folder to start in.
    pub folder: &'a Path,
    /// Whether the eBPF LSM will hold it as well.
    pub lsm: bool,
}

/// What a sandbox is held to.
pub struct Terms<'a> {
    /// A right needs all of these.
    pub sandboxes: Vec<&'a Sandbox>,
    /// Lists of boundaries, each after its receipt's name, or none for the policy's.
    pub boundaries: Vec<(Option<&'a Name>, &'a [Boundary])>,
}

impl<'a> Terms<'a> {
    /// Those of a receipt with its ancestors, and of the policy.
    pub fn of(chain: &'a Chain, policy: &'a Policy) -> Self {
        let own = chain.receipts().map(|receipt| {
            (Some(&receipt.name), receipt.signed().unverified().boundaries.as_slice())
        });
        let boundaries = own.chain([(None, policy.boundaries.as_slice())]).collect();
        Self { sandboxes: chain.sandboxes().collect(), boundaries }
    }
}

/// A sandbox's file system, as it is to be built.
pub struct Layout {
    pub(crate) places: BTreeMap<PathBuf, Place>,
    pub(crate) folder: PathBuf,
    pub(crate) variables: BTreeMap<OsString, Option<OsString>>,
    pub(crate) applied: Protections,
    pub(crate) grants: Grants,
    hidden: BTreeSet<PathBuf>,
    /// Folders and links on the way to something protected. As mounts, they cannot be renamed.
    held: BTreeSet<PathBuf>,
}

/// What is at a path inside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Place {
    /// The same path outside. Without a mount of its own, it shows through the one above.
    Host {
        rights: Rights,
        is_mount: bool,
    },
    /// The same path outside, with every change kept in memory.
    Throwaway(Rights),
    /// A file system that holds only the way to other places.
    Frame,
    /// An empty folder in a frame.
    Folder,
    Link(OsString),
    /// A link in a writable folder that cannot be replaced.
    HeldLink,
    /// A private file system in memory.
    Scratch(Rights),
    Processes,
    Terminals,
    Device(OsString),
    Hatch,
    /// A private copy of a program, with the path by which the receipt pins it.
    Pinned(Vec<String>),
    Hidden,
}

/// What may be done besides reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rights {
    pub(crate) write: bool,
    pub(crate) exec: Exec,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Exec {
    No,
    /// As a library.
    Load,
    Run,
}

impl Layout {
    /// Looks at the file system as it is now.
    pub fn draw(wishes: &Wishes<'_>) -> Result<Self, SandboxError> {
        let mut applied = Protections::default();
        let grants = Grants::of(&wishes.terms.sandboxes, &wishes.own, &mut applied.gaps);
        let (places, variables, hidden, held) = Default::default();
        let mut layout =
            Self { places, folder: wishes.folder.into(), variables, applied, grants, hidden, held };
        layout.keep(wishes);
        layout.hide(wishes)?;
        case::refuse_exposed(&wishes.secrets, &layout.grants)?;
        layout.place_own(wishes.hatch);
        layout.place_listed(&wishes.terms.sandboxes);
        layout.applied.lsm = wishes.lsm.then(|| layout.kernel_scope(true));
        Ok(layout)
    }

    /// The same file system for a rehearsal, in which nothing that is written reaches the machine's own.
    pub fn throwaway(mut self) -> Self {
        let listed = self.grants.clone();
        self.places
            .retain(|path, place| !matches!(place, Place::Device(_)) || !listed.writes(path));
        for (path, place) in &mut self.places {
            match place {
                Place::Host { rights, .. } if path == Path::new("/") => rights.write = false,
                Place::Host { rights, is_mount: true } if rights.write => {
                    *place = Place::Throwaway(*rights)
                }
                _ => {}
            }
        }
        self
    }

    /// Whether the receipt lets a real path be read.
    pub fn reads(&self, path: &Path) -> bool {
        self.grants.is_listed(path) && !self.is_hidden(path)
    }

    /// Tells whether the sandbox can change what is at a path, or where the path leads.
    pub fn changes(&self) -> Box<dyn Fn(&Path) -> bool + Send + Sync> {
        let grants = self.grants.clone();
        Box::new(move |path| {
            let Resolved { real, links, .. } = resolve(path);
            grants.writes(&real) || links.iter().any(|(link, _)| grants.writes(link))
        })
    }

    /// The paths under `write` that are left out, because they do not exist.
    pub fn unwritten(&self) -> impl Iterator<Item = &PathBuf> {
        self.grants.absent.iter().filter(|path| !self.writes(path))
    }

    pub(crate) fn writes(&self, path: &Path) -> bool {
        self.grants.writes(path) && !self.is_hidden(path)
    }

    /// Adds to what is said, and logged, as not enforced.
    pub fn admit(&mut self, gap: Gap) {
        self.applied.gaps.push(gap);
    }

    fn is_hidden(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.hidden.contains(above))
    }

    fn keep(&mut self, Wishes { terms, own, lsm, .. }: &Wishes<'_>) {
        let listed = terms
            .sandboxes
            .iter()
            .flat_map(|sandbox| sandbox.read_only.iter().chain(sandbox.pins.keys()));
        let (mut missing, mut files) = (Vec::new(), Vec::new());
        for path in listed.map(Path::new).chain([own.as_path()]) {
            let found = resolve(path);
            self.hold(&found, true);
            if found.end != End::Missing {
                files.extend(
                    (found.real.is_file() && self.grants.writes(&found.real) && path != own)
                        .then(|| spelt(path)),
                );
                self.grants.kept.push(found.real);
            } else if *lsm {
                self.grants.unmade.push(found.real);
            } else if self.grants.writes(&found.real) {
                missing.push(spelt(path));
            }
        }
        // A mount covers one file. Saving by rename, as Git and editors do, puts another in its place.
        if !files.is_empty() && !lsm {
            self.admit(Gap::Replaceable(files));
        }
        if !missing.is_empty() {
            self.admit(Gap::Unmade(missing));
        }
    }

    fn hide(&mut self, Wishes { terms, secrets, .. }: &Wishes<'_>) -> Result<(), SandboxError> {
        let mut named: Vec<Files> = Vec::new();
        for (whose, boundaries) in &terms.boundaries {
            let files: Vec<_> = boundaries.iter().map(Boundary::files).collect();
            let others = files.iter().zip(1_usize..).filter(|(files, _)| files.is_empty());
            let numbers = Vec::from_iter(others.map(|(_, number)| number));
            if !numbers.is_empty() {
                self.admit(Gap::Boundaries { receipt: whose.cloned(), numbers });
            }
            named.extend(files.into_iter().flatten());
        }

        let fixed = secrets.iter().map(|path| Found { path: path.clone(), by_name: false });
        for Found { path, by_name } in
            search::forbidden(&named, &self.grants.roots())?.into_iter().chain(fixed)
        {
            let found = resolve(&path);
            self.hold(&found, !by_name || !found.links.is_empty());
            if found.end != End::Missing && self.grants.shows(&found.real) {
                self.hidden.insert(found.real);
            }
        }
        self.hidden.extend(search::sockets(|path| self.grants.is_listed(path))?);
        let shared = self
            .hidden
            .iter()
            .filter(|path| path.metadata().is_ok_and(|found| found.is_file() && found.nlink() > 1));
        let shared: Vec<_> = shared.map(|path| Gap::HardLinked(spelt(path))).collect();
        self.applied.gaps.extend(shared);

        let may_change = |path: &Path| {
            Some(resolve(path).real)
                .is_some_and(|real| self.grants.is_listed(&real) && !real.is_dir())
        };
        let loose = named.iter().filter(|files| match files.depth() {
            Some(0) => may_change(files.folder().as_ref()),
            _ => self.grants.shows(&resolve(files.folder().as_ref()).real),
        });
        let loose: Vec<_> = loose
            .map(|files| files.spelling().into())
            .chain(
                secrets
                    .iter()
                    .filter(|path| may_change(path) && path.exists())
                    .map(|path| spelt(path)),
            )
            .collect();
        if !loose.is_empty() {
            self.admit(Gap::Unmasked(loose));
        }
        self.applied.gaps.extend(case::gap(&self.grants, &self.hidden, &named));
        Ok(())
    }

    /// Keeps a path leading where it does: else its folder could be moved aside, and a new one made.
    fn hold(&mut self, found: &Resolved, with_folders: bool) {
        let links = found.links.iter().map(|(link, _)| link.as_path());
        let way =
            links.chain(found.real.parent().filter(|_| with_folders && found.end != End::Missing));
        let is_movable =
            |path: &&Path| path.parent().is_some_and(|folder| self.grants.writes(folder));
        self.held.extend(way.flat_map(Path::ancestors).filter(is_movable).map(Path::to_owned));
    }

    /// The places that are the sandbox's own, whatever is listed.
    fn place_own(&mut self, hatch: &Path) {
        let dev = Path::new("/dev");
        let exec = if self.grants.runs_what_it_writes() { Exec::Run } else { Exec::No };
        let scratch = Place::Scratch(Rights { write: true, exec });
        let own = [
            ("/", Place::Frame),
            ("/dev", Place::Frame),
            ("/dev/pts", Place::Terminals),
            ("/dev/shm", scratch.clone()),
            ("/proc", Place::Processes),
        ];
        self.places.extend(own.map(|(path, place)| (path.into(), place)));
        self.places.extend(
            base::DEVICES.map(|name| (dev.join(name), Place::Device(dev.join(name).into()))),
        );
        self.places.extend(
            base::DEVICE_LINKS.map(|(name, text)| (dev.join(name), Place::Link(text.into()))),
        );
        self.places.insert(hatch.into(), Place::Hatch);
        // The sandbox has terminals of its own, so `ttyname` finds the person's under this name.
        let name =
            |stream: &dyn std::os::fd::AsFd| rustix::termios::ttyname(stream, Vec::new()).ok();
        let terminal =
            name(&io::stdin()).or_else(|| name(&io::stdout())).or_else(|| name(&io::stderr()));
        self.places.extend(terminal.map(|name| {
            (dev.join("console"), Place::Device(OsString::from_vec(name.into_bytes())))
        }));

        // Git would take each mount for the end of a repository.
        self.variables.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), Some("1".into()));
        let tmp = Path::new("/tmp");
        let is_private = !self.grants.is_listed(tmp);
        self.places.extend(is_private.then(|| (tmp.into(), scratch)));
        if !self.writes(&resolve(&env::temp_dir()).real) {
            let usable = if is_private || self.writes(tmp) { "/tmp" } else { "/dev/shm" };
            self.variables.insert("TMPDIR".into(), Some(usable.into()));
        }
    }

    fn place_listed(&mut self, sandboxes: &[&Sandbox]) {
        let points: BTreeSet<_> =
            self.grants.points().chain(&self.held).chain(&self.hidden).cloned().collect();
        for path in points {
            let Some(place) = self.place_of(&path) else { continue };
            match place {
                Place::Hidden => self.applied.masked.push(path.to_string_lossy().into()),
                Place::Host { rights: Rights { write, exec }, .. }
                    if self.grants.is_named(&path) =>
                {
                    let letters = format!(
                        "r{}{}",
                        if write { "w" } else { "" },
                        if exec == Exec::Run { "x" } else { "" }
                    );
                    self.applied.paths.insert(path.to_string_lossy().into(), letters);
                }
                _ => {}
            }
            self.places.insert(path, place);
        }
        let mut pins: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
        for written in sandboxes.iter().flat_map(|sandbox| sandbox.pins.keys()) {
            pins.entry(resolve(written.as_ref()).real).or_default().push(written.clone());
        }
        for (real, written) in pins.into_iter().filter(|(real, _)| real.is_file()) {
            // Every pin is checked, but one that a child no longer lists is not there to be run.
            let is_runnable =
                self.grants.rights(&real).is_some_and(|rights| rights.exec == Exec::Run);
            match is_runnable && !self.is_hidden(&real) {
                true => drop(self.places.insert(real, Place::Pinned(written))),
                false => self.applied.pins.extend(
                    remit_gate::hash_program(&real)
                        .iter()
                        .flat_map(|hash| written.iter().map(|path| (path.clone(), *hash))),
                ),
            }
        }
        let links =
            self.grants.links.iter().map(|(link, text)| (link.clone(), Place::Link(text.into())));
        let folders = env::home_dir()
            .map(|home| resolve(&home).real)
            .into_iter()
            .chain([self.folder.clone()]);
        for (path, place) in links.chain(folders.map(|folder| (folder, Place::Folder))) {
            let is_free = matches!(
                above(&self.places, &path),
                Some(Place::Frame | Place::Scratch(_) | Place::Folder)
            );
            if is_free && !self.places.contains_key(&path) {
                self.places.insert(path, place);
            }
        }
    }

    fn place_of(&self, path: &Path) -> Option<Place> {
        let above = above(&self.places, path);
        if path.parent().is_some_and(|folder| self.is_hidden(folder)) {
            return None;
        }
        if path.starts_with("/proc") || path.starts_with("/dev") {
            // A device is given only by its own name, and only to be written.
            let is_device = path.metadata().is_ok_and(|found| found.file_type().is_char_device());
            let is_free = !self.places.contains_key(path) && matches!(above, Some(Place::Frame));
            let is_shared = matches!(above, Some(Place::Scratch(_) | Place::Host { .. }));
            if !is_shared {
                return (is_device && is_free && self.writes(path))
                    .then(|| Place::Device(path.into()));
            }
        }
        if self.hidden.contains(path) {
            return matches!(above, Some(Place::Host { .. })).then_some(Place::Hidden);
        }
        let (rights, is_held) = (self.grants.rights(path)?, self.held.contains(path));
        if is_held && path.is_symlink() {
            return Some(Place::HeldLink);
        }
        // A rename cannot cross mounts, so none is made that would change nothing.
        let flags = |rights: &Rights| (rights.write, rights.exec == Exec::No);
        let is_same = matches!(above, Some(Place::Host { rights: outer, .. }) if flags(outer) == flags(&rights));
        Some(Place::Host { rights, is_mount: is_held || !is_same })
    }
}

/// The nearest place that holds a path.
fn above<'a>(places: &'a BTreeMap<PathBuf, Place>, path: &Path) -> Option<&'a Place> {
    path.ancestors().skip(1).find_map(|folder| places.get(folder))
}

pub(crate) fn quoted(path: &Path) -> String {
    text::quoted(&spelt(path))
}

pub(crate) fn spelt(path: &Path) -> String {
    path.to_string_lossy().into()
}
