//! The conditions of one rule, applied to the arguments of one call.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};

use serde_json::{Map, Value};

use super::parts::{self, Part};
use super::predicate::{self, Fit, Stance, Test};
use super::{Condition, RuleError, Script, TestName, uri};
use crate::path::Wanted;
use crate::{Cause, Facts, Problem, RuleId, path, text};

type Arguments = Map<String, Value>;

/// Is told each path that needs looking up, and may call a halt.
pub(crate) type Lookup<'a> = dyn FnMut(&str, Wanted) -> ControlFlow<()> + 'a;

/// How one argument of a call met a rule.
#[derive(Clone, Debug)]
pub struct Miss<'a> {
    /// What happened.
    pub problem: Problem,
    /// The argument, by the rule's name for it. For `any_arg`, the one that holds the string.
    pub argument: Option<Cow<'a, str>>,
    /// The part of it that decided.
    pub value: Option<Cow<'a, Value>>,
    /// Whether it was `any_arg` that looked.
    pub any_arg: bool,
}

impl<'a> Miss<'a> {
    pub(super) fn at(argument: &'a str, problem: Problem, value: Option<&'a Value>) -> Self {
        Self {
            problem,
            argument: Some(argument.into()),
            value: value.map(Cow::Borrowed),
            any_arg: false,
        }
    }

    pub(super) fn whole_call(problem: Problem) -> Self {
        Self { problem, argument: None, value: None, any_arg: false }
    }

    fn in_string(argument: &'a str, problem: Problem, text: &str) -> Self {
        Self {
            value: Some(Cow::Owned(text.into())),
            any_arg: true,
            ..Self::at(argument, problem, None)
        }
    }

    pub(super) fn cause(self, rule: RuleId) -> Cause {
        Cause {
            link: 0,
            rule,
            problem: self.problem,
            argument: self.argument.map(|name| text::shorten(&name, 200).into_owned()),
            value: self.value.as_deref().map(text::excerpt),
        }
    }
}

#[derive(Debug)]
struct Argument {
    name: String,
    tests: Vec<Test>,
    absent: bool,
    optional: bool,
    /// Whether an array is compared whole, and not element by element.
    whole: bool,
}

/// Compiled conditions. The stance is fixed here because patterns compile differently in each.
#[derive(Debug)]
struct Conditions {
    named: Vec<Argument>,
    any_arg: Option<Vec<Test>>,
    stance: Stance,
}

impl Conditions {
    fn new(
        args: &BTreeMap<String, Box<Condition>>,
        any_arg: Option<&Condition>,
        stance: Stance,
        variables: &[String],
    ) -> Result<Self, RuleError> {
        if any_arg.is_some_and(|condition| condition.commands.is_some()) {
            return Err(RuleError::UnnamedLine);
        }
        let mut named = Vec::with_capacity(args.len());
        for (name, condition) in args {
            // An argument with only a budget must not affect matching, even by being missing.
            if condition.is_only_a_budget() {
                continue;
            }
            let mut condition = Cow::Borrowed(&**condition);
            if condition.commands.is_some() {
                condition.to_mut().variables.get_or_insert_default().extend_from_slice(variables);
            }
            let tests = predicate::compile(&condition, stance, uri::is_uri(name))?;
            let whole = tests.iter().any(Test::lists_arrays);
            let (absent, optional) = (condition.absent, condition.optional);
            named.push(Argument { name: name.clone(), tests, absent, optional, whole });
        }
        let any_arg =
            any_arg.map(|condition| predicate::compile(condition, stance, false)).transpose()?;
        Ok(Self { named, any_arg, stance })
    }

    /// The arguments that are tested as shell lines.
    fn shell_arguments(&self) -> impl Iterator<Item = &str> {
        self.named.iter().filter(|named| named.is_line()).map(|named| named.name.as_str())
    }

    fn paths(
        &self,
        arguments: &Arguments,
        script: &Script,
        facts: &Facts,
        add: &mut Lookup<'_>,
    ) -> ControlFlow<()> {
        let wanted =
            if self.stance == Stance::Grant { Wanted::Links } else { Wanted::LinksAndCase };
        let add = &mut |path: &str| add(path, wanted);
        let named = self.named.iter().map(|argument| (Some(&argument.name), &argument.tests));
        for (name, tests) in named.chain(self.any_arg.iter().map(|tests| (None, tests))) {
            let mut folders = tests.iter().filter_map(|test| test.folders(self.stance)).peekable();
            if folders.peek().is_none() {
                continue;
            }
            folders.flatten().try_for_each(&mut *add)?;
            let mut add_path = |text: &str| match path::absolute(path::before_nul(text), facts) {
                Some(absolute) => path::lookups(&absolute).try_for_each(|spelling| add(&spelling)),
                None => Continue(()),
            };
            let mut add_value = |text: &str| {
                add_path(text)?;
                uri::readings(text).try_for_each(|path| add_path(&path))
            };
            script.words(name.map(String::as_str)).try_for_each(&mut add_value)?;
            match name {
                Some(name) => parts::values_of(arguments, name)
                    .into_iter()
                    .filter_map(Value::as_str)
                    .try_for_each(add_value)?,
                None => parts::strings(arguments, true, &mut |_, text| add_value(text))?,
            }
        }
        Continue(())
    }
}

