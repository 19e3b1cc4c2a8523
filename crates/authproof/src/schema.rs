//! A structured scope: the actions that it allows and denies.

use std::collections::BTreeMap;

use remit_core::{Number, ToolPattern, text};
use serde_json::Value;

use crate::dialect::Dialect;
use crate::inspection::{Fault, ensure};
use crate::members::Object;
use crate::neighbours::{Neighbours, Stems};

// Rules that could match the same action are compared pair by pair, so each of these multiplies the work.
const RULES: usize = 1000;
const CONSTRAINTS: usize = 64;
pub(crate) const PATTERN_BYTES: usize = 512;

pub(crate) struct Schema<'a> {
    pub(crate) members: Object<'a>,
    /// In JavaScript, the first that matches an action decides it.
    pub(crate) allowed: Entries<'a>,
    pub(crate) denied: Entries<'a>,
}

pub(crate) struct Entries<'a> {
    pub(crate) all: Vec<Entry<'a>>,
    neighbours: Neighbours,
}

pub(crate) struct Entry<'a> {
    pub(crate) members: Object<'a>,
    /// A lone `*` is any. Other stars are plain.
    pub(crate) operation: &'a str,
    pub(crate) resource: &'a str,
    /// All that the resource could be taken to match.
    pub(crate) widest: ToolPattern,
    /// Whether it has a `?` that JavaScript takes to make the character before it optional.
    pub(crate) is_ambiguous: bool,
    pub(crate) constraints: BTreeMap<&'a str, &'a Value>,
    stems: Stems,
}

impl<'a> Schema<'a> {
    pub(crate) fn read(members: Object<'a>, dialect: Dialect) -> Result<Self, Fault> {
        ensure(members.text("version")? == "1.0", "has a scope whose version is not 1.0")?;
        let list = |name| {
            let entries = members.objects(name)?;
            ensure(entries.len() <= RULES, &format!("has more than {RULES} rules in `{name}`"))?;
            let all = entries.into_iter().map(|entry| Entry::read(entry, dialect));
            all.collect::<Result<_, _>>().map(Entries::new)
        };
        Ok(Self {
            members,
            allowed: list(dialect.pick("allowedActions", "allowed_actions"))?,
            denied: list(dialect.pick("deniedActions", "denied_actions"))?,
        })
    }
}

impl<'a> Entries<'a> {
    fn new(all: Vec<Entry<'a>>) -> Self {
        Self { neighbours: Neighbours::new(all.iter().map(|entry| &entry.stems)), all }
    }

    /// In order and with their places, all that could cover or overlap an entry.
    pub(crate) fn near(&self, entry: &Entry<'a>) -> impl Iterator<Item = (usize, &Entry<'a>)> {
        let places = self.neighbours.of(&entry.stems);
        places.into_iter().filter_map(|place| Some((place, self.all.get(place)?)))
    }
}

impl<'a> Entry<'a> {
    fn read(members: Object<'a>, dialect: Dialect) -> Result<Self, Fault> {
        let (operation, resource) = (members.text("operation")?, members.text("resource")?);
        let constraints = members.has("constraints").then(|| members.object("constraints"));
        let constraints: BTreeMap<_, _> =
            constraints.transpose()?.iter().flat_map(|own| own.without(&[])).collect();
        if constraints.len() > CONSTRAINTS || operation.len().max(resource.len()) > PATTERN_BYTES {
            return Err(Fault::new(format!(
                "has a rule with more than {CONSTRAINTS} constraints, or a name of more than {PATTERN_BYTES} bytes"
            )));
        }
        let is_ambiguous = dialect == Dialect::JavaScript && has_stray_mark(resource);
        let mut widest = String::new();
        for c in resource.chars() {
            if c == '?' && is_ambiguous {
                widest.pop();
                widest.push('*');
            } else {
                widest.push(c);
            }
        }
        let (stems, widest) = (Stems::new(operation, &widest), ToolPattern::new(widest));
        Ok(Self { members, operation, resource, widest, is_ambiguous, constraints, stems })
    }

    pub(crate) fn is_spelt_as(&self, other: &Self) -> bool {
        (self.operation, self.resource) == (other.operation, other.resource)
    }

    /// Whether it surely matches each action that the other does.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        // The other's stars are taken as text, which only a star of this one's can match.
        let resource = !self.is_ambiguous && self.widest.matches(other.widest.as_str());
        self.is_spelt_as(other) || ["*", other.operation].contains(&self.operation) && resource
    }

    /// Whether some action might match both.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        (["*", other.operation].contains(&self.operation) || other.operation == "*")
            && self.widest.overlaps(&other.widest)
    }

    /// Whether it has each of the other's constraints, or a lower maximum.
    pub(crate) fn is_as_tight_as(&self, other: &Self) -> bool {
        other.constraints.iter().all(|(name, theirs)| match (self.constraints.get(name), theirs) {
            (Some(Value::Number(own)), Value::Number(theirs)) => {
                Number::from(own.clone()) <= Number::from(theirs.clone())
            }
            (own, _) => own == Some(theirs),
        })
    }

    pub(crate) fn words(&self) -> String {
        format!("{} on {}", text::quoted(self.operation), text::quoted(self.resource))
    }
}

/// JavaScript's SDK does not escape `?` when it turns a wildcard into a regular expression.
pub(crate) fn has_stray_mark(pattern: &str) -> bool {
    pattern.contains('*') && pattern.contains('?')
}
