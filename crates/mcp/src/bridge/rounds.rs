//! A modern server stops a call to ask for input, and wants it repeated. A legacy client is asked by
//! requests of the server's own, and sees one call.

use std::collections::HashMap;

use remit_upstream::protocol::{RESUMABLE, Shallow, cancellation, failure, meta, request};
use serde_json::value::to_raw_value;
use serde_json::{Map, Value, json};

use super::{Moves, OWN, key};

/// All that a server may ask for.
const QUESTIONS: [&str; 3] = ["elicitation/create", "roots/list", "sampling/createMessage"];
/// Calls that may be open at once. Each is kept whole, to be repeated.
const CALLS: usize = 256;
/// How often one call may stop, and how much it may ask each time.
const ROUNDS: usize = 32;

#[derive(Default)]
pub(super) struct Rounds {
    calls: Vec<Call>,
    last_id: u64,
}

struct Call {
    /// The id by which the client knows it.
    id: Value,
    /// As it was last sent, or will be next.
    request: Value,
    stops: usize,
    /// The most that the client has been told of.
    progress: f64,
    /// The questions that the client has yet to answer, by id, each with the server's name for it.
    questions: HashMap<String, Option<String>>,
}

impl Rounds {
    pub(super) fn start(&mut self, request: Value, moves: &mut Moves) {
        let id = request.get("id").cloned().unwrap_or_default();
        let is_resumable =
            request.get("method").is_some_and(|method| RESUMABLE.iter().any(|own| method == own));
        // The gateway knows a repeat by another id, so it could not tell.
        if self.position(&id).is_some() {
            return moves.back.push(failure(&id, "another request with this id is still open"));
        }
        if is_resumable && self.calls.len() >= CALLS {
            return moves.back.push(failure(&id, &format!("{CALLS} calls are already open")));
        }
        self.calls.extend(is_resumable.then(|| Call {
            id,
            request: request.clone(),
            stops: 0,
            progress: f64::NEG_INFINITY,
            questions: HashMap::new(),
        }));
        moves.onward.push(request);
    }

    pub(super) fn cancel(&mut self, message: Value, moves: &mut Moves) {
        let position = message.pointer("/params/requestId").and_then(|id| self.position(id));
        match position.map(|position| self.calls.swap_remove(position)) {
            None => moves.onward.push(message),
            Some(call) if call.questions.is_empty() => {
                moves.onward.extend(call.request.get("id").map(cancellation))
            }
            Some(call) => moves.back.extend(call.withdrawals()),
        }
    }

    /// Takes the client's answer to a question, and repeats the call once it has them all.
    pub(super) fn answered(&mut self, answer: &Value, moves: &mut Moves) {
        let id = answer.get("id").and_then(Value::as_str).unwrap_or_default();
        let Some(position) = self.calls.iter().position(|call| call.questions.contains_key(id))
        else {
            return;
        };
        let mut call = self.calls.swap_remove(position);
        let name = call.questions.remove(id).flatten();
        let Some(result) = answer.get("result") else {
            moves.back.extend(call.withdrawals());
            return moves.back.push(failure(
                &call.id,
                "the client could not give the input that the call needs",
            ));
        };
        if let (Some(name), Some(Value::Object(params))) = (name, call.request.get_mut("params"))
            && let Value::Object(responses) = params.entry("inputResponses").or_insert(json!({}))
        {
            responses.insert(name, result.clone());
        }
        moves.onward.extend(call.questions.is_empty().then(|| call.request.clone()));
        self.calls.push(call);
    }

    /// Whether some progress is no further than an earlier round's. To the client, it must always rise.
    pub(super) fn is_behind(&mut self, news: &Shallow<'_>) -> Option<bool> {
        let (token, progress): (Value, f64) = (news.get("progressToken")?, news.get("progress")?);
        let is_its = |call: &&mut Call| meta::of(&call.request, "progressToken") == Some(&token);
        let call = self.calls.iter_mut().find(is_its)?;
        let is_behind = progress <= call.progress;
        call.progress = call.progress.max(progress);
        Some(is_behind)
    }

    /// The lines that take the place of an answer, unless it passes as it is.
    pub(super) fn ended(&mut self, id: &Value, answer: &Shallow<'_>) -> Option<Vec<Vec<u8>>> {
        let is_it = |call: &Call| {
            call.questions.is_empty() && call.request.get("id").map(key) == Some(key(id))
        };
        let Some(position) = self.calls.iter().position(is_it) else {
            // The late answer to a repeat that was cancelled.
            return id.as_str().filter(|id| id.starts_with(OWN)).map(|_| Vec::new());
        };
        let call = self.calls.swap_remove(position);
        let needs_input = |result: &Shallow<'_>| {
            result.get::<String>("resultType").as_deref() == Some("input_required")
        };
        let Some(result) = answer.object("result").filter(needs_input) else {
            let own = to_raw_value(&call.id).ok().filter(|_| call.stops > 0)?;
            return answer.with(&[("id", own)]).ok().map(|line| vec![line.get().into()]);
        };
        let id = call.id.clone();
        let messages =
            self.ask(call, &result).unwrap_or_else(|problem| vec![failure(&id, problem)]);
        Some(messages.iter().map(|message| message.to_string().into_bytes()).collect())
    }

    /// The requests by which the client is asked for what a result needs.
    fn ask(&mut self, mut call: Call, result: &Shallow<'_>) -> Result<Vec<Value>, &'static str> {
        let inputs: Map<String, Value> = result.get("inputRequests").unwrap_or_default();
        call.stops += 1;
        if call.stops > ROUNDS || inputs.len() > ROUNDS {
            return Err("the server asks for input too often");
        }
        let mut requests = Vec::new();
        for (name, input) in inputs {
            let method = QUESTIONS
                .into_iter()
                .find(|own| input.get("method").is_some_and(|method| method == own));
            let method =
                method.ok_or("the server asks for a kind of input that MCP does not have")?;
            let (id, mut params) =
                (self.next_id(), input.get("params").cloned().unwrap_or(json!({})));
            if let Some(params) = params.as_object_mut().filter(|params| params.contains_key("url"))
            {
                params.insert("elicitationId".into(), id.as_str().into());
            }
            requests.push(request(&id.as_str().into(), method, &params));
            call.questions.insert(id, Some(name));
        }
        // With nothing to ask, a ping puts the repeat in line with the client's own messages, so that it
        // cannot overtake a cancellation.
        if requests.is_empty() {
            let id = self.next_id();
            requests.push(request(&id.as_str().into(), "ping", &json!({})));
            call.questions.insert(id, None);
        }
        if let Some(id) = call.request.get_mut("id") {
            *id = self.next_id().into();
        }
        if let Some(Value::Object(params)) = call.request.get_mut("params") {
            params.retain(|key, _| key != "requestState" && key != "inputResponses");
            params.extend(result.get("requestState").map(|state| ("requestState".into(), state)));
        }
        self.calls.push(call);
        Ok(requests)
    }

    fn position(&self, id: &Value) -> Option<usize> {
        let id = key(id);
        self.calls.iter().position(|call| key(&call.id) == id)
    }

    fn next_id(&mut self) -> String {
        self.last_id += 1;
        format!("{OWN}{}", self.last_id)
    }
}

impl Call {
    fn withdrawals(&self) -> impl Iterator<Item = Value> {
        self.questions.keys().map(|id| cancellation(&id.as_str().into()))
    }
}
