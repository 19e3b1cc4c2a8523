//! Group commit: callers who arrive together share one transaction, signature and sync.
//!
//! The first of a group leads, and does the work of all who join it. Passing a lock from each to the
//! next would cost more in switching threads than the work itself. A lone caller leads at once.
//!
//! Busy callers come back soon after their answers. A leader who did not wait for them would split
//! them into two groups that take turns, and pay for twice the syncs.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use remit_store::Access;

use crate::GateError;
use crate::ledger::Ledger;

/// More callers than this would keep the first of them, and other processes, waiting too long.
const CALLERS: usize = 128;
/// A leader works for this many at a time, while other cores prepare the next ones' calls.
const WAVE: usize = 16;
/// The longest wait for one wave. It is also no longer than the commit that it could save.
const PATIENCE: Duration = Duration::from_millis(1);

pub(crate) struct Shared {
    ledger: Mutex<Ledger>,
    queue: Mutex<Queue>,
    arrival: Condvar,
    /// How many threads are reading or waiting to.
    readers: AtomicUsize,
    /// How many read transactions have been started.
    snapshots: AtomicU64,
}

#[derive(Default)]
struct Queue {
    /// Work that no leader has taken, oldest first. Of its groups, all but the newest are full.
    jobs: VecDeque<Arc<dyn Job>>,
    /// Work that nobody waits for. It goes with the next transaction.
    riders: Vec<Rider>,
    newest: Option<Group>,
    /// How many more may join that group.
    room: usize,
    /// How many callers the next transaction is likely to get.
    expected: usize,
    patience: Duration,
    /// The number of jobs for which a leader is waiting.
    awaited: Option<usize>,
}

/// How one transaction ended, once it has.
type Group = Arc<OnceLock<Result<(), GateError>>>;

type Rider = Box<dyn FnOnce(&mut Ledger) -> Result<(), GateError> + Send>;

trait Job: Send + Sync {
    /// Fails only if the whole transaction must.
    fn run(&self, ledger: &mut Ledger) -> Result<(), GateError>;
}

struct Caller<W, T> {
    work: Option<W>,
    result: Result<T, GateError>,
}

/// One group's turn at the store. It ends when dropped, so that even a panic leaves nobody waiting.
struct Leader<'a> {
    shared: &'a Shared,
    group: &'a Group,
    taken: usize,
    is_closed: bool,
}

impl Shared {
    pub(crate) fn new(ledger: Ledger) -> Self {
        let (queue, arrival, readers, snapshots) = Default::default();
        Self { ledger: Mutex::new(ledger), queue, arrival, readers, snapshots }
    }

