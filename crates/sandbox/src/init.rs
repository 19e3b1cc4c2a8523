//! Process 1 of a sandbox.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::process::{Command, exit};

use remit_core::text;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{Pid, PidfdFlags, WaitOptions, getpid, pidfd_open, wait};
use rustix::thread::UnshareFlags;

use crate::channel::{Applied, Channel, Places, Progress, Start, Wanted, ready};
use crate::error::During;
use crate::sys::{self, Alone, Mask, Signals};
use crate::{SandboxError, filter, mounts, restrict};

pub(crate) struct Init {
    pub(crate) orders: Channel,
    pub(crate) well: Channel,
    pub(crate) front: Channel,
    pub(crate) signals: Signals,
    pub(crate) mask: Mask,
}

impl Init {
    pub(crate) fn run(self, alone: &Alone) -> ! {
        // Whatever goes wrong, ending is the answer: the kernel then kills all else inside.
        let _ = match self.confine(alone) {
            Ok((applied, hatch)) => {
                self.orders.send(&Ok::<_, ()>(applied)).and_then(|()| self.serve(hatch))
            }
            Err(error) => self.orders.send(&Err::<(), _>(error)),
        };
        exit(0)
    }

    fn confine(&self, alone: &Alone) -> Result<(Applied, Option<UnixListener>), SandboxError> {
        sys::end_with_parent().during("tie the sandbox to its parent")?;
        let landlock = restrict::version()?;
        // All that needs no layout is done while the supervisor draws that up.
        let own = UnshareFlags::NEWNS | UnshareFlags::NEWNET | UnshareFlags::NEWIPC;
        alone.unshare(own | UnshareFlags::NEWUTS).map_err(SandboxError::no_namespaces)?;
        tcp(AddressFamily::INET)
            .and_then(sys::raise_loopback)
            .map_err(SandboxError::no_namespaces)?;
        sys::withhold_descriptors().during("close the inherited descriptors")?;
        filter::install(landlock)?;
        let places: Places = self.orders.receive().during("read the layout")?;
        let mounts::Built { pins, hatch } = mounts::build(&places)?;
        restrict::apply(landlock, &places)?;
        Ok((Applied { landlock, pins }, hatch))
    }

    fn serve(&self, mut hatch: Option<UnixListener>) -> io::Result<()> {
        let Self { orders, well, front, signals, .. } = self;
        let mut command = None;
        loop {
            match ready([orders.as_fd(), well.as_fd(), front.as_fd(), signals.as_fd()])? {
                [true, ..] => {
                    let started = self.start(orders.receive()?);
                    orders.send(&started.as_ref().map(drop))?;
                    command = Some(started.map_err(io::Error::other)?);
                }
                [_, true, ..] => well.give(match well.receive()? {
                    Wanted::Itself => pidfd_open(getpid(), PidfdFlags::empty()).ok(),
                    Wanted::Hatch => hatch.take().map(OwnedFd::from),
                    Wanted::Tcp4 => tcp(AddressFamily::INET).ok(),
                    Wanted::Tcp6 => tcp(AddressFamily::INET6).ok(),
                })?,
                [_, _, true, _] => {
                    let signal = front.receive()?;
                    command.inspect(|command| sys::send(*command, signal));
                }
                _ if signals.next()?.number == libc::SIGCHLD && self.reap(command)? => {
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    fn start(&self, Start { command, folder, environment }: Start) -> Result<Pid, SandboxError> {
        let (program, arguments) =
            command.split_first().ok_or("it is empty").during("run the command")?;
        // A hidden folder cannot be entered. The root is as good, and the person has been warned.
        let _ = std::env::set_current_dir(folder);
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(environment);
        self.mask.restore_in(&mut command);
        self.front.send(&Progress::Starting).during("start the command")?;
        let cause = |error: io::Error| {
            match error.kind() {
            ErrorKind::NotFound => "it is not in the sandbox, or what it starts with is not; install it, or list it in `exec` under [sandbox]".into(),
            ErrorKind::PermissionDenied => "it is not executable, or `exec` under [sandbox] does not list it and what it starts with".into(),
            _ => error.to_string(),
        }
        };
        let started = command.spawn().map(|child| Pid::from_child(&child)).map_err(cause);
        started.during(format_args!("run {}", text::quoted(&program.to_string_lossy())))
    }

    /// Collects the orphans too, and says whether the command has ended.
    fn reap(&self, command: Option<Pid>) -> io::Result<bool> {
        while let Ok(Some((process, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            if Some(process) == command {
                self.front.send(&Progress::Changed(status.as_raw()))?;
                if !status.stopped() {
                    return self.orders.send(&status.as_raw()).map(|()| true);
                }
            }
        }
        Ok(false)
    }
}

fn tcp(family: AddressFamily) -> io::Result<OwnedFd> {
    Ok(socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?)
}
