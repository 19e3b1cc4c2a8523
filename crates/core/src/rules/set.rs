//! A receipt's rules, compiled once and indexed by tool.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::Value;

use super::index::Index;
use super::matcher::{Granting, Lookup, Miss, Restricting};
use super::parts::{self, Part};
use super::shell::Lender;
use super::{Boundary, Rule, RuleError, Script};
use crate::{Amount, Budget, Call, Cause, Charge, Facts, Problem, RuleId, Standing, limits};

/// Compiled boundaries.
#[derive(Debug)]
pub(crate) struct Boundaries {
    pub(super) index: Index<Restricting>,
    pub(super) id: fn(usize) -> RuleId,
    /// The positions of those that a sandbox keeps by hiding files.
    hidden: Vec<usize>,
}

impl Boundaries {
    /// `scope` holds the rules that were signed with them.
    pub(crate) fn new(
        boundaries: &[Boundary],
        scope: &[Rule],
        id: fn(usize) -> RuleId,
    ) -> Result<Self, RuleError> {
        if boundaries.len() > limits::RULES {
            return Err(RuleError::TooMany);
        }
        let (mut index, variables) = (Index::new(), variables(scope));
        for boundary in boundaries {
            index.push(&boundary.tools, Restricting::boundary(boundary, &variables)?);
        }
        let hidden =
            boundaries.iter().zip(0..).filter(|(boundary, _)| boundary.on_files().is_some());
        Ok(Self { index, id, hidden: hidden.map(|(_, position)| position).collect() })
    }

    pub(crate) fn crossed(&self, call: &Call, script: &Script, facts: &Facts) -> Option<Cause> {
        // A prompt on an agent's command line may well mention a file that it will not be able to open.
        let is_launch = matches!(facts.observed.confined, Some(crate::Confined::Launch(_)));
        let covering = self.index.covering(call.tool());
        covering.filter(|(position, _)| !(is_launch && self.hidden.contains(position))).find_map(
            |(position, boundary)| {
                Some(boundary.hit(call.arguments(), script, facts)?.cause((self.id)(position)))
            },
        )
    }

    pub(crate) fn shell_arguments(&self, tool: &str) -> impl Iterator<Item = &str> {
        self.index.covering(tool).flat_map(|(_, boundary)| boundary.shell_arguments())
    }

    pub(crate) fn forbid_outright(&self, tool: &str) -> bool {
        self.index.covering(tool).any(|(_, boundary)| boundary.is_unconditional())
    }

    pub(crate) fn paths(
        &self,
        call: &Call,
        script: &Script,
        facts: &Facts,
        add: &mut Lookup<'_>,
    ) -> ControlFlow<()> {
        let mut covering = self.index.covering(call.tool());
        covering.try_for_each(|(_, boundary)| boundary.paths(call.arguments(), script, facts, add))
    }
}

/// Compiled granting rules.
#[derive(Debug)]
pub struct RuleSet {
    pub(super) index: Index<Compiled>,
    pub(super) lenders: Vec<Lender>,
    /// Whether any of them lists commands. If none does, no call pays for looking.
    has_lines: bool,
}

#[derive(Debug)]
pub(super) struct Compiled {
    pub(super) granting: Granting,
    pub(super) asking: Option<Restricting>,
    /// Each budget's argument, or none for `max_calls`, and its limit.
    budgets: Vec<(Option<String>, Amount)>,
}

/// The rules that a call matches.
pub(crate) struct Matched {
    /// Their positions.
    pub(crate) rules: Vec<usize>,
    /// The first of them that asks.
    pub(crate) ask: Option<Cause>,
    /// Whether any of them has a budget.
    pub(super) budgeted: bool,
    /// For those that redirects match, how many files. Each costs a call.
    pub(super) files: BTreeMap<usize, u64>,
}

impl RuleSet {
    /// Compiles a scope.
    pub fn new(scope: &[Rule]) -> Result<Self, RuleError> {
        if scope.len() > limits::RULES {
            return Err(RuleError::TooMany);
        }
        let (mut index, variables) = (Index::new(), variables(scope));
        for rule in scope {
            let compiled = Compiled {
                granting: Granting::new(rule)?,
                asking: rule
                    .ask
                    .as_ref()
                    .map(|_| Restricting::ask(rule, &variables))
                    .transpose()?,
                budgets: rule.budgets().map(|(name, limit)| (name.cloned(), limit)).collect(),
            };
            index.push(&rule.tools, compiled);
        }
        let has_lines =
            index.iter().any(|(.., rule)| rule.granting.shell_arguments().next().is_some());
        Ok(Self { index, lenders: Lender::all(scope), has_lines })
    }