/// Conditions that grant: every part of every named argument must pass.
#[derive(Debug)]
pub(super) struct Granting {
    conditions: Conditions,
    /// With `only_args`, the names that a call may use.
    only: Option<Vec<String>>,
}

impl Granting {
    pub(super) fn new(rule: &super::Rule) -> Result<Self, RuleError> {
        Ok(Self {
            conditions: Conditions::new(&rule.args, rule.any_arg.as_deref(), Stance::Grant, &[])?,
            only: rule.only_args.then(|| rule.args.keys().cloned().collect()),
        })
    }

    /// What stops the rule from granting the call, one for each argument. Nothing, if it grants.
    pub(super) fn misses<'a>(
        &'a self,
        arguments: &'a Arguments,
        facts: &'a Facts,
    ) -> impl Iterator<Item = Miss<'a>> {
        let named = self.conditions.named.iter().filter_map(|named| named.miss(arguments, facts));
        let any_arg = self.conditions.any_arg.iter().filter_map(|tests| {
            parts::strings(arguments, false, &mut |name, text| {
                failure(tests, |test| test.fit_text(text, Stance::Grant, facts))
                    .map_break(|problem| Miss::in_string(name, problem, text))
            })
            .break_value()
        });
        let unnamed = self.only.iter().filter_map(|names| {
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            let argument = Some(parts::unnamed(arguments, &names)?.into());
            Some(Miss { argument, ..Miss::whole_call(Problem::Unnamed) })
        });
        named.chain(any_arg).chain(unnamed)
    }

    pub(super) fn paths(
        &self,
        arguments: &Arguments,
        facts: &Facts,
        add: &mut Lookup<'_>,
    ) -> ControlFlow<()> {
        self.conditions.paths(arguments, &Script::default(), facts, add)
    }

    pub(super) fn shell_arguments(&self) -> impl Iterator<Item = &str> {
        self.conditions.shell_arguments()
    }
}

/// Conditions that restrict: some part of each named argument matches, or cannot be evaluated.
#[derive(Debug)]
pub(super) struct Restricting {
    conditions: Conditions,
    /// An `ask` rule also fires when its argument is missing; a boundary does not.
    missing_fires: bool,
}

impl Restricting {
    /// `variables` are those that the same scope lets a line set, and so do not make one unclear.
    pub(super) fn boundary(
        boundary: &super::Boundary,
        variables: &[String],
    ) -> Result<Self, RuleError> {
        let conditions = Conditions::new(
            &boundary.args,
            boundary.any_arg.as_deref(),
            Stance::Restrict,
            variables,
        )?;
        Ok(Self { conditions, missing_fires: false })
    }

    pub(super) fn ask(rule: &super::Rule, variables: &[String]) -> Result<Self, RuleError> {
        let conditions =
            Conditions::new(&rule.args, rule.any_arg.as_deref(), Stance::Restrict, variables)?;
        Ok(Self { conditions, missing_fires: true })
    }

    /// Whether it fires on every call of its tools.
    pub(super) fn is_unconditional(&self) -> bool {
        self.conditions.named.is_empty() && self.conditions.any_arg.is_none()
    }

    pub(super) fn shell_arguments(&self) -> impl Iterator<Item = &str> {
        self.conditions.shell_arguments()
    }

    /// The arguments that are tested as paths.
    pub(super) fn path_arguments(&self) -> impl Iterator<Item = &str> {
        let is_path =
            |named: &&Argument| named.tests.iter().any(|test| !test.spellings().is_empty());
        self.conditions.named.iter().filter(is_path).map(|named| named.name.as_str())
    }

    /// What makes it fire on this call, if it does.
    pub(super) fn hit<'a>(
        &'a self,
        arguments: &'a Arguments,
        script: &Script,
        facts: &Facts,
    ) -> Option<Miss<'a>> {
        let mut first = None;
        for named in &self.conditions.named {
            let hit = named.hit(arguments, script, self.missing_fires, facts)?;
            first.get_or_insert(hit);
        }
        if let Some(tests) = &self.conditions.any_arg {
            let hit = parts::strings(arguments, true, &mut |name, text| {
                suspicion(tests, |test| test.fit_text(text, Stance::Search, facts))
                    .map_break(|problem| Miss::in_string(name, problem, text))
            });
            first = Some(hit.break_value().or_else(|| hit_in_words(tests, script, facts))?);
        }
        Some(first.unwrap_or_else(|| Miss::whole_call(Problem::Matches)))
    }

    pub(super) fn paths(
        &self,
        arguments: &Arguments,
        script: &Script,
        facts: &Facts,
        add: &mut Lookup<'_>,
    ) -> ControlFlow<()> {
        self.conditions.paths(arguments, script, facts, add)
    }
}

