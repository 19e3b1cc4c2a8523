//! Between a path as a process sees it and the place in a file system by which the kernel knows it.
//!
//! This reads one table and opens no path, so whoever wrote the scope cannot make root touch a file.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// A path from the root of a file system.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// In the kernel's own encoding, which is not that of `stat`.
    pub(crate) device: u32,
    pub(crate) path: PathBuf,
}

struct Mount {
    id: u32,
    parent: u32,
    root: Place,
    point: PathBuf,
}

pub(crate) struct Mounts(Vec<Mount>);

impl Mounts {
    /// Reads a process's `mountinfo`.
    pub(crate) fn parse(table: &[u8]) -> Result<Self> {
        let lines = table.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
        let mounts = lines.map(Mount::parse).collect::<Option<_>>();
        mounts.map(Self).context("the table of mounts cannot be read")
    }

    pub(crate) fn points(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|mount| mount.point.as_path())
    }

    /// Where a path leads, and where it would lead without each mount that is on top.
    pub(crate) fn layers(&self, path: &Path) -> impl Iterator<Item = Place> {
        self.0.iter().filter_map(|mount| mount.place(path))
    }

    /// Every path that leads to a place.
    pub(crate) fn names(&self, place: &Place) -> impl Iterator<Item = PathBuf> {
        let spellings = self.spellings(place);
        spellings.filter_map(|(id, name)| (self.holder(&name)?.id == id).then_some(name))
    }

    /// One of those, or else a path that would lead there but for a mount on top.
    pub(crate) fn any_name(&self, place: &Place) -> Option<PathBuf> {
        self.names(place).next().or_else(|| Some(self.spellings(place).next()?.1))
    }

    fn spellings(&self, place: &Place) -> impl Iterator<Item = (u32, PathBuf)> {
        self.0.iter().filter(|mount| mount.root.device == place.device).filter_map(|mount| {
            Some((mount.id, join(&mount.point, place.path.strip_prefix(&mount.root.path).ok()?)))
        })
    }

    /// The mount that a lookup ends in.
    fn holder(&self, path: &Path) -> Option<&Mount> {
        let is_top = |mount: &&Mount| {
            mount.parent == mount.id || self.0.iter().all(|other| other.id != mount.parent)
        };
        let on_the_way = || self.0.iter().filter(|mount| path.starts_with(&mount.point));
        let nearest = |mount: &&Mount| mount.point.as_os_str().len();
        let first = on_the_way().filter(is_top).min_by_key(nearest);
        std::iter::successors(first, |above| {
            on_the_way()
                .filter(|mount| mount.parent == above.id && mount.id != above.id)
                .min_by_key(nearest)
        })
        .take(self.0.len())
        .last()
    }
}

impl Mount {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.split(|byte| *byte == b' ');
        let mut text = || std::str::from_utf8(fields.next()?).ok();
        let (id, parent) = (text()?.parse().ok()?, text()?.parse().ok()?);
        let (major, minor) = text()?.split_once(':')?;
        let device = major.parse::<u32>().ok()? << 20 | minor.parse::<u32>().ok()?;
        let (root, point) =
            (fields.next()?, fields.next().filter(|point| point.starts_with(b"/"))?);
        let path = unescape(root.strip_suffix(b"//deleted").unwrap_or(root));
        Some(Self { id, parent, root: Place { device, path }, point: unescape(point) })
    }

    fn place(&self, path: &Path) -> Option<Place> {
        let path = join(&self.root.path, path.strip_prefix(&self.point).ok()?);
        Some(Place { device: self.root.device, path })
    }
}

/// `Path::join` would end in a slash if there is nothing to add.
fn join(folder: &Path, rest: &Path) -> PathBuf {
    folder.iter().chain(rest).collect()
}

/// White space and backslashes come as three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(bytes).into(),
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_with_a_mount_at_no_absolute_path_is_refused() {
        assert!(Mounts::parse(b"1 1 8:1 / / rw\n2 1 0:4 net:[1] /a rw\n").is_ok());
        assert!(Mounts::parse(b"1 1 8:1 / / rw\n2 1 0:5 a  rw\n").is_err());
    }
}
