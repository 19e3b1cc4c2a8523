//! Disks that ignore case. Through FUSE and its like, a mount covers only one spelling of a name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use remit_core::{Files, Gap, text};

use crate::SandboxError;
use crate::grants::Grants;
use crate::resolve::resolve;

/// Names each listed folder in which something is hidden or read-only on such a disk, or may be.
pub(crate) fn gap(grants: &Grants, hidden: &BTreeSet<PathBuf>, named: &[Files]) -> Option<Gap> {
    let is_open = |root: &PathBuf| {
        let guarded = hidden.iter().chain(&grants.kept).map(PathBuf::as_path);
        let folders = named.iter().map(|files| Path::new(files.folder()));
        // A forbidden file that is spelt otherwise on the disk was not found.
        guarded.chain(folders.clone()).any(|path| is_below(path, root) && ignores_case(path))
            || folders.into_iter().any(|folder| is_below(root, folder))
                && ignores_case(&root.join("any"))
    };
    let open = grants.roots().into_iter().filter(is_open);
    let open = BTreeSet::from_iter(open.map(|root| root.to_string_lossy().into_owned()));
    (!open.is_empty()).then(|| Gap::Caseless(open.into_iter().collect()))
}

/// The keys must be out of reach, and that is not left to a warning.
pub(crate) fn refuse_exposed(secrets: &[PathBuf], grants: &Grants) -> Result<(), SandboxError> {
    let roots = grants.roots();
    let is_exposed = |real: &PathBuf| {
        roots.iter().any(|root| is_below(real, root) || is_below(root, real)) && ignores_case(real)
    };
    match secrets.iter().map(|path| resolve(path).real).find(is_exposed) {
        Some(path) => Err(SandboxError::Step(
            format!("hide {}", text::quoted(&path.to_string_lossy())),
            "its disk ignores case; move it out of the folders that the sandbox lists".into(),
        )),
        None => Ok(()),
    }
}

fn is_below(path: &Path, folder: &Path) -> bool {
    let folded = |path: &Path| PathBuf::from(&*text::folded(&path.to_string_lossy()));
    folded(path).starts_with(folded(folder))
}

fn ignores_case(path: &Path) -> bool {
    remit_gate::ignores_case(&path.to_string_lossy())
}
