//! MCP's names, numbers and shapes, which the gateway and both ends of HTTP share. There is no I/O here.

pub mod mirror;
mod shallow;

use serde_json::{Value, json};
pub use shallow::Shallow;

/// The first revision without a handshake, and the only such one that is known here.
pub const MODERN: &str = "2026-07-28";
/// The revisions that open with `initialize`, the newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// The only methods that a modern server may stop, to ask for input.
pub const RESUMABLE: [&str; 3] = ["tools/call", "resources/read", "prompts/get"];
/// The header that names a request's revision.
pub const VERSION_HEADER: &str = "mcp-protocol-version";
/// The header that names a legacy session.
pub const SESSION_HEADER: &str = "mcp-session-id";
/// Bytes in an id or a progress token, which is kept for as long as its request is open.
pub const ID_BYTES: usize = 1024;

/// The keys of a modern message's `_meta`.
pub mod meta {
    use serde_json::Value;

    /// How each of them begins.
    pub const PREFIX: &str = "io.modelcontextprotocol/";
    /// A request's revision. No legacy request has it.
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    /// What the client can do for this request.
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    /// What the client calls itself.
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    /// What the server calls itself.
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    /// The least level of the log messages that a request wants.
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    /// The id of the request whose subscription a message belongs to.
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

    /// A member of a request's `params._meta`.
    pub fn of<'a>(request: &'a Value, key: &str) -> Option<&'a Value> {
        request.get("params")?.get("_meta")?.get(key)
    }
}

/// The codes of errors.
pub mod code {
    /// The message is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// It is not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// There is no such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// Its `params` do not fit the method.
    pub const INVALID_PARAMS: i64 = -32602;
    /// Whoever answers has failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// A modern request's headers do not match its body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// It lacks a capability that the server needs.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server does not speak its revision.
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// The gate refused it. MCP keeps -32768 to -32000 for itself, so this borrows HTTP's number.
    pub const REFUSED: i64 = 403;
}

/// A message that wants an answer.
pub fn request(id: &Value, method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// One that wants none.
pub fn notification(method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

/// The notification that ends a legacy handshake.
pub fn initialized() -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })
}

/// The one that withdraws a request.
pub fn cancellation(id: &Value) -> Value {
    notification("notifications/cancelled", &json!({ "requestId": id }))
}

/// An answer that is no error.
pub fn result(id: &Value, result: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

/// The `_meta` of a modern result that remit gives in a server's place.
pub fn own_meta() -> Value {
    json!({ meta::SERVER: { "name": "remit", "version": env!("CARGO_PKG_VERSION") } })
}

/// An answer that is an error.
pub fn error(id: &Value, code: i64, message: &str) -> Value {
    failed(id, &json!({ "code": code, "message": message }))
}

/// The same, from a whole error. Unlike JSON-RPC, MCP leaves out an id that is not known.
pub fn failed(id: &Value, error: &Value) -> Value {
    match id {
        Value::Null => json!({ "jsonrpc": "2.0", "error": error }),
        id => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
    }
}

/// The gateway's own word that no proper answer will come.
pub fn failure(id: &Value, problem: &str) -> Value {
    error(id, code::INTERNAL_ERROR, &format!("remit: {problem}"))
}

/// The same for a request that the server did not live to answer.
pub fn unanswered(id: &Value) -> Value {
    failure(id, "the server ended without answering; a call may or may not have had its effect")
}
