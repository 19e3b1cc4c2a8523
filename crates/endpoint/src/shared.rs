//! A gateway that many modern requests share. Each is sent under a number of the endpoint's own,
//! which is also its progress token and its subscription's id, so no two can be confused.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use remit_mcp::protocol::code::METHOD_NOT_FOUND;
use remit_mcp::protocol::meta::{self, SUBSCRIPTION};
use remit_mcp::protocol::{self, Shallow};
use serde_json::{Value, json};

use crate::catalogue::Catalogue;
use crate::link::{Link, Router};
use crate::stream::{Backlog, Event, Inlet, Outlet};
use crate::{Rejection, STREAMS, lock};

const PROGRESS_TOKEN: &str = "/params/_meta/progressToken";

pub(crate) struct Shared {
    link: Link,
    pub(crate) catalogue: Catalogue,
    routes: Mutex<Routes>,
    backlog: Backlog,
}

#[derive(Default)]
struct Routes {
    open: HashMap<u64, Route>,
    count: u64,
}

struct Route {
    id: Value,
    progress_token: Option<Value>,
    wants_logs: bool,
    listens: bool,
    outlet: Outlet,
}

/// An open request. Dropping it before its answer cancels it.
pub(crate) struct Asked {
    shared: Arc<Shared>,
    number: u64,
    is_sent: bool,
}

impl Shared {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            link,
            catalogue: Catalogue::default(),
            routes: Mutex::default(),
            backlog: Backlog::default(),
        }
    }

    pub(crate) async fn ask(
        self: &Arc<Self>,
        mut request: Value,
    ) -> Result<(Inlet, Asked), Rejection> {
        let (outlet, inlet) = self.backlog.channel();
        let number = {
            let mut routes = lock(&self.routes);
            if routes.open.len() >= STREAMS {
                return Err(Rejection::crowded());
            }
            routes.count += 1;
            let number = routes.count;
            let mut replace =
                |at| request.pointer_mut(at).map(|own| std::mem::replace(own, number.into()));
            let route = Route {
                id: replace("/id").unwrap_or_default(),
                progress_token: replace(PROGRESS_TOKEN),
                wants_logs: meta::of(&request, meta::LOG_LEVEL).is_some(),
                listens: request.get("method").is_some_and(|name| name == "subscriptions/listen"),
                outlet,
            };
            routes.open.insert(number, route);
            number
        };
        let mut asked = Asked { shared: Arc::clone(self), number, is_sent: false };
        if !self.link.send(&request).await {
            let problem = "the server has ended, so the request was not sent; send it again";
            return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, problem));
        }
        asked.is_sent = true;
        Ok((inlet, asked))
    }

    fn cancel(&self, number: u64) -> Option<Route> {
        let route = lock(&self.routes).open.remove(&number)?;
        let params = json!({ "requestId": number, "reason": "the client's stream is closed" });
        self.link.send_soon(&protocol::notification("notifications/cancelled", &params));
        Some(route)
    }

    fn answer(&self, message: &Shallow<'_>) -> Option<bool> {
        let number = message.get("id")?;
        let route = lock(&self.routes).open.remove(&number)?;
        let names: [&[&str]; 2] = [&["id"], &["result", "_meta", SUBSCRIPTION]];
        let line =
            message.replacing(names.get(..if route.listens { 2 } else { 1 })?, &route.id).ok()?;
        Some(route.send(line.get()))
    }

    /// Passes on a notification if it is certain whose it is.
    fn notify(&self, method: &str, message: &Shallow<'_>) -> Option<()> {
        let path: &[&str] = match method {
            "notifications/progress" => &["params", "progressToken"],
            _ => &["params", "_meta", SUBSCRIPTION],
        };
        let (named, routes) = (message.at(path), lock(&self.routes));
        let number = named.or_else(|| {
            // On stdio a log message does not say which request it is about.
            let mut askers =
                routes.open.iter().filter(|(_, route)| route.wants_logs && !route.listens);
            let only = askers.next().filter(|_| askers.next().is_none());
            only.filter(|_| method == "notifications/message").map(|(number, _)| *number)
        })?;
        let route = routes.open.get(&number)?;
        let own = match method {
            "notifications/progress" => route.progress_token.as_ref()?,
            _ => &route.id,
        };
        let taken = route.send(message.replacing(&[path], own).ok()?.get());
        drop(routes);
        (!taken).then(|| self.cancel(number)).map(drop)
    }
}

impl Route {
    fn send(&self, line: &str) -> bool {
        self.outlet.offer(Event { id: None, line: line.into() })
    }

    /// Tells a subscriber that its stream ends on purpose.
    fn end_subscription(&self) {
        let mut meta = protocol::own_meta();
        meta.as_object_mut().map(|members| members.insert(SUBSCRIPTION.into(), self.id.clone()));
        let result = json!({ "resultType": "complete", "_meta": meta });
        self.send(&protocol::result(&self.id, &result).to_string());
    }
}

impl Router for Shared {
    fn link(&self) -> &Link {
        &self.link
    }

    fn deliver(&self, line: String) {
        let Some(message) = Shallow::read(&line) else { return };
        match (message.get::<String>("method").as_deref(), message.get::<Value>("id")) {
            (None, _) => drop(self.answer(&message)),
            (Some(_), Some(id)) => {
                let problem = "remit: a client of this revision takes no requests";

                // A server that asks and never reads must not make these pile up.
                self.link.offer(&protocol::error(&id, METHOD_NOT_FOUND, problem));
            }
            // This is how a server on stdio ends a subscription.
            (Some("notifications/cancelled"), None) => {
                let (number, mut routes) =
                    (message.at::<u64>(&["params", "requestId"]), lock(&self.routes));
                let ended =
                    routes.open.extract_if(|own, route| route.listens && Some(*own) == number);
                ended.for_each(|(_, route)| route.end_subscription());
            }
            (Some(method), None) => drop(self.notify(method, &message)),
        }
    }

    fn owes_answers(&self) -> bool {
        !lock(&self.routes).open.is_empty()
    }

    fn wind_down(&self) {
        let listening: Vec<u64> = {
            let routes = lock(&self.routes);
            routes.open.iter().filter(|(_, route)| route.listens).map(|(own, _)| *own).collect()
        };
        let ended = listening.into_iter().filter_map(|number| self.cancel(number));
        ended.for_each(|route| route.end_subscription());
    }

    fn abandon(&self) {
        for (_, route) in lock(&self.routes).open.drain() {
            route.send(&protocol::unanswered(&route.id).to_string());
        }
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        // While a server does not read, cancellations of what never left would pile up without end.
        if self.is_sent {
            self.shared.cancel(self.number);
        } else {
            lock(&self.shared.routes).open.remove(&self.number);
        }
    }
}
