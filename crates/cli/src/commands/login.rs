//! `remit login`: a server's OAuth tokens, which go to the gate and are never shown.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use remit_core::{Grant, Name, Reason, Target, text};
use remit_gate::{Access, BrokerError, Gate, Held, ReceiptRef};
use remit_oauth::{OauthError, Paster, Scopes};
use serde_json::json;

use crate::Exit;
use crate::person::{AGENT_KEY_VARIABLE, PASSPHRASE_VARIABLE};
use crate::site::Site;
use crate::terminal::{self, BOLD, GOOD, Output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A server that is declared with an OAuth credential
    server: Name,
    /// The receipt whose rules say which scopes to ask for [default: the only one in force that uses the server]
    #[arg(long, short, value_name = "R")]
    receipt: Option<ReceiptRef>,
    /// The port on 127.0.0.1 to which the browser returns, for an issuer that wants a fixed one [default: any]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address of the login page
    #[arg(long)]
    no_browser: bool,
    /// How long to wait for the browser
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    /// Delete the stored tokens, and ask the issuer to end them
    #[arg(long, conflicts_with_all = ["port", "no_browser", "timeout"])]
    forget: bool,
}

pub(crate) fn run(args: &Args, site: &Site, out: Output) -> Result<Exit> {
    let (gate, server) = (site.gate()?, &args.server);
    let held = match &args.receipt {
        Some(receipt) => gate.look(receipt)?,
        None => only_user(&gate, args)?,
    };
    let mut access = gate.access(&held, server)?;
    if args.forget {
        return forget(access, &held, server, out);
    }
    let is_revoked =
        held.policy.withdrawn().contains(&Target::Credential(access.credential.clone()));
    let lapse = held.lapse().filter(|reason| *reason != Reason::ReceiptNotYetValid);
    if let Some(reason) = lapse.or(is_revoked.then_some(Reason::CredentialRevoked)) {
        terminal::error(&format!(
            "{reason}: \"{}\" could not use a token for \"{server}\", so none was asked for",
            held.receipt().name
        ));
        return Ok(Exit::Refused);
    }
    access.unlock(&held, server)?;
    let asked = access.scopes()?;
    let logged_in = match access.grant {
        Grant::ClientCredentials => access.account.granted(asked).map(|granted| (granted, true)),
        Grant::AuthorizationCode => in_browser(args, &access, &held, asked),
    };
    let (granted, renews) = match logged_in {
        Err(refusal @ OauthError::Refused(_)) => {
            terminal::error(&refusal.to_string());
            return Ok(Exit::Refused);
        }
        logged_in => logged_in?,
    };
    // Issuers leave the scopes of OpenID Connect out of a token that is for a resource.
    let missing = asked
        .difference(&granted)
        .filter(|scope| !["openid", "offline_access"].contains(&scope.as_str()));
    let (missing, excess) = (missing.cloned().collect::<Scopes>(), &granted - asked);
    if !missing.is_empty() {
        terminal::warning(&format!(
            "the issuer did not grant {}, so the server may refuse some calls",
            words(&missing)
        ));
    }
    if !excess.is_empty() {
        terminal::warning(&format!(
            "the issuer also granted {}, which no rule needs",
            words(&excess)
        ));
    }
    if !renews {
        terminal::warning(
            "the issuer gave no refresh token, so this login ends with its first token; it may want \"offline_access\" in `oauth.base_scopes`",
        );
    }
    let result = json!({ "server": server, "credential": access.credential, "receipt": held.anchor.id, "asked": asked, "granted": granted, "renews": renews });
    out.result(&result, || {
        format!(
            "{GOOD}Logged in.{GOOD:#} The gate holds a token for \"{server}\" with {}.",
            words(&granted)
        )
    })?;
    Ok(Exit::Success)
}