impl Argument {
    fn is_line(&self) -> bool {
        self.tests.iter().any(|test| test.name() == TestName::Commands)
    }

    fn miss<'a>(&'a self, arguments: &'a Arguments, facts: &Facts) -> Option<Miss<'a>> {
        let miss = |problem, value| Miss::at(&self.name, problem, value);
        let mut judge = |part| match part {
            Part::Missing if self.absent || self.optional => Continue(()),
            Part::Missing => Break(miss(Problem::Missing, None)),
            Part::Found(Value::Null) | Part::Opaque(Value::Null) if self.optional => Continue(()),
            Part::Opaque(value) => Break(miss(Problem::Opaque, Some(value))),
            Part::Found(value) if self.absent => Break(miss(Problem::Present, Some(value))),
            Part::Found(value) => {
                failure(&self.tests, |test| test.fit(value, Stance::Grant, facts))
                    .map_break(|problem| miss(problem, Some(value)))
            }
        };
        parts::walk(arguments, &self.name, &mut |part| {
            if self.whole { judge(part) } else { parts::elements(part, &mut judge) }
        })
        .break_value()
    }

    fn hit<'a>(
        &'a self,
        arguments: &'a Arguments,
        script: &Script,
        missing_fires: bool,
        facts: &Facts,
    ) -> Option<Miss<'a>> {
        let hit = |problem, value| Miss::at(&self.name, problem, value);
        let in_words: Vec<_> = self
            .tests
            .iter()
            .filter_map(|test| Some((test.name(), script.best_fit(&self.name, test, facts)?)))
            .collect();
        let mut judge = |part| match part {
            Part::Missing if missing_fires || self.absent || self.optional => {
                Break(hit(Problem::Missing, None))
            }
            Part::Opaque(value) => Break(hit(Problem::Opaque, Some(value))),
            Part::Missing => Continue(()),
            // A tool will usually treat a null as the absence that is being restricted.
            Part::Found(Value::Null) if self.absent => Break(hit(Problem::Missing, None)),
            Part::Found(_) if self.absent => Continue(()),
            Part::Found(value) => suspicion(&self.tests, |test| {
                let in_words = in_words.iter().find(|(name, _)| *name == test.name());
                test.fit(value, Stance::Restrict, facts)
                    .max(in_words.map_or(Fit::No, |(_, fit)| *fit))
            })
            .map_break(|problem| hit(problem, Some(value))),
        };
        parts::walk(arguments, &self.name, &mut |part| match part {
            // `["git", "push"]` may be one command's words, and not two lines.
            Part::Found(list @ Value::Array(items)) if self.is_line() && items.len() > 1 => {
                Break(hit(Problem::Unevaluable(TestName::Commands), Some(list)))
            }
            Part::Found(Value::Array(items)) if self.whole => {
                judge(part)?;
                // The list may mix arrays with plain values, which an element could match.
                let listed = |item: &&Value| {
                    self.tests
                        .iter()
                        .all(|test| test.fit(item, Stance::Restrict, facts) == Fit::Yes)
                };
                match items.iter().find(listed) {
                    Some(item) => judge(Part::Found(item)),
                    None if items.is_empty() => judge(Part::Missing),
                    None => Continue(()),
                }
            }
            _ => parts::elements(part, &mut judge),
        })
        .break_value()
    }
}

/// The first word of a shell line that `any_arg` fires on.
fn hit_in_words(tests: &[Test], script: &Script, facts: &Facts) -> Option<Miss<'static>> {
    let hit = |name: &str, problem, word: Option<&str>| Miss {
        problem,
        argument: Some(name.to_owned().into()),
        value: word.map(|word| Cow::Owned(word.into())),
        any_arg: true,
    };
    let found = script.fits(None, facts).find(|(.., fit)| suspicion(tests, fit).is_break());
    found.map(|(name, word, _)| hit(name, Problem::Word, Some(word))).or_else(|| {
        Some(hit(script.overflows(None)?, Problem::Unevaluable(TestName::Commands), None))
    })
}

/// Breaks at the first test that does not pass.
fn failure(tests: &[Test], fit: impl Fn(&Test) -> Fit) -> ControlFlow<Problem> {
    tests.iter().try_for_each(|test| match fit(test) {
        Fit::Yes => Continue(()),
        Fit::No => Break(Problem::Fails(test.name())),
        Fit::Unknown => Break(Problem::Unevaluable(test.name())),
    })
}

/// Breaks unless some test rules the value out.
fn suspicion(tests: &[Test], fit: impl Fn(&Test) -> Fit) -> ControlFlow<Problem> {
    let mut problem = Problem::Matches;
    for test in tests {
        match fit(test) {
            Fit::Yes => {}
            Fit::No => return Continue(()),
            Fit::Unknown => problem = Problem::Unevaluable(test.name()),
        }
    }
    Break(problem)
}
