//! The supervisor's hold on a sandbox, from empty to running.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, PoisonError};

use remit_core::Protections;
use rustix::process::{Pid, PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal, setsid};
use serde::de::DeserializeOwned;

use crate::channel::{Applied, Channel, Places, Start, Wanted};
use crate::error::During;
use crate::sys::{self, Alone, Signals};
use crate::{Layout, SandboxError, front, restrict};

const NAMESPACES: [&str; 6] = ["user", "pid", "mount", "network", "ipc", "uts"];
const TALK: &str = "reach the sandbox";

/// A sandbox with nothing in it. Dropping it, in this state or a later one, ends it.
pub struct Vacant(Link);

/// A sandbox with every protection in place, and no command yet.
pub struct Ready {
    link: Link,
    inside: Arc<Inside>,
    applied: Protections,
    folder: PathBuf,
    variables: BTreeMap<OsString, Option<OsString>>,
}

/// A confined command.
pub struct Running(Link);

/// What other threads can do with a sandbox.
pub struct Inside {
    well: Arc<Mutex<Channel>>,
    init: OwnedFd,
}

struct Link {
    orders: Channel,
    well: Arc<Mutex<Channel>>,
    front: OwnedFd,
}

/// Splits this process, which must have one thread, into the three of a run. It returns only in the
/// supervisor. If that exits with 0 the front ends as the command did, and otherwise with its status.
pub fn split() -> Result<Vacant, SandboxError> {
    let step = "start the sandbox's processes";
    let alone = Alone::check().during(step)?;
    let ((orders, their_orders), (well, their_well)) =
        (Channel::pair().during(step)?, Channel::pair().during(step)?);
    let front = pidfd_open(getpid(), PidfdFlags::empty()).map_err(restrict::no_landlock)?;
    let (signals, mask) = Signals::block_all().during(step)?;
    let Some(supervisor): Option<Pid> = alone.fork().during(step)? else {
        setsid().during(step)?;
        sys::restore(mask).during(step)?;
        return Ok(Vacant(Link { orders, well: Arc::new(well.into()), front }));
    };
    drop((orders, well, front));
    front::run(&alone, supervisor, (their_orders, their_well), (signals, mask))
}

impl Vacant {
    /// Applies every protection, or says which one the kernel lacks.
    pub fn furnish(self, layout: Layout) -> Result<Ready, SandboxError> {
        let Layout { places, folder, variables, mut applied, .. } = layout;
        let places: Places = places.into_iter().map(|(at, place)| (at.into(), place)).collect();
        // If init has already failed, its answer says why.
        let _ = self.0.orders.send(&places);
        let Applied { landlock, mut pins } = self.0.answer()?;
        pins.append(&mut applied.pins);
        applied.gaps.extend(restrict::gaps(landlock, io::stdin().as_fd()));
        let namespaces = NAMESPACES.map(String::from).into();
        let applied = Protections { landlock, namespaces, seccomp: true, pins, ..applied };
        let well = Arc::clone(&self.0.well);
        let init = fetch(&well, Wanted::Itself).during(TALK)?;
        Ok(Ready { link: self.0, inside: Inside { well, init }.into(), applied, folder, variables })
    }
}

impl Ready {
    /// What was applied.
    pub fn applied(&self) -> &Protections {
        &self.applied
    }

    /// A handle for other threads.
    pub fn inside(&self) -> Arc<Inside> {
        Arc::clone(&self.inside)
    }

    /// The socket that is inside at the path that the layout was given.
    pub fn hatch(&self) -> Result<UnixListener, SandboxError> {
        self.inside.fetch(Wanted::Hatch).map(UnixListener::from).during("open the gate's socket")
    }

    /// Starts the command, in this process's environment with some variables set or taken out.
    pub fn start(
        self,
        command: &[String],
        changes: impl IntoIterator<Item = (OsString, Option<OsString>)>,
    ) -> Result<Running, SandboxError> {
        let inherited = std::env::vars_os().map(|(name, value)| (name, Some(value)));
        let all: BTreeMap<_, _> = inherited.chain(self.variables).chain(changes).collect();
        let environment =
            all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let command = command.iter().map(OsString::from).collect();
        let start = Start { command, folder: self.folder.into(), environment };
        self.link.orders.send(&start).during(TALK)?;
        self.link.answer().map(|()| Running(self.link))
    }
}

impl Running {
    /// Waits for the command's status. There is none if the sandbox was killed.
    pub fn wait(self) -> Option<ExitStatus> {
        self.0.orders.receive().ok().map(ExitStatus::from_raw)
    }
}

impl Inside {
    /// Kills every process in it. The kernel does this, so that none can fork its way out.
    pub fn kill(&self) {
        // It fails only if they have all gone.
        let _ = pidfd_send_signal(&self.init, Signal::KILL);
    }

    /// The id that its first process has outside.
    pub fn pid(&self) -> Result<u32, SandboxError> {
        let (step, descriptor) = ("find the sandbox's first process", self.init.as_raw_fd());
        let about =
            std::fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).during(step)?;
        let pid = about.lines().find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
        pid.ok_or("it has ended").during(step)
    }

    pub(crate) fn fetch(&self, wanted: Wanted) -> io::Result<OwnedFd> {
        fetch(&self.well, wanted)
    }
}

fn fetch(well: &Mutex<Channel>, wanted: Wanted) -> io::Result<OwnedFd> {
    let well = well.lock().unwrap_or_else(PoisonError::into_inner);
    well.send(&wanted)?;
    well.take()
}

impl Link {
    fn answer<T: DeserializeOwned>(&self) -> Result<T, SandboxError> {
        let answer = self.orders.receive().map_err(|_| "it ended before the command started");
        answer.during(TALK)?
    }
}

impl Drop for Link {
    /// The front may have stopped along with a command that is now gone.
    fn drop(&mut self) {
        let _ = pidfd_send_signal(&self.front, Signal::CONT);
    }
}
