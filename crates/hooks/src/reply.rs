//! Ending a hook. Every host lets a call through when its hook crashes, hangs or exits with 1, so
//! there are only two ways out: an answer with status 0, or a block with status 2.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{panic, thread};

use remit_core::{Reason, text};

use crate::Host;

/// The hosts cut a longer reason, or put it in a file.
const REASON_CHARS: usize = 2000;

/// The one answer that this process gives its host.
#[derive(Clone, Debug)]
pub struct Reply {
    host: Host,
    is_late: Arc<AtomicBool>,
}

impl Reply {
    /// From now on, a panic in any thread blocks the call.
    pub fn to(host: Host) -> Self {
        let reply = Self { host, is_late: Arc::default() };
        let last = reply.clone();
        panic::set_hook(Box::new(move |panic| last.fail(&format!("the hook {panic}"))));
        reply
    }

    /// Blocks the call if there has been no answer after this long.
    pub fn by(&self, deadline: Duration) {
        let last = self.clone();
        let watch = thread::Builder::new().spawn(move || {
            thread::sleep(deadline);
            last.fail(&format!("there was no decision within {} s", deadline.as_secs()))
        });
        if let Err(error) = watch {
            self.fail(&format!("the hook cannot keep its deadline: {error}"));
        }
    }

    /// Notes that the tool has already run. A block would now hide its result from the model, which
    /// would then make the call again, so a failure is only reported.
    pub fn after_the_call(&self) {
        self.is_late.store(true, Ordering::SeqCst);
    }

    /// Whether the host still waits. One that gave up may have killed only the shell around the hook.
    pub fn is_awaited(&self) -> bool {
        !remit_files::has_hung_up(io::stdout())
    }

    /// Lets the call go on, or takes note of its end. `skips_prompt` is for the one host that honours it.
    pub fn assent(&self, skips_prompt: bool) -> ! {
        match self.is_late.load(Ordering::SeqCst) {
            true => end(self.host.acknowledgement(), None, 0),
            false => end(self.host.assent(skips_prompt), None, 0),
        }
    }

    /// Blocks the call, for a reason that the model is shown.
    pub fn refuse(&self, reason: &str) -> ! {
        let reason = shown(reason);
        end(&self.host.refusal(&reason), Some(&reason), 0)
    }

    /// Blocks the call because nothing could be decided.
    pub fn fail(&self, problem: &str) -> ! {
        if self.is_late.load(Ordering::SeqCst) {
            let warning = shown(&format!("the call's outcome is not logged: {problem}"));
            end(self.host.acknowledgement(), Some(&warning), 0)
        }
        let code = Reason::GateUnavailable;
        // The code's own advice is to try later, which mends no mistake in the configuration.
        let reason = shown(&format!("{code}: Nothing was decided. Tell the user why: {problem}"));
        end(&self.host.refusal(&reason), Some(&reason), 2)
    }
}

fn shown(text: &str) -> String {
    format!("remit: {}", text::visible(&text::shorten(text, REASON_CHARS)))
}

/// The lock is never released, so that the deadline and a decision cannot both answer.
fn end(answer: &str, remark: Option<&str>, status: i32) -> ! {
    let mut output = io::stdout().lock();
    let written = output.write_all(answer.as_bytes()).and_then(|()| output.flush());
    if let Some(remark) = remark {
        let _ = io::stderr().write_all(format!("{remark}\n").as_bytes());
    }
    // Nothing is left to flush, and the libraries' exit handlers would only take time.
    signal_hook::low_level::exit(if written.is_ok() { status } else { 2 })
}
