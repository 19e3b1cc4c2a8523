//! The `sh` blocks of the reference pages, typed into a terminal in a prepared installation.

mod alone;
mod services;

use std::any::Any;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::none;
use super::page::{Kind, Page};
use super::terminal::Terminal;
use crate::remote::hello;
use crate::world::{REMIT, World};

const ANY: &str = "[[writes]]\ntool = '*'\n";
/// It ends when the terminal hangs up.
const SERVE: &str =
    "remit serve --listen 0 >served 2>&1 & until grep -q http served; do sleep .1; done";
const SERVED: &str = "$(grep -om1 'http://[^\" ]*' served | head -n1)";
/// Follows a command that serves MCP on stdio.
const GREETED: &str = "<hello.json | grep serverInfo";

/// Pages that change the whole machine, and so are typed in the one that `scripts/test-lsm` boots.
const IN_THE_GUEST: [&str; 2] = ["docs/install.md", "docs/lsm.md"];

/// A page, and what makes it ready.
type Preparation = (&'static str, fn(&mut Plan));

/// What one page needs.
struct Plan {
    page: Page,
    /// Services, which end before their world does.
    kept: Vec<Box<dyn Any>>,
    world: World,
    /// What stands here for some of the page's words.
    real: Vec<(&'static str, String)>,
    /// How a line begins, and how it is treated.
    lines: Vec<(&'static str, Treatment)>,
}

enum Treatment {
    /// A command of the test's own makes it possible.
    Before(String),
    /// It never ends, and is interrupted once it has printed this.
    Until(&'static str),
    Skipped,
}

impl Plan {
    /// In an installation in which `work` and `support` have each been used, and one call was denied.
    fn new(page: &str) -> Self {
        let source = "[data]\nsafe_tools = ['*']\n[[data.sources]]\ntool = 'crm:get'\nsensitivity = 'internal'";
        let world = World::with(&format!("{ANY}[[writes]]\ntool = 's:pay'\nask = true\n{source}"));
        world.grant("support", "[[writes]]\ntool = ['shop:refund', 'fs:*']");
        world.check(&[json!({ "tool": "crm:get", "result": "Canteen menu" })]);
        world.feed("check -r support", br#"{"tool": "shop:close"}"#).exits(1);
        world.write("trust.json", world.run("trust").exits(0).out);
        world.write("hello.json", format!("{}\n", hello()));
        Self {
            page: Page::read(page),
            kept: Vec::new(),
            world,
            real: Vec::new(),
            lines: Vec::new(),
        }
    }

    fn real(&mut self, words: &'static str, real: impl ToString) -> &mut Self {
        self.real.push((words, real.to_string()));
        self
    }

    fn before(&mut self, start: &'static str, command: impl ToString) -> &mut Self {
        self.lines.push((start, Treatment::Before(command.to_string())));
        self
    }

    fn until(&mut self, start: &'static str, printed: &'static str) -> &mut Self {
        self.lines.push((start, Treatment::Until(printed)));
        self
    }

    fn skipping(&mut self, starts: &[&'static str]) -> &mut Self {
        self.lines.extend(starts.iter().map(|start| (*start, Treatment::Skipped)));
        self
    }

    fn keep(&mut self, service: impl Any) -> &mut Self {
        self.kept.push(Box::new(service));
        self
    }

    /// Puts a shell script on the path.
    fn program(&mut self, name: &str, script: &str) -> &mut Self {
        let file = self.world.path(&format!("bin/{name}"));
        self.world.write(&file, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// One of the page's blocks, with what stands for its words so far.
    fn block(&self, language: &str, number: usize) -> String {
        self.made_real(&self.page.root.each(Kind::Block(language.into())).nth(number).unwrap().text)
    }

    fn made_real(&self, text: &str) -> String {
        self.real.iter().fold(text.into(), |text, (words, real)| text.replace(words, real))
    }

    fn commands(&self) -> Vec<String> {
        let blocks = self.page.root.each(Kind::Block("sh".into()));
        let text = String::from_iter(blocks.map(|own| &*own.text)).replace("|\n", "| ");
        let lines = text.lines().map(|line| line.split(" # ").next().unwrap().trim());
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect()
    }

    /// Each line that does not end with status 0, or ends though it should go on.
    fn faults(&self) -> Vec<String> {
        let (own, remit) = (self.world.path("bin"), Path::new(REMIT).parent().unwrap().display());
        let mut script = self.world.command("script");
        script.env("PATH", format!("{own}:{remit}:{}", std::env::var("PATH").unwrap()));
        script.env("SHELL", "/bin/sh");
        let (mut terminal, lines) = (Terminal::open(script), self.commands());
        let starts = self.lines.iter().map(|(start, _)| start);
        let unused = starts.filter(|start| !lines.iter().any(|line| line.starts_with(*start)));
        let mut faults = Vec::from_iter(unused.map(|start| format!("no line starts with {start}")));
        let mut run = |command: &str, until: Option<&str>| {
            let is_enough = |text: &str| until.is_some_and(|words| text.contains(words));
            let printed = terminal.start(&format!("{command}; echo status $?"), is_enough);
            if is_enough(&printed) {
                terminal.interrupt();
            } else if until.is_some() || !printed.ends_with("status 0\n") {
                faults.push(format!("{}: $ {command}\n{printed}", self.page.name));
            }
        };
        'lines: for line in &lines {
            let mut until = None;
            for (_, treatment) in self.lines.iter().filter(|(start, _)| line.starts_with(start)) {
                match treatment {
                    Treatment::Before(command) => run(command, None),
                    Treatment::Until(printed) => until = Some(*printed),
                    Treatment::Skipped => continue 'lines,
                }
            }
            run(&self.made_real(line), until);
        }
        faults
    }
}

/// A command that has a call decided, and leaves the answer in a file.
fn check(receipt: &str, call: Value) -> String {
    format!("echo '{call}' | remit check -r {receipt} --json >answer; true")
}

fn type_all(pages: &[Preparation]) {
    let faults = pages.iter().flat_map(|(page, prepare)| {
        let mut plan = Plan::new(page);
        prepare(&mut plan);
        plan.faults()
    });
    none(&Vec::from_iter(faults));
}

#[test]
fn the_commands_of_the_reference_pages_work() {
    type_all(&alone::PAGES);
}

#[test]
fn the_commands_that_need_a_service_work() {
    type_all(&services::PAGES);
}

#[test]
fn every_page_with_commands_is_typed() {
    let has_commands = |page: &Page| page.root.each(Kind::Block("sh".into())).next().is_some();
    let pages = Page::all().into_iter().filter(has_commands).map(|page| page.name);
    let typed = alone::PAGES.into_iter().chain(services::PAGES).map(|(page, _)| page);
    assert_eq!(
        BTreeSet::from_iter(pages.filter(|name| name.starts_with("docs/"))),
        BTreeSet::from_iter(typed.chain(IN_THE_GUEST).map(String::from))
    );
}
