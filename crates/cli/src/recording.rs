//! Files of calls, a line for each in the form that `check` reads.
//!
//! A line may add `result`, to replay, and `tools`, the list of its server. One that says `repeats`
//! is there only for those, since a hook has already recorded its call.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use remit_core::{Action, Call, Catalogue, Digest, Unreadable, Watched, limits, text};
use remit_discover::{Observations, Understudy};
use remit_gate::Presented;
use serde_json::{Value, json};

use crate::commands::check;
use crate::terminal;

/// What one process adds to a file. The caller may be an agent that never stops.
const MOST_BYTES: usize = 256 << 20;
const COMPLAINTS: usize = 5;

/// Appends calls to a file, and in a rehearsal answers them.
pub(crate) struct Recorder(Mutex<State>);

struct State {
    file: File,
    bytes: usize,
    understudy: Understudy,
    /// By server, the tools that the file has.
    told: HashMap<String, Catalogue>,
    /// The call that a hook saw last of each tool, which may yet come to a gateway.
    hooked: HashMap<String, Digest>,
}

struct Line {
    presented: Presented,
    result: Option<Value>,
    tools: Option<Catalogue>,
    rehearsed: bool,
    repeats: bool,
}

impl Recorder {
    pub(crate) fn open(path: &Path, replay: Option<&Path>) -> Result<Self> {
        let mut understudy = Understudy::default();
        if let Some(replay) = replay {
            let mut results = 0;
            read(replay, |call, line| {
                results += usize::from(line.result.is_some());
                line.result
                    .into_iter()
                    .for_each(|result| understudy.remember(call.clone(), result));
                Ok(())
            })?;
            ensure!(
                results > 0,
                "no line of {} has a `result`; `remit mcp --record` writes them",
                replay.display()
            );
        }
        // Arguments and results are as private as the log.
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        let (told, hooked) = Default::default();
        Ok(Self(Mutex::new(State { file, bytes: 0, understudy, told, hooked })))
    }

    /// Records a call that a gateway held back, and gives its result.
    pub(crate) fn stand_in(&self, call: Call, tools: &Catalogue) -> Result<Value, String> {
        let (mut state, digest) = (self.lock(), Action::Call(call.clone()).digest());
        let (server, name) = call.tool().split_once(':').unwrap_or_default();
        let is_news = state.told.get(server) != Some(tools);
        let repeats = state.hooked.remove(call.tool()) == Some(digest);
        let more =
            [is_news.then(|| ("tools", json!(tools))), repeats.then(|| ("repeats", json!(true)))];
        if is_news || !repeats {
            state.write(&call, more.into_iter().flatten().chain([("rehearsed", json!(true))]))?;
            state.told.insert(server.into(), tools.clone());
        }
        Ok(state.understudy.answer(&call, tools.get(name)))
    }

    /// Records a rehearsal's call that its caller goes on to make, or that the proxy saw.
    #[cfg(linux)]
    pub(crate) fn rehearsed(&self, call: &Call, cwd: Option<String>) -> Result<(), String> {
        let mut state = self.lock();
        state.write(
            call,
            cwd.map(|cwd| ("cwd", cwd.into())).into_iter().chain([("rehearsed", json!(true))]),
        )?;
        state.hooked.insert(call.tool().into(), Action::Call(call.clone()).digest());
        Ok(())
    }

    /// Records a real call with its result.
    pub(crate) fn answered(&self, call: &Call, result: Value) -> Result<(), String> {
        self.lock().write(call, [("result", result)])
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn write(
        &mut self,
        call: &Call,
        more: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Result<(), String> {
        let own = [("tool", json!(call.tool())), ("arguments", json!(call.arguments()))];
        let line = Value::Object(
            own.into_iter().chain(more).map(|(key, value)| (key.into(), value)).collect(),
        );
        let line = format!("{}\n", text::visible(&line.to_string()));
        if line.len() > limits::CALL_BYTES {
            return Err(format!(
                "the call is not recorded, since it takes more than {} MiB",
                limits::CALL_BYTES >> 20
            ));
        }
        self.bytes += line.len();
        if self.bytes > MOST_BYTES {
            return Err(format!("the recording is full, at {} MiB", MOST_BYTES >> 20));
        }
        // One write, so that several gateways can share the file.
        self.file
            .write_all(line.as_bytes())
            .map_err(|error| format!("the call cannot be recorded: {error}"))
    }
}

/// Adds a file's calls. `-` is stdin.
pub(crate) fn observe(path: &Path, into: &mut Observations) -> Result<()> {
    read(path, |call, Line { presented, tools, rehearsed, repeats, .. }| {
        let server = call.tool().split_once(':').map_or("", |(server, _)| server);
        tools.iter().for_each(|tools| into.offer_all(server, tools));
        presented.definition.iter().for_each(|tool| into.offer(server, tool));
        let source = if rehearsed { Watched::Rehearsal } else { Watched::List };
        (!repeats).then(|| into.add(source, call, presented.cwd)).transpose()?;
        Ok(())
    })
}

fn read(path: &Path, mut take: impl FnMut(Call, Line) -> Result<()>) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut input: Box<dyn BufRead> = match path == Path::new("-") {
        true => Box::new(io::stdin().lock()),
        false => Box::new(BufReader::new(File::open(path).with_context(unreadable)?)),
    };
    let start = input.fill_buf().with_context(unreadable)?;
    remit_core::json::refuse_utf16(start).with_context(unreadable)?;
    ensure!(
        !start.starts_with(b"["),
        "{} is one JSON list; put each call on a line, as `jq -c '.[]'` does",
        path.display()
    );
    let (mut number, mut good, mut bad) = (0, 0, 0);
    while let Some(line) = check::next_line(&mut input, &mut number).with_context(unreadable)? {
        match line.and_then(|line| parse(&line)) {
            Ok((call, line)) => {
                take(call, line)?;
                good += 1;
            }
            Err(problem) => {
                bad += 1;
                let place = format!("{}, line {number}, is left out", path.display());
                (bad <= COMPLAINTS)
                    .then(|| terminal::warning(&format!("{place}: {}", problem.problem())));
            }
        }
    }
    ensure!(
        good > 0 || bad == 0,
        "no line of {} is a call, such as {{\"tool\": \"fs:read\", \"arguments\": {{}}}}",
        path.display()
    );
    (bad > COMPLAINTS).then(|| terminal::warning(&format!("{bad} lines in all are left out")));
    Ok(())
}

fn parse(line: &[u8]) -> Result<(Call, Line), Unreadable> {
    let mut members = check::members(line)?;
    let [result, tools, rehearsed, repeats] =
        ["result", "tools", "rehearsed", "repeats"].map(|key| members.remove(key));
    let tools = tools.and_then(|tools| serde_json::from_value(tools).ok());
    let (presented, _) = check::presented(members)?;
    let call = presented.action.call().cloned().ok_or_else(|| Unreadable::new("it is no call"))?;
    let [rehearsed, repeats] = [rehearsed, repeats].map(|flag| flag == Some(json!(true)));
    Ok((
        call,
        Line { presented, result: result.filter(|own| !own.is_null()), tools, rehearsed, repeats },
    ))
}
