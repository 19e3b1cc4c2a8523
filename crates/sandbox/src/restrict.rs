//! Landlock, and the loss of every capability. Landlock repeats what the mounts allow, so that a fault
//! in either leaves the other, and it also forbids changing the mounts.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use remit_core::Gap;
use rustix::fs::{FileType, Mode, OFlags, fcntl_getfl, fstat, open};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use crate::channel::Places;
use crate::error::During;
use crate::layout::{Exec, Place, Rights};
use crate::{SandboxError, sys};

/// The first version under which a file can be moved between folders.
const OLDEST: u32 = 2;
/// The first that guards truncation.
const TRUNCATION: u32 = 3;
/// The first that keeps signals inside.
pub(crate) const SCOPES: u32 = 6;
/// The first that guards named sockets, and the newest that is asked for.
const SOCKETS: u32 = 9;

pub(crate) fn no_landlock(cause: impl Display) -> SandboxError {
    let remedy = "It needs Linux 5.19 or later, with `landlock` in /sys/kernel/security/lsm";
    SandboxError::unavailable("Landlock", cause, remedy)
}

/// The version that will be enforced.
pub(crate) fn version() -> Result<u32, SandboxError> {
    match sys::landlock_version().map_err(no_landlock)? {
        version @ OLDEST.. => Ok(version.min(SOCKETS)),
        version => Err(no_landlock(format_args!("the kernel has only version {version}"))),
    }
}

pub(crate) fn gaps(version: u32, input: BorrowedFd<'_>) -> impl Iterator<Item = Gap> {
    let is_file = fstat(input).is_ok_and(|own| FileType::from_raw_mode(own.st_mode).is_file());
    let gaps =
        [(version < SOCKETS, Gap::LateSockets), (version < TRUNCATION && is_file, Gap::Stdin)];
    gaps.into_iter().filter(|(is_open, _)| *is_open).map(|(_, gap)| gap)
}

/// Restricts this process and all that it starts. The new root must be in place.
pub(crate) fn apply(version: u32, places: &Places) -> Result<(), SandboxError> {
    let abi = ABI::from(version as i32);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))
        .map_err(no_landlock)?;
    if version >= SCOPES {
        ruleset = ruleset.scope(Scope::from_all(abi)).map_err(no_landlock)?;
    }
    let mut ruleset = ruleset.create().map_err(no_landlock)?;
    for (path, place) in places {
        let Some(access) = access(place) else { continue };
        let step = format_args!("allow {}", path.display());
        let file = open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).during(step)?;
        allow(&mut ruleset, file.as_fd(), access, abi).during(step)?;
    }
    for stream in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
        reopenable(&mut ruleset, stream, abi).during("pass on the standard streams")?;
    }
    // This also sets `no_new_privs`, under which not even root gets a capability back by `exec`.
    ruleset.restrict_self().map_err(no_landlock)?;
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })
        .during("drop the capabilities")
}

fn access(place: &Place) -> Option<BitFlags<AccessFs>> {
    use AccessFs::*;
    let read = ReadFile | ReadDir;
    let granted = |Rights { write, exec }| {
        let making = MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym | Refer;
        let changing = WriteFile | Truncate | RemoveDir | RemoveFile | making;
        let some = |is_granted: bool, access| if is_granted { access } else { BitFlags::EMPTY };
        read | some(write, changing) | some(exec == Exec::Run, Execute.into())
    };
    match place {
        Place::Host { rights, .. } | Place::Scratch(rights) | Place::Throwaway(rights) => {
            Some(granted(*rights))
        }
        // Only the way to what is listed is in it.
        Place::Frame => Some(ReadDir.into()),
        Place::Processes => Some(read),
        Place::Device(_) | Place::Terminals => Some(read | WriteFile | Truncate | IoctlDev),
        Place::Pinned(_) => Some(ReadFile | Execute),
        Place::Hatch => Some(ResolveUnix.into()),
        Place::Folder | Place::Link(_) | Place::HeldLink | Place::Hidden => None,
    }
}

fn allow(
    ruleset: &mut RulesetCreated,
    file: BorrowedFd<'_>,
    access: BitFlags<AccessFs>,
    abi: ABI,
) -> io::Result<()> {
    let is_folder = FileType::from_raw_mode(fstat(file)?.st_mode).is_dir();
    let access =
        access & if is_folder { AccessFs::from_all(abi) } else { AccessFs::from_file(abi) };
    if !access.is_empty() {
        ruleset.add_rule(PathBeneath::new(file, access)).map_err(io::Error::other)?;
    }
    Ok(())
}

/// `/dev/stdout` opens the stream's file again. That may give what the stream gives, and no more.
fn reopenable(ruleset: &mut RulesetCreated, stream: BorrowedFd<'_>, abi: ABI) -> io::Result<()> {
    let (kind, flags) = (FileType::from_raw_mode(fstat(stream)?.st_mode), fcntl_getfl(stream)?);
    let writing = AccessFs::WriteFile | AccessFs::Truncate;
    let access = match flags & OFlags::RWMODE {
        _ if kind.is_dir() || flags.contains(OFlags::PATH) => {
            return Err(io::Error::other(
                "one is a folder or a bare path, which would lead outside",
            ));
        }
        _ if stream.is_terminal() => writing | AccessFs::ReadFile | AccessFs::IoctlDev,
        OFlags::RDONLY => AccessFs::ReadFile.into(),
        OFlags::WRONLY => writing,
        _ => writing | AccessFs::ReadFile,
    };
    // The kernel takes no rule for a pipe, a socket or a file in memory, and needs none.
    let _ = allow(ruleset, stream, access, abi);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_on_stdin_is_a_gap_until_landlock_guards_truncation() {
        let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
        let (pipe, _) = io::pipe().unwrap();
        let is_said = |version, input| gaps(version, input).any(|gap| gap == Gap::Stdin);
        let said = [is_said(2, file.as_fd()), is_said(2, pipe.as_fd()), is_said(3, file.as_fd())];
        assert_eq!(said, [true, false, false]);
    }
}
