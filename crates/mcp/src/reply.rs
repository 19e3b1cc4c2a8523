//! A refusal, in the form that its caller can read.

use remit_core::Reason;
use remit_upstream::protocol;
use remit_upstream::protocol::code::{INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, REFUSED};
use serde_json::{Value, json};

/// Someone who waits for an answer.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) id: Value,
    pub(crate) form: Form,
}

/// The form in which a refusal will reach them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Form {
    /// A tool result, which the model gets to read.
    ToolResult {
        modern: bool,
    },
    Error,
    ParamsError,
    ParseError,
}

impl Caller {
    pub(crate) fn refusal(&self, reason: Reason, message: &str) -> Value {
        let text = format!("Refused by remit: {reason}. {message}");
        let code = match (self.form, reason) {
            (Form::ToolResult { modern }, _) => {
                let mut result =
                    json!({ "content": [{ "type": "text", "text": text }], "isError": true });
                if let (true, Some(members)) = (modern, result.as_object_mut()) {
                    members.insert("resultType".into(), "complete".into());
                    members.insert("_meta".into(), protocol::own_meta());
                }
                return protocol::result(&self.id, &result);
            }
            (Form::ParseError, _) => PARSE_ERROR,
            (Form::ParamsError, _) => INVALID_PARAMS,
            (Form::Error, Reason::MalformedCall) => INVALID_REQUEST,
            (Form::Error, _) => REFUSED,
        };
        let error = json!({ "code": code, "message": text, "data": { "reason": reason } });
        protocol::failed(&self.id, &error)
    }
}
