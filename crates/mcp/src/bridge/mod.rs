//! A legacy client in front of a server that speaks only the modern era.
//!
//! The bridge stands on the client's side, so the gateway sees a modern client, and decides every round
//! of a call. It does nothing until a server refuses `initialize` by naming the modern revision. There
//! is none the other way: a modern client probes and falls back, which loses nothing.

mod conversation;
mod greeting;
mod rounds;

use std::sync::mpsc::Sender;

use remit_core::canonical;
use remit_core::json::{self, Bounds};
use remit_upstream::protocol::Shallow;
use serde_json::Value;

use crate::frame::Frame;
use crate::session::{Session, lock};
use conversation::Conversation;
use greeting::Hello;

/// Begins the ids of the bridge's own requests, in either direction.
const OWN: &str = "remit-bridge-";

pub(crate) struct Bridge {
    phase: Phase,
    /// To the thread that sends a probe, since the one that hears the server must never wait to write.
    probes: Sender<Value>,
}

enum Phase {
    Idle,
    /// The server has yet to answer this `initialize`.
    Greeting(Hello),
    /// It refused with this line, and has been sent `server/discover`.
    Probing(Hello, Vec<u8>),
    Bridging(Box<Conversation>),
}

/// What comes of one message from the client.
#[derive(Default)]
struct Moves {
    onward: Vec<Value>,
    back: Vec<Value>,
}

impl Bridge {
    pub(crate) fn new(probes: Sender<Value>) -> Self {
        Self { phase: Phase::Idle, probes }
    }

    /// Notes a request that is on its way to the server, in case it is a greeting.
    pub(crate) fn note(&mut self, request: &Value) {
        if let Some(hello) = Hello::of(request) {
            self.phase = Phase::Greeting(hello);
        }
    }

    pub(crate) fn is_probing(&self) -> bool {
        matches!(self.phase, Phase::Probing(..))
    }

    /// The lines that the client gets in the place of one.
    pub(crate) fn for_client(&mut self, line: Vec<u8>) -> Vec<Vec<u8>> {
        if matches!(self.phase, Phase::Idle) {
            return vec![line];
        }
        let Some(message) = Shallow::read(&line) else { return vec![line] };
        let answers = |id: &Value| {
            message.raw("method").is_none()
                && message.get("id").is_some_and(|own| key(&own) == key(id))
        };
        let (phase, lines) = match std::mem::replace(&mut self.phase, Phase::Idle) {
            Phase::Greeting(hello) if answers(&hello.id) => {
                if greeting::wants_modern(&message) && self.probes.send(hello.probe()).is_ok() {
                    (Phase::Probing(hello, line.clone()), Some(Vec::new()))
                } else {
                    (Phase::Idle, None)
                }
            }
            Phase::Probing(hello, refusal) if answers(&greeting::probe_id()) => {
                match message.get("result") {
                    Some(found) => {
                        let welcome = hello.welcome(&found).to_string().into_bytes();
                        (
                            Phase::Bridging(Conversation::new(hello.meta, &found).into()),
                            Some(vec![welcome]),
                        )
                    }
                    None => (Phase::Idle, Some(vec![refusal])),
                }
            }
            Phase::Bridging(mut conversation) => {
                let lines = conversation.for_client(&message);
                (Phase::Bridging(conversation), lines)
            }
            phase => (phase, None),
        };
        self.phase = phase;
        lines.unwrap_or_else(|| vec![line])
    }
}

impl Session {
    /// The frames that the gateway gets in the place of one. What cannot be read is left for it to refuse.
    pub(crate) fn bridged(&self, frame: Frame) -> Vec<Frame> {
        let is_bridging = matches!(lock(&self.bridge).phase, Phase::Bridging(_));
        let message = match &frame {
            Frame::Line(line) if is_bridging => json::parse(line, Bounds::MESSAGE).ok(),
            Frame::Line(_) | Frame::TooLong(_) => None,
        };
        message
            .and_then(|message| self.converse(|conversation| conversation.for_gateway(message)))
            .unwrap_or_else(|| vec![frame])
    }

    /// What ends the bridge's own requests, once the client has gone.
    pub(crate) fn unbridged(&self) -> Vec<Frame> {
        self.converse(Conversation::end).unwrap_or_default()
    }

    fn converse(&self, act: impl FnOnce(&mut Conversation) -> Moves) -> Option<Vec<Frame>> {
        let Moves { onward, back } = match &mut lock(&self.bridge).phase {
            Phase::Bridging(conversation) => act(conversation),
            Phase::Idle | Phase::Greeting(_) | Phase::Probing(..) => return None,
        };
        back.iter().for_each(|message| self.write_client(message.to_string().into_bytes()));
        Some(onward.iter().map(|message| Frame::Line(message.to_string().into_bytes())).collect())
    }
}

fn key(id: &Value) -> String {
    canonical::to_string(id)
}
