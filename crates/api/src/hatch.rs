//! The one socket by which a process under `remit run` reaches the gate. Each connection carries one
//! line of JSON each way. No message has a place for a signature, an identity or a server's command.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use remit_core::json::{self, Bounds};
use remit_core::{Call, Catalogue, Digest, Name, limits};
use remit_gate::GateError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Check, Checked, Counter, Outlook, Prospect, Report, Reported, RequestState, Scanned, ToolResult,
};

const AHEAD: usize = 8 << 10;
/// A library or an SDK's own binary inside may be of another release than the gate outside.
const VERSION: u64 = 1;

/// The way to the gate from inside a sandbox.
pub struct Hatch(());

/// What is asked through it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Errand {
    /// See [`Counter::check`].
    Check(Box<Check>, Option<String>),
    /// See [`Counter::report`].
    Report(Report),
    /// See [`Counter::result`].
    Result(ToolResult),
    /// See [`Counter::request`].
    Request(Digest),
    /// See [`Counter::outlook`].
    Outlook(Prospect),
    /// After the answer, the connection is MCP on stdio to a declared server, which runs outside.
    Gateway(Opening),
    /// See [`Hatch::is_rehearsal`].
    IsRehearsal,
    /// See [`Hatch::rehearse`].
    Rehearse(Box<Rehearsed>),
}

/// A call that a gateway inside a rehearsal has kept from its server.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rehearsed {
    /// The call.
    pub call: Call,
    /// The server's tools.
    pub tools: Catalogue,
}

/// A gateway that is asked for.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Opening {
    /// The receipt.
    pub receipt: String,
    /// The task, unless the run has one.
    pub task: Option<Name>,
    /// The run's name, unless it has one.
    pub run: Option<Name>,
    /// The server.
    pub server: Name,
    /// The hash of the instructions that the caller presents.
    pub instruction_hash: Option<Digest>,
    /// For how many seconds a call waits for approval.
    pub wait: u16,
}

impl Hatch {
    /// Where it is in every sandbox. No variable names it, since many MCP clients pass none on.
    pub const PATH: &str = "/dev/remit/gate.sock";

    /// The hatch, if this process is in a sandbox.
    pub fn find() -> Option<Self> {
        Path::new(Self::PATH).exists().then_some(Self(()))
    }

    /// A connection to a gateway.
    pub fn gateway(&self, opening: Opening) -> Result<UnixStream, GateError> {
        self.exchange(&Errand::Gateway(opening)).map(|((), stream)| stream)
    }

    /// Whether the sandbox is that of `remit run --observe`.
    pub fn is_rehearsal(&self) -> Result<bool, GateError> {
        self.ask(&Errand::IsRehearsal)
    }

    /// Has a call recorded, and gives the result to answer it with.
    pub fn rehearse(&self, call: Rehearsed) -> Result<Value, GateError> {
        self.ask(&Errand::Rehearse(call.into()))
    }

    fn ask<T: DeserializeOwned>(&self, errand: &Errand) -> Result<T, GateError> {
        self.exchange(errand).map(|(answer, _)| answer)
    }

    fn exchange<T: DeserializeOwned>(&self, errand: &Errand) -> Result<(T, UnixStream), GateError> {
        let exchange = || {
            let mut stream = UnixStream::connect(Self::PATH)?;
            stream.write_all(
                format!("{}\n", json!({ "version": VERSION, "errand": errand })).as_bytes(),
            )?;
            // A gateway's first message may follow the line, and must be left where it is.
            let ahead = if matches!(errand, Errand::Gateway(_)) { 1 } else { AHEAD };
            let answer: Result<T, String> = serde_json::from_value(line(&stream, ahead)?)?;
            io::Result::Ok(answer.map(|answer| (answer, stream)))
        };
        let answer = exchange().unwrap_or_else(|error| {
            Err(format!("the gate outside this sandbox cannot be reached: {error}"))
        });
        answer.map_err(GateError::Remote)
    }
}

impl Counter for Hatch {
    fn check(&self, check: &Check, key: Option<&str>) -> Result<Checked, GateError> {
        self.ask(&Errand::Check(check.clone().into(), key.map(String::from)))
    }

    fn report(&self, report: &Report) -> Result<Reported, GateError> {
        self.ask(&Errand::Report(report.clone()))
    }

    fn result(&self, result: &ToolResult) -> Result<Scanned, GateError> {
        self.ask(&Errand::Result(result.clone()))
    }

    fn request(&self, id: Digest) -> Result<RequestState, GateError> {
        self.ask(&Errand::Request(id))
    }

    fn outlook(&self, prospect: &Prospect) -> Result<Outlook, GateError> {
        self.ask(&Errand::Outlook(prospect.clone()))
    }
}

impl Errand {
    /// Answers one connection from the outside. An errand that is not for a counter is handed back, to be
    /// [answered](Self::reply) by the caller.
    pub fn serve(stream: &UnixStream, counter: &dyn Counter) -> io::Result<Option<Self>> {
        let read = line(stream, AHEAD).and_then(|mut line| match line.get("version") {
            Some(version) if version == VERSION => Ok(serde_json::from_value(
                line.get_mut("errand").map(Value::take).unwrap_or_default(),
            )?),
            _ => Err(io::Error::other(format!(
                "it is not of version {VERSION}; upgrade the remit that is outside"
            ))),
        });
        let answer = match read {
            Ok(other @ (Self::Gateway(_) | Self::IsRehearsal | Self::Rehearse(_))) => {
                return Ok(Some(other));
            }
            Ok(Self::Check(check, key)) => {
                counter.check(&check, key.as_deref()).map(|answer| json!(answer))
            }
            Ok(Self::Report(report)) => counter.report(&report).map(|answer| json!(answer)),
            Ok(Self::Result(result)) => counter.result(&result).map(|answer| json!(answer)),
            Ok(Self::Request(id)) => counter.request(id).map(|answer| json!(answer)),
            Ok(Self::Outlook(prospect)) => counter.outlook(&prospect).map(|answer| json!(answer)),
            Err(error) => Err(GateError::Remote(format!("the message cannot be read: {error}"))),
        };
        Self::reply(stream, answer.map_err(|error| error.to_string())).map(|()| None)
    }

    /// Writes an answer.
    pub fn reply(mut stream: &UnixStream, answer: Result<Value, String>) -> io::Result<()> {
        stream.write_all(format!("{}\n", json!(answer)).as_bytes())
    }
}

fn line(stream: &UnixStream, ahead: usize) -> io::Result<Value> {
    let mut line = Vec::new();
    BufReader::with_capacity(ahead, stream.take(2 * limits::CALL_BYTES as u64))
        .read_until(b'\n', &mut line)?;
    json::parse(&line, Bounds::RECORD).map_err(io::Error::other)
}
