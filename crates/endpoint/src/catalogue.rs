//! What the endpoint asks a shared server for itself. A modern client may have discovered the server
//! and listed its tools long before this gateway started.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use remit_core::limits;
use remit_mcp::protocol::code::{
    HEADER_MISMATCH, INTERNAL_ERROR, MISSING_CAPABILITY, REFUSED, UNSUPPORTED_VERSION,
};
use remit_mcp::protocol::mirror::Marks;
use remit_mcp::protocol::{self, MODERN, Shallow, meta};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, timeout};

use crate::incoming::Incoming;
use crate::shared::Shared;
use crate::{Rejection, mirrors};

/// How long a server gets to start and be discovered, and again to list its tools.
pub(crate) const DISCOVERY: Duration = Duration::from_secs(30);
/// The codes that only a modern server gives.
pub(crate) const MODERN_ERRORS: [i64; 3] =
    [HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION];
/// How long the list is believed.
const FRESH: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Catalogue {
    /// With the error, or with null for silence, if the server behaved as a legacy one does.
    pub(crate) discovered: OnceCell<Option<Value>>,
    tools: Mutex<Tools>,
}

#[derive(Default)]
struct Tools {
    /// A tool whose marks are invalid has none.
    marks: HashMap<String, Option<Marks>>,
    listed: Option<Instant>,
}

impl Shared {
    /// Lets the gateway see the server's version, which its decisions record. Gives a legacy server's error.
    pub(crate) async fn discover(self: &Arc<Self>) -> Option<&Value> {
        let asking = async || {
            let asked = timeout(DISCOVERY, self.part("error", "server/discover", None)).await;
            let Ok(error) = asked else { return Some(Value::Null) };
            // This is remembered, so the gate's own refusals and failures, which may pass, do not count.
            let error = error?;
            let is_telling = |code: i64| {
                ![REFUSED, INTERNAL_ERROR].contains(&code) && !MODERN_ERRORS.contains(&code)
            };
            is_telling(error.get("code")?.as_i64()?).then_some(error)
        };
        self.catalogue.discovered.get_or_init(asking).await.as_ref()
    }

    /// Compares a tool call's `Mcp-Param` headers with its arguments.
    pub(crate) async fn check_params(
        self: &Arc<Self>,
        headers: &HeaderMap,
        call: &Incoming,
    ) -> Result<(), Rejection> {
        let check = |tools: &Tools| {
            let marks = call.param("name").and_then(|name| tools.marks.get(name.as_str()?));
            marks.map_or(Ok(()), |marks| mirrors::check_marks(headers, marks.as_ref(), call))
        };
        let (arrived, mut tools) = (Instant::now(), self.catalogue.tools.lock().await);
        // A client that seems wrong may only have a newer list.
        let is_good =
            |listed: Instant| listed > arrived || listed.elapsed() < FRESH && check(&tools).is_ok();
        if !tools.listed.is_some_and(is_good) {
            if let Ok(Some(marks)) = timeout(DISCOVERY, self.list()).await {
                tools.marks = marks;
            }
            tools.listed = Some(Instant::now());
        }
        check(&tools)
    }

    async fn list(self: &Arc<Self>) -> Option<HashMap<String, Option<Marks>>> {
        let (mut marks, mut cursor) = (HashMap::new(), None);
        for _ in 0..limits::TOOL_PAGES {
            let page = self.part("result", "tools/list", cursor).await?;
            marks.extend(page.get("tools")?.as_array()?.iter().filter_map(|tool| {
                Some((tool.get("name")?.as_str()?.to_owned(), Marks::of(tool)))
            }));
            cursor = page.get("nextCursor").filter(|cursor| cursor.is_string()).cloned();
            if cursor.is_none() {
                break;
            }
        }
        Some(marks)
    }

    async fn part(
        self: &Arc<Self>,
        part: &str,
        method: &str,
        cursor: Option<Value>,
    ) -> Option<Value> {
        let mut params = json!({ "_meta": { meta::VERSION: MODERN, meta::CAPABILITIES: {} } });
        params.as_object_mut()?.extend(cursor.map(|cursor| ("cursor".into(), cursor)));
        let request = protocol::request(&0.into(), method, &params);
        let (mut inlet, _asked) = self.ask(request).await.ok()?;
        Shallow::read(&*inlet.next().await?.line)?.get(part)
    }
}