    /// For each rule that covers the call's tool, everything that stops it from granting the call.
    pub fn misses<'a>(&'a self, call: &'a Call, facts: &'a Facts) -> Vec<(usize, Vec<Miss<'a>>)> {
        let misses = |rule: &'a Compiled| rule.granting.misses(call.arguments(), facts).collect();
        self.index.covering(call.tool()).map(|(position, rule)| (position, misses(rule))).collect()
    }

    /// The `ask` rule that would hold the call for approval if another rule granted it.
    pub fn asking(&self, call: &Call, facts: &Facts) -> Option<usize> {
        let script = Script::of(call, self.shell_arguments(call.tool()));
        self.index.covering(call.tool()).find_map(|(position, rule)| {
            rule.asking.as_ref()?.hit(call.arguments(), &script, facts).map(|_| position)
        })
    }

    pub(crate) fn covers(&self, tool: &str) -> bool {
        self.index.covering(tool).next().is_some()
    }

    /// The positions of the rules that cover a tool.
    pub(crate) fn covering(&self, tool: &str) -> impl Iterator<Item = usize> {
        self.index.covering(tool).map(|(position, _)| position)
    }

    pub(crate) fn may_ask(&self, tool: &str) -> bool {
        self.index.covering(tool).any(|(_, rule)| rule.asking.is_some())
            || self.shell_arguments(tool).next().is_some()
                && !self.lenders.is_empty()
                && self.index.iter().any(|(.., rule)| rule.asking.is_some())
    }

    pub(crate) fn shell_arguments(&self, tool: &str) -> impl Iterator<Item = &str> {
        let covering = self.has_lines.then(|| self.index.covering(tool)).into_iter().flatten();
        covering.flat_map(|(_, rule)| rule.granting.shell_arguments())
    }

    /// The matching rules or, if none grants, the one that came closest.
    pub(crate) fn matching(
        &self,
        call: &Call,
        script: &Script,
        facts: &Facts,
    ) -> Result<Matched, Option<Cause>> {
        let mut matched =
            Matched { rules: Vec::new(), ask: None, budgeted: false, files: BTreeMap::new() };
        let mut granted = false;
        // A rule that grants a line without reading it has granted its redirects too.
        let (mut read_by, mut unread) = (None, false);
        let mut closest: Option<((usize, bool), usize, Miss<'_>)> = None;
        for (position, rule) in self.index.covering(call.tool()) {
            let mut misses = rule.granting.misses(call.arguments(), facts);
            let first_miss = misses.next();
            let grants = first_miss.is_none();
            granted |= grants;
            if grants {
                read_by.get_or_insert(position);
                unread |= rule.granting.shell_arguments().next().is_none();
            }
            if let Some(miss) = first_miss.filter(|_| !granted) {
                // Of two as close, one that reads the shell line can name the command at fault.
                let further = (misses.count(), rule.granting.shell_arguments().next().is_none());
                if closest.as_ref().is_none_or(|(fewest, ..)| further < *fewest) {
                    closest = Some((further, position, miss));
                }
            }
            let asks = rule.asking.as_ref().and_then(|asking| {
                let hit = asking.hit(call.arguments(), script, facts);
                hit.or_else(|| grants.then(|| Miss::whole_call(Problem::Matches)))
            });
            if grants || asks.is_some() {
                matched.rules.push(position);
                matched.budgeted |= !rule.budgets.is_empty();
            }
            if matched.ask.is_none() {
                matched.ask = asks.map(|hit| hit.cause(RuleId::Scope(position)));
            }
        }
        if let Some(by) = read_by.filter(|_| !unread && script.writes().next().is_some()) {
            self.match_redirects((call, script, facts), by, &mut matched)?;
        }
        if granted {
            return Ok(matched);
        }
        Err(closest.map(|(_, position, miss)| miss.cause(RuleId::Scope(position))))
    }

    /// What the call would take from each matching rule, unless one of them cannot pay.
    pub(crate) fn charges(
        &self,
        call: &Call,
        matched: &Matched,
        standing: &Standing,
    ) -> Result<Vec<Charge>, Cause> {
        let mut charges = Vec::new();
        if !matched.budgeted {
            return Ok(charges);
        }
        for (position, rule) in
            matched.rules.iter().filter_map(|&at| Some((at, self.index.get(at)?)))
        {
            let id = RuleId::Scope(position);
            for (argument, limit) in &rule.budgets {
                let amount = match argument {
                    Some(name) => sum(call, name).map_err(|miss| miss.cause(id))?,
                    None => Amount::from(matched.files.get(&position).copied().unwrap_or(1)),
                };
                let budget = Budget { rule: Some(position), argument: argument.clone() };
                if standing.spent(&budget) + &amount > *limit {
                    let value = argument.as_ref().map(|_| amount.to_string());
                    return Err(Cause {
                        link: 0,
                        rule: id,
                        problem: Problem::Spent,
                        argument: budget.argument,
                        value,
                    });
                }
                charges.push(Charge { link: 0, budget, amount });
            }
        }
        Ok(charges)
    }

    pub(crate) fn paths(
        &self,
        call: &Call,
        script: &Script,
        facts: &Facts,
        add: &mut Lookup<'_>,
    ) -> ControlFlow<()> {
        self.index.covering(call.tool()).try_for_each(|(_, rule)| {
            rule.granting.paths(call.arguments(), facts, add)?;
            rule.asking
                .iter()
                .try_for_each(|asking| asking.paths(call.arguments(), script, facts, add))
        })
    }
}

/// Every variable that a scope lets some line set.
fn variables(scope: &[Rule]) -> Vec<String> {
    let conditions = scope.iter().flat_map(|rule| rule.args.values());
    let names: BTreeSet<&String> =
        conditions.flat_map(|own| own.variables.iter().flatten()).collect();
    names.into_iter().cloned().collect()
}

fn sum<'a>(call: &'a Call, name: &'a str) -> Result<Amount, Miss<'a>> {
    let mut sum = Amount::default();
    let mut add = |part| {
        let value: Option<&Value> = match part {
            Part::Found(value) => Some(value),
            Part::Missing | Part::Opaque(_) => None,
        };
        match value.and_then(Value::as_number).and_then(Amount::of) {
            Some(amount) => sum = std::mem::take(&mut sum) + &amount,
            None => return Break(Miss::at(name, Problem::Uncountable, value)),
        }
        Continue(())
    };
    let flow = parts::walk(call.arguments(), name, &mut |part| parts::elements(part, &mut add));
    flow.break_value().map_or(Ok(sum), Err)
}
