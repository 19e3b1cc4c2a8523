//! A sandbox, and the decisions about a confined process, in plain words.

use remit_core::{Chain, Confined, Reason, Sandbox, text};

use crate::Explanation;
use crate::review::{Item, Section};
use crate::write;

pub(crate) fn section(sandbox: &Sandbox) -> Section {
    let Sandbox { read, write, exec, read_only, pins, connect } = sandbox;
    let paths = |paths: &[String]| -> Vec<String> {
        let pin =
            |path| pins.get(path).map(|hash| format!(", only while its hash is {}", hash.short()));
        paths.iter().map(|path| text::quoted(path) + &pin(path).unwrap_or_default()).collect()
    };
    let hosts = if connect.is_empty() {
        vec!["nothing".into()]
    } else {
        connect.iter().map(ToString::to_string).collect()
    };
    let items = [
        ("read", paths(read)),
        ("read and change", paths(write)),
        ("but not change", paths(read_only)),
        ("read and execute", paths(exec)),
        ("connect to", hosts),
    ];
    let items = items
        .into_iter()
        .filter(|(_, terms)| !terms.is_empty())
        .map(|(title, terms)| Item::plain(title.into(), terms));
    Section::new("Under `remit run`, the kernel lets it", items.collect())
}

/// Nothing, if the sandbox is not what decided.
pub(crate) fn explain(
    seen: &Confined,
    reason: Option<Reason>,
    chain: &Chain,
) -> Option<Explanation> {
    let plain = |because: String| Explanation { because, ..Explanation::default() };
    let add = |because: String, endpoint: String| Explanation {
        remedy: Some("Add this to `connect` under `[sandbox]`, and grant the scope again:".into()),
        lines: vec![write::string(&endpoint)],
        ..plain(because)
    };
    Some(match (seen, reason) {
        (Confined::Launch(applied), None) => {
            let gaps: String =
                applied.gaps.iter().map(|gap| format!(" Not enforced: {gap}.")).collect();
            let masked = crate::words::count(applied.masked.len() as u64, "path", "paths");
            let usual =
                format!("Landlock (ABI {}), seccomp and its own namespaces", applied.landlock);
            let layers = match applied.lsm {
                None => usual,
                Some(_) if applied.seccomp => format!("the eBPF LSM, {usual}"),
                Some(_) => "the eBPF LSM alone".into(),
            };
            plain(format!("It was started under {layers}, with {masked} masked.{gaps}"))
        }
        (Confined::Launch(_), Some(Reason::ActionNotInScope)) => Explanation {
            remedy: Some(
                "Add the folders that the command needs, and grant the scope again:".into(),
            ),
            lines: vec!["[sandbox]".into(), "write = [\".\"]".into()],
            ..plain("The receipt has no `[sandbox]`, so nothing can run under it.".into())
        },
        (Confined::Launch(applied), Some(Reason::ProgramMismatch)) => {
            let (path, _) = chain
                .sandboxes()
                .flat_map(|sandbox| &sandbox.pins)
                .find(|(path, hash)| applied.pins.get(*path) != Some(hash))?;
            let remedy = Some(
                "If you trust the program as it is now, pin it again and grant the scope again."
                    .into(),
            );
            Explanation {
                remedy,
                ..plain(format!(
                    "{} is missing, or is not the program that was pinned.",
                    text::quoted(path)
                ))
            }
        }
        (Confined::Connection { to, .. }, None) => plain(format!("The sandbox lists {to}.")),
        (Confined::Connection { to, .. }, Some(Reason::ActionNotInScope)) => {
            add(format!("The sandbox does not list {to}."), to.to_string())
        }
        (Confined::Connection { to, console: true, .. }, Some(Reason::ActionExplicitlyDenied)) => {
            plain(format!("{to} is remit's own console, which no sandbox may reach."))
        }
        (Confined::Connection { to, addresses, .. }, Some(Reason::PrivateAddress)) => {
            let address = std::net::SocketAddr::new(chain.stray_address(to, addresses)?, to.port());
            add(
                format!(
                    "{to} leads to the private address {}, which the sandbox does not list.",
                    address.ip()
                ),
                address.to_string(),
            )
        }
        _ => return None,
    })
}
