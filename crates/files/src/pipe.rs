//! Noticing that a pipe's other end has gone.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Whether the other end is closed, even if some of what it sent is unread.
///
/// It never waits: on macOS, a `poll` that waits for this alone is deaf to it once data has come. There it
/// also answers that `/dev/null` cannot be watched, which is no hang-up.
pub fn has_hung_up(stream: impl AsFd) -> bool {
    let mut watched = [PollFd::new(&stream, PollFlags::HUP)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched.iter().any(|own| own.revents().intersects(PollFlags::HUP | PollFlags::ERR))
}
