//! The gateway's own listing of a server whose tools are pinned. The client never sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use remit_core::json::{self, Bounds};
use remit_core::{Action, Catalogue, Definition, Digest, Literal, limits, random, text};
use remit_upstream::protocol::{self, Shallow};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::Notice;

use crate::open::Awaiting;
use crate::session::{Session, lock};

/// The longest that a listing is used, whatever the server promises.
const LIFE: Duration = Duration::from_secs(60);
/// How often the gateway looks whether one is due, and the least time between two that no call needs.
const TICK: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(200);
/// For a whole listing. A server that does one thing at a time may first have a call to finish.
const PATIENCE: Duration = Duration::from_secs(120);

/// What the gateway knows of its server's tools.
pub(crate) struct Survey {
    /// Whether the server has been greeted, so that it can be asked unprompted.
    is_ready: bool,
    /// How many times the tools have been said, or seen, to change.
    changes: u64,
    last: Option<Taken>,
    /// What the gate was last told, under which rules, and when.
    told: Option<(Arc<Catalogue>, (Digest, Digest), Instant)>,
    wake: SyncSender<()>,
}

struct Taken {
    tools: Arc<Catalogue>,
    /// [`Survey::changes`] and the time, when it began.
    changes: u64,
    at: Instant,
    /// For how long the server's word covers it.
    good_for: Duration,
}

impl Survey {
    pub(crate) fn new(wake: SyncSender<()>) -> Self {
        Self { is_ready: false, changes: 0, last: None, told: None, wake }
    }

    pub(crate) fn begin(&mut self) {
        self.is_ready = true;
        let _ = self.wake.try_send(());
    }

    pub(crate) fn note_change(&mut self) {
        self.changes += 1;
        let _ = self.wake.try_send(());
    }

    fn current(&self) -> Option<&Taken> {
        self.last.as_ref().filter(|last| last.changes == self.changes && last.at.elapsed() < LIFE)
    }
}

/// Lists the tools at the start, on news of a change, and each minute, until the session ends.
pub(crate) fn keep_watch(session: &Weak<Session>, woken: &Receiver<()>) {
    while woken.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected) {
        let Some(session) = session.upgrade() else { return };
        if lock(&session.survey).is_ready {
            session.tools(|_| true, &|| true);
        }
        drop(session);
        thread::sleep(PAUSE);
    }
}

impl Session {
    /// The definition of a call's tool, if the receipt pins it and the server lists it.
    pub(crate) fn definition(&self, action: &Action, id: &Value) -> Option<Definition> {
        let (_, name) = action.call()?.tool().split_once(':')?;
        lock(&self.survey).is_ready = true;
        let is_wanted = || matches!(lock(&self.open).get(id), Some(Awaiting::Decision));
        // A tool may be missing only because the server has not yet said that it added it.
        let serves =
            |last: &Taken| last.at.elapsed() < last.good_for && last.tools.get(name).is_some();
        self.tools(serves, &is_wanted)?.get(name).cloned()
    }

    /// The server's tools, pinned or not, for the call with this id.
    pub(crate) fn catalogue(&self, id: &Value) -> Result<Arc<Catalogue>, String> {
        if let Some(last) = lock(&self.survey).current() {
            return Ok(Arc::clone(&last.tools));
        }
        let (changes, at) = (lock(&self.survey).changes, Instant::now());
        let is_wanted = || matches!(lock(&self.open).get(id), Some(Awaiting::Decision));
        let (tools, good_for) = self.list(&|| is_wanted() && at.elapsed() < PATIENCE)?;
        let taken = Taken { tools: tools.into(), changes, at, good_for };
        Ok(Arc::clone(&lock(&self.survey).last.insert(taken).tools))
    }

    /// Whether a tool on a page for the client is as it was pinned.
    pub(crate) fn is_as_pinned(&self, tool: &RawValue, pinned: &BTreeMap<String, Digest>) -> bool {
        let Some(tool) = read(tool) else { return false };
        let mut survey = lock(&self.survey);
        survey.is_ready = true;
        if survey.current().is_none_or(|last| last.tools.get(tool.name()) != Some(&tool)) {
            survey.note_change();
        }
        pinned.get(tool.name()) == Some(&tool.hash())
    }

    /// The server's tools if they are pinned: the last listing if that serves, or else a new one.
    fn tools(
        &self,
        serves: impl Fn(&Taken) -> bool,
        is_wanted: &dyn Fn() -> bool,
    ) -> Option<Arc<Catalogue>> {
        // If the gate cannot be read, it will say so when it is asked to decide.
        let outlook = self.gateway.door.outlook(&self.gateway.server, &[]).ok()?;
        outlook.pinned.as_ref().filter(|_| outlook.lapse.is_none())?;
        let known = lock(&self.survey)
            .current()
            .filter(|last| serves(last))
            .map(|last| Arc::clone(&last.tools));
        let tools = known.or_else(|| self.take_survey(is_wanted))?;
        self.report(&tools, outlook.rules);
        Some(tools)
    }

