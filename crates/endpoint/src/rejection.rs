//! Requests that the transport turns away before any gateway sees them.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use remit_mcp::protocol::code::{INTERNAL_ERROR, INVALID_REQUEST};
use serde_json::{Map, Value, json};

/// An HTTP status with a JSON-RPC error, which is the body that MCP clients read.
#[derive(Clone, Debug)]
pub struct Rejection {
    status: StatusCode,
    id: Option<Box<Value>>,
    error: Box<Map<String, Value>>,
}

impl Rejection {
    /// A rejection whose text the caller may see.
    pub fn new(status: StatusCode, problem: &str) -> Self {
        let code = if status.is_server_error() { INTERNAL_ERROR } else { INVALID_REQUEST };
        Self::coded(status, code, problem)
    }

    pub(crate) fn coded(status: StatusCode, code: i64, problem: &str) -> Self {
        let error = [("code", code.into()), ("message", format!("remit: {problem}").into())];
        let error = Box::new(error.into_iter().map(|(key, value)| (key.into(), value)).collect());
        Self { status, id: None, error }
    }

    pub(crate) fn bad(code: i64, problem: &str) -> Self {
        Self::coded(StatusCode::BAD_REQUEST, code, problem)
    }

    pub(crate) fn crowded() -> Self {
        let problem = format!("{} requests and streams are already open", crate::STREAMS);
        Self::new(StatusCode::TOO_MANY_REQUESTS, &problem)
    }

    pub(crate) fn with_data(mut self, data: Value) -> Self {
        self.error.insert("data".into(), data);
        self
    }

    pub(crate) fn of(self, id: Option<Value>) -> Self {
        Self { id: id.map(Box::new), ..self }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let body = remit_mcp::protocol::failed(&self.id.unwrap_or_default(), &json!(self.error));
        let mut response = (self.status, Json(body)).into_response();
        let advice = match self.status {
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "POST")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "5"))
            }
            _ => None,
        };
        let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(advice);
        response
    }
}
