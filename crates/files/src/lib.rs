//! Writing files so that they outlast a crash, and keeping private ones private from their first moment.

mod pipe;

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::{NamedTempFile, PersistError};

pub use pipe::has_hung_up;

/// Makes a folder, and any above it that are missing, that only its owner can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a new file that only its owner can read: whole or not at all. It fails if there is one already.
pub fn create_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write(path, bytes, 0o600, |file| file.persist_noclobber(path))
}

/// Puts new contents, which anyone may read, in a file: whole or not at all.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write(path, bytes, 0o666, |file| file.persist(path))
}

/// The same, for contents that only the file's owner may read.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write(path, bytes, 0o600, |file| file.persist(path))
}

/// Makes the names in a folder durable, after one was added, changed or removed.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn write(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    name: impl FnOnce(NamedTempFile) -> Result<File, PersistError>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mode = Permissions::from_mode(mode);
    let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    name(file)?;
    sync_folder(folder)
}