    fn take_survey(&self, is_wanted: &dyn Fn() -> bool) -> Option<Arc<Catalogue>> {
        let (changes, at) = (lock(&self.survey).changes, Instant::now());
        let (tools, good_for) = match self.list(&|| is_wanted() && at.elapsed() < PATIENCE) {
            Ok((tools, good_for)) => (Arc::new(tools), good_for),
            Err(_) if !is_wanted() || lock(&self.server).is_none() => return None,
            Err(problem) => {
                let problem =
                    format!("the pinned tools cannot be checked, so calls are refused: {problem}");
                self.notice(Notice::Dropped(&problem));
                (Arc::default(), Duration::ZERO)
            }
        };
        // Two threads may list at once, and the one that began later knows more.
        let mut survey = lock(&self.survey);
        let later = survey.last.take().filter(|other| other.at > at);
        let last = survey.last.insert(later.unwrap_or(Taken { tools, changes, at, good_for }));
        Some(Arc::clone(&last.tools))
    }

    /// Tells the gate of a listing, unless it has lately heard the same.
    fn report(&self, tools: &Arc<Catalogue>, rules: (Digest, Digest)) {
        let is_known = |(told, under, at): &(Arc<Catalogue>, _, Instant)| {
            *under == rules && at.elapsed() < LIFE && told == tools
        };
        if lock(&self.survey).told.as_ref().is_some_and(is_known) {
            return;
        }
        match self.gateway.door.listed(&self.gateway.server, tools) {
            Ok(drifted) => {
                lock(&self.survey).told = Some((Arc::clone(tools), rules, Instant::now()));
                drifted.iter().for_each(|(entry, tool)| self.notice(Notice::Drifted(*entry, tool)));
            }
            Err(error) => {
                self.notice(Notice::Dropped(&format!("a listing was not logged: {error}")))
            }
        }
    }

    /// Every page, and for how long it holds. A tool that is unreadable or listed twice is left out.
    fn list(&self, goes_on: &dyn Fn() -> bool) -> Result<(Catalogue, Duration), String> {
        let (mut tools, mut twice) = (BTreeMap::new(), BTreeSet::new());
        let (mut cursor, mut bytes, mut good_for) = (None, 0, LIFE);
        for _ in 0..limits::TOOL_PAGES {
            let line = self.ask_for_page(cursor, goes_on)?;
            let answer = Shallow::read(&line).unwrap_or_default();
            let result = answer.object("result").ok_or_else(|| {
                let error = answer.at(&["error", "message"]);
                format!("the server answered {}", text::excerpt(&error.unwrap_or_default()))
            })?;
            let page = result.raw("tools").unwrap_or_default();
            bytes += page.len();
            let page: Vec<&RawValue> = serde_json::from_str(page)
                .ok()
                .filter(|_| bytes <= limits::CALL_BYTES)
                .ok_or("the server's list of tools is malformed or too large")?;
            for tool in page.into_iter().filter_map(read) {
                let twin = tools.insert(tool.name().to_owned(), tool);
                twice.extend(twin.map(|twin| twin.name().to_owned()));
            }
            // A server that neither announces changes nor gives a lifetime is asked before every call.
            let promised = if lock(&self.listing).announces { LIFE } else { Duration::ZERO };
            good_for = good_for.min(result.get("ttlMs").map_or(promised, Duration::from_millis));
            cursor = result.get::<String>("nextCursor");
            if cursor.is_none() {
                let once = tools.into_values().filter(|tool| !twice.contains(tool.name()));
                let tools = Catalogue::try_from(Vec::from_iter(once));
                return Ok((tools.map_err(|error| error.to_string())?, good_for));
            }
        }
        Err(format!("the server's list has more than {} pages", limits::TOOL_PAGES))
    }

    fn ask_for_page(
        &self,
        cursor: Option<String>,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<Vec<u8>, String> {
        let cursor = cursor.map(|cursor| ("cursor".to_owned(), cursor.into()));
        let params = Map::from_iter(cursor.into_iter().chain(self.own_meta()));
        // The client cannot guess this id, so it can neither cancel the request nor take its answer.
        let id = json!(format!("remit-{}", Digest(random().map_err(|error| error.to_string())?)));
        let (deliver, answer) = mpsc::channel();
        lock(&self.open).start(&id, Awaiting::Survey(deliver))?;
        if !self.to_server(protocol::request(&id, "tools/list", &params.into())) {
            lock(&self.open).finish(&id);
        }
        loop {
            match answer.recv_timeout(PAUSE) {
                Ok(line) => return Ok(line),
                Err(RecvTimeoutError::Timeout) if goes_on() => {}
                Err(_) => {
                    self.cancel(&id, protocol::cancellation(&id));
                    return Err("the server did not list them".into());
                }
            }
        }
    }
}

/// Strictly, so that no repeated key can show the client what the hash does not cover.
fn read(tool: &RawValue) -> Option<Definition> {
    Literal(json::parse(tool.get().as_bytes(), Bounds::MESSAGE).ok()?).try_into().ok()
}