    /// Runs work that only reads. It sees all that was committed before this call.
    ///
    /// Readers who wait together share a transaction that starts after the last of them came.
    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(&mut Ledger) -> Result<T, GateError>,
    ) -> Result<T, GateError> {
        let came_after = self.snapshots.load(SeqCst);
        self.readers.fetch_add(1, SeqCst);
        let mut ledger = self.lock()?;
        let begun = match ledger.is_reading && self.snapshots.load(SeqCst) > came_after {
            true => Ok(()),
            false => {
                self.snapshots.fetch_add(1, SeqCst);
                ledger.begin(Access::Read)
            }
        };
        let result = begun.and_then(|()| work(&mut ledger));
        if self.readers.fetch_sub(1, SeqCst) == 1 || result.is_err() {
            ledger.stop_reading();
        }
        result
    }

    /// The ledger, with no transaction begun and so not to be read.
    pub(crate) fn lock(&self) -> Result<MutexGuard<'_, Ledger>, GateError> {
        self.ledger.lock().map_err(|_| GateError::Poisoned)
    }

    /// Runs work in a write transaction, and returns once that is durable.
    ///
    /// Work that refuses its caller must do so before it writes. A failure of the store or the key
    /// may come half way, and so fails the whole transaction.
    pub(crate) fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ledger) -> Result<T, GateError> + Send + 'static,
    ) -> Result<T, GateError> {
        let caller = Caller { work: Some(work), result: Err(GateError::Poisoned) };
        let caller = Arc::new(Mutex::new(caller));
        let mut queue = self.queue();
        let leads = queue.room == 0;
        let earlier = queue.newest.take_if(|_| leads);
        let group = Arc::clone(queue.newest.get_or_insert_default());
        queue.room = if leads { CALLERS } else { queue.room } - 1;
        queue.jobs.push_back(Arc::clone(&caller) as _);
        let queued = queue.jobs.len();
        let ends_wait = queue.awaited.take_if(|awaited| queued >= *awaited).is_some();
        drop(queue);
        if ends_wait {
            self.arrival.notify_one();
        }
        if leads {
            earlier.inspect(|earlier| _ = earlier.wait());
            Leader { shared: self, group: &group, taken: 0, is_closed: false }.lead();
        }
        group.wait().clone()?;
        let mut caller = caller.lock().map_err(|_| GateError::Poisoned)?;
        std::mem::replace(&mut caller.result, Err(GateError::Poisoned))
    }

    pub(crate) fn write_later(
        &self,
        work: impl FnOnce(&mut Ledger) -> Result<(), GateError> + Send + 'static,
    ) {
        self.queue().riders.push(Box::new(work));
    }

    pub(crate) fn flush(&self) -> Result<(), GateError> {
        let queue = self.queue();
        // A leader may have taken the riders and not yet committed them.
        let has_ended = queue.newest.as_ref().is_none_or(|group| group.get().is_some());
        let idle = queue.riders.is_empty() && has_ended;
        drop(queue);
        if idle { Ok(()) } else { self.write(|_| Ok(())) }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Leader<'_> {
    fn lead(mut self) {
        let committed = self.transact();
        self.end(committed);
    }

    fn transact(&mut self) -> Result<(), GateError> {
        self.await_wave();
        let mut ledger = self.shared.lock()?;
        // Riders outlast a locked store. After a failed commit they may have landed, so they get no retry.
        ledger.begin(Access::Write)?;
        self.work(&mut ledger).inspect_err(|_| ledger.abandon())?;

        let start = Instant::now();
        let committed = ledger.commit();
        let mut queue = self.shared.queue();
        // Not all of them, so that one straggler holds up nobody, and two callers never wait for each other.
        queue.expected = (self.taken + queue.jobs.len()).min(CALLERS) * 15 / 16;
        queue.patience = start.elapsed().min(PATIENCE);
        committed
    }

    fn work(&mut self, ledger: &mut Ledger) -> Result<(), GateError> {
        while !self.is_closed {
            let mut queue = self.shared.queue();
            let is_last = self.taken >= queue.expected;
            let (jobs, riders) =
                (self.take(&mut queue, is_last), std::mem::take(&mut queue.riders));
            drop(queue);
            riders.into_iter().try_for_each(|rider| rider(ledger))?;
            jobs.into_iter().try_for_each(|job| job.run(ledger))?;
            self.await_wave();
        }
        Ok(())
    }

    /// Waits for some of the callers who are still expected, and stops expecting them if they are late.
    fn await_wave(&self) {
        let mut queue = self.shared.queue();
        let (wanted, patience) =
            (queue.expected.saturating_sub(self.taken).min(WAVE), queue.patience);
        if queue.jobs.len() < wanted {
            queue.awaited = Some(wanted);
            let waited =
                self.shared.arrival.wait_timeout_while(queue, patience, |it| it.awaited.is_some());
            let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if queue.awaited.take().is_some() {
                queue.expected = 0;
            }
        }
    }

    /// The jobs that have joined this group since the last were taken. After the last, none can join.
    fn take(&mut self, queue: &mut Queue, is_last: bool) -> Vec<Arc<dyn Job>> {
        let count = queue.jobs.len().min(CALLERS - self.taken);
        (self.taken, self.is_closed) = (self.taken + count, is_last);
        if is_last && queue.newest.as_ref().is_some_and(|newest| Arc::ptr_eq(newest, self.group)) {
            queue.room = 0;
        }
        queue.jobs.drain(..count).collect()
    }

    /// The group's jobs leave the queue first, or the next leader would run what was reported as failed.
    fn end(&mut self, committed: Result<(), GateError>) {
        if !self.is_closed {
            self.take(&mut self.shared.queue(), true);
        }
        self.group.get_or_init(|| committed);
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.end(Err(GateError::Poisoned));
    }
}