/// The one root that reaches a server by OAuth. With several, a guess could ask for the wrong scopes, or
/// put one person's login under another's name.
fn only_user(gate: &Gate, Args { server, forget, .. }: &Args) -> Result<Held> {
    let mut users = gate.receipts()?;
    users.retain(|held| {
        held.receipt().parent.is_none()
            && held.declared(server).is_some()
            && remit_scope::reaches(held.receipt(), server)
    });
    let is_live =
        |held: &Held| held.lapse().is_none_or(|reason| reason == Reason::ReceiptNotYetValid);
    let (mut live, mut ended): (Vec<_>, Vec<_>) = users.into_iter().partition(is_live);
    if live.len() > 1 {
        let names = live.iter().map(|held| format!("{}/{}", held.anchor.signer, held.anchor.name));
        bail!(
            "several receipts use \"{server}\"; choose one with --receipt: {}",
            text::shorten(&names.collect::<Vec<_>>().join(", "), 400)
        );
    }
    // Tokens outlast the receipt that they were got for.
    live.pop().or(ended.pop().filter(|_| *forget)).with_context(|| {
        format!("no receipt in force has a rule for a declared server \"{server}\"; grant one first, since its rules say which scopes to ask for")
    })
}

fn in_browser(
    args: &Args,
    access: &Access,
    held: &Held,
    scopes: &Scopes,
) -> Result<(Scopes, bool), OauthError> {
    let login = access.account.begin_login(scopes, args.port.unwrap_or(0))?;
    let signer = held.policy.holder_of(held.chain.root().signer_id());
    terminal::note(&format!(
        "{BOLD}Log in to \"{}\"{BOLD:#}, for the receipts that {} signs, with {}:\n\n  {}\n\n\
         If the browser is on another machine, it will end at a page that does not load. Paste that page's address here.",
        args.server,
        signer.map_or("its signer", |member| member.name.as_str()),
        words(scopes),
        login.page
    ));
    if !args.no_browser && io::stdin().is_terminal() {
        open(login.page.as_str(), held);
    }
    let paster = login.paster.clone();
    // Without this thread, the browser's own return still works.
    let _ = thread::Builder::new().spawn(move || take_pasted(&paster));
    login.finish(Duration::from_secs(args.timeout.into()))
}

fn take_pasted(paster: &Paster) {
    let lines = io::stdin().lines().map_while(io::Result::ok);
    for line in lines.filter(|line| !line.trim().is_empty()) {
        if paster.paste(&line) {
            return;
        }
        terminal::note("That is not the address at which this login ends.");
    }
}

/// The address has been printed, so a machine with no browser needs no complaint.
fn open(page: &str, held: &Held) {
    let mut opener = Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    for variable in held.secret_variables().chain([AGENT_KEY_VARIABLE, PASSPHRASE_VARIABLE]) {
        opener.env_remove(variable);
    }
    opener.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = thread::Builder::new().spawn(move || opener.status());
}

fn forget(mut access: Access, held: &Held, server: &Name, out: Output) -> Result<Exit> {
    // Losing the client's secret must not keep the tokens from being deleted.
    let unlocked: Result<(), BrokerError> = access.unlock(held, server);
    let ended = access.account.forget()?;
    if let Some(Err(error)) = &ended {
        let cause = unlocked.err().map_or(error.to_string(), |error| error.to_string());
        terminal::warning(&format!(
            "the issuer has not ended the login, so end it there yourself: {cause}"
        ));
    }
    let result = json!({ "server": server, "deleted": ended.is_some(), "ended": matches!(ended, Some(Ok(()))) });
    out.result(&result, || match ended {
        Some(_) => format!("{GOOD}Done.{GOOD:#} The gate holds no token for \"{server}\"."),
        None => format!("The gate held no token for \"{server}\"."),
    })?;
    Ok(Exit::Success)
}

fn words(scopes: &Scopes) -> String {
    let listed: Vec<String> = scopes.iter().map(|scope| text::quoted(scope)).collect();
    match listed.as_slice() {
        [] => "no scope".into(),
        [one] => format!("the scope {one}"),
        several => format!("the scopes {}", text::shorten(&several.join(", "), 1000)),
    }
}