impl<W, T> Job for Mutex<Caller<W, T>>
where
    W: FnOnce(&mut Ledger) -> Result<T, GateError> + Send,
    T: Send,
{
    fn run(&self, ledger: &mut Ledger) -> Result<(), GateError> {
        let mut caller = self.lock().map_err(|_| GateError::Poisoned)?;
        if let Some(work) = caller.work.take() {
            caller.result = work(ledger);
        }
        match &caller.result {
            Err(error @ (GateError::Store(_) | GateError::Signing(_))) => Err(error.clone()),
            Ok(_) | Err(_) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use remit_core::{LogIdentity, SigningKey, Trust};
    use remit_store::{Store, StoreError};

    use super::*;

    /// Has 300 callers queue behind a reader, and gives for each whether it ran, and what it was told.
    fn crowd(
        work: fn(usize) -> Result<usize, GateError>,
    ) -> Vec<(bool, Option<Result<usize, GateError>>)> {
        let key = SigningKey::from_seed(&[1; 32]).unwrap();
        let log = LogIdentity { origin: "log".into(), public_key: key.public().clone() };
        let trust = Trust { owner: key.public().clone(), log, transparency: Default::default() };
        let shared = &Shared::new(Ledger::new(Store::scratch().unwrap(), trust, key, None));
        let ran = Arc::new(Mutex::new(Vec::new()));
        let told: Vec<_> = thread::scope(|scope| {
            let reading = shared.ledger.lock().unwrap();
            let callers = Vec::from_iter((0..300).map(|number| {
                let ran = Arc::clone(&ran);
                let caller = scope.spawn(move || {
                    shared.write(move |_| {
                        ran.lock().unwrap().push(number);
                        work(number)
                    })
                });
                while shared.queue().jobs.len() <= number {
                    thread::yield_now();
                }
                caller
            }));
            drop(reading);
            callers.into_iter().map(|caller| caller.join().ok()).collect()
        });
        let ran = ran.lock().unwrap();
        assert!(ran.is_sorted_by(|a, b| a < b) && shared.queue().jobs.is_empty());
        told.into_iter().enumerate().map(|(number, told)| (ran.contains(&number), told)).collect()
    }

    #[test]
    fn a_failure_of_the_store_fails_its_own_group_and_a_refusal_only_its_caller() {
        let all = crowd(|number| match number {
            5 => Err(GateError::KeyReused),
            200 => Err(StoreError::Full.into()),
            _ => Ok(number),
        });
        for (number, (ran, told)) in all.into_iter().enumerate() {
            assert_eq!(ran, !(201..2 * CALLERS).contains(&number));
            match (number, told.unwrap()) {
                (5, told) => assert!(matches!(told, Err(GateError::KeyReused))),
                (CALLERS..256, told) => assert!(matches!(told, Err(GateError::Store(_)))),
                (_, told) => assert_eq!(told.unwrap(), number),
            }
        }
    }

    #[test]
    fn a_leader_that_panics_leaves_nobody_waiting_and_nobody_allowed() {
        let all = crowd(|number| if number == 3 { panic!("on purpose") } else { Ok(number) });
        for (number, (ran, told)) in all.into_iter().enumerate() {
            assert_eq!((ran, told.is_none()), (number <= 3, number == 0));
            assert!(told.is_none_or(|told| matches!(told, Err(GateError::Poisoned))));
        }
    }
}
