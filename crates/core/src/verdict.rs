//! The answer to one call.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Charge, Class, Digest, Reason, Terms, TestName, Used};

/// Allow, ask or deny, with what led to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, tag = "decision", rename_all = "camelCase")]
pub enum Verdict {
    /// The call may go ahead once this is in the log.
    Allow {
        /// The positions of the leaf's rules that grant it.
        rules: Vec<usize>,
        /// Its consequence.
        class: Class,
        /// What it takes from their budgets.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        charges: Vec<Charge>,
        /// The approval that it uses up.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval: Option<Used>,
    },
    /// The call needs a person's approval.
    Ask {
        /// The stable code.
        reason: Reason,
        /// The rule and the value.
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
        /// The id to approve.
        request: Digest,
        /// What the request needs.
        terms: Box<Terms>,
    },
    /// The call may not go ahead.
    Deny {
        /// The stable code.
        reason: Reason,
        /// The rule and the value.
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
        /// The request whose state is the reason.
        #[serde(skip_serializing_if = "Option::is_none")]
        request: Option<Digest>,
    },
}

impl Verdict {
    pub(crate) fn deny(reason: Reason, cause: Option<Cause>) -> Self {
        Self::Deny { reason, cause, request: None }
    }

    /// The request that the call makes, uses, or is refused because of.
    pub fn request(&self) -> Option<Digest> {
        match self {
            Self::Allow { approval, .. } => approval.as_ref().map(|used| used.request),
            Self::Ask { request, .. } => Some(*request),
            Self::Deny { request, .. } => *request,
        }
    }

    /// `allow`, `ask` or `deny`.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Allow { .. } => "allow",
            Self::Ask { .. } => "ask",
            Self::Deny { .. } => "deny",
        }
    }

    /// Why the call may not go ahead, if it may not.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Allow { .. } => None,
            Self::Ask { reason, .. } | Self::Deny { reason, .. } => Some(*reason),
        }
    }

    /// The rule and the value behind an ask or a denial.
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Allow { .. } => None,
            Self::Ask { cause, .. } | Self::Deny { cause, .. } => cause.as_ref(),
        }
    }

    /// What the model is told: its next step, and no rule.
    pub fn advice(&self) -> &'static str {
        match (self, self.cause().map(|cause| cause.problem)) {
            (Self::Ask { .. }, _) => Reason::ApprovalRequired.advice(),
            (
                Self::Deny {
                    reason: Reason::ActionNotInScope | Reason::ActionExplicitlyDenied,
                    ..
                },
                Some(Problem::Unevaluable(TestName::Commands)),
            ) => {
                "The shell line could not be checked. Write plain commands: no eval, functions, variable assignments or computed names; absolute paths in redirects after cd; ${name} before : or [; and only plain numbers for exit and printf %d. If that is not the cause, ask the user."
            }
            (
                Self::Deny {
                    reason: Reason::ActionNotInScope | Reason::ActionExplicitlyDenied,
                    ..
                },
                Some(Problem::Unevaluable(_)),
            ) => {
                "An argument could not be checked. Give paths as absolute paths, numbers as numbers, and addresses in plain form. If that is not the cause, ask the user."
            }
            _ => self.reason().map_or("Allowed.", Reason::advice),
        }
    }

    /// What the call takes from budgets.
    pub fn charges(&self) -> &[Charge] {
        match self {
            Self::Allow { charges, .. } => charges,
            Self::Ask { .. } | Self::Deny { .. } => &[],
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())?;
        self.reason().map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

/// The rule and the value that decided. It is for the person and the log, not for the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    /// The receipt's position in the chain, from the root at 0.
    pub link: usize,
    /// The rule. For a call outside the scope, this is the one that came closest.
    pub rule: RuleId,
    /// What happened there.
    pub problem: Problem,
    /// The argument, if one is to blame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
    /// An excerpt of its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

/// A rule, by its list and its position there from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RuleId {
    /// One of the receipt's granting rules.
    Scope(usize),
    /// One of the receipt's boundaries.
    Boundary(usize),
    /// One of the policy's standing boundaries.
    PolicyBoundary(usize),
}

/// How a call met a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    /// The argument is not there.
    Missing,
    /// The argument must be absent.
    Present,
    /// The rule allows only the arguments that it names.
    Unnamed,
    /// The value fails this test.
    Fails(TestName),
    /// This test cannot be evaluated on the value.
    Unevaluable(TestName),
    /// The value has no members, so the argument cannot be found in it.
    Opaque,
    /// The call is one that the boundary or the `ask` rule describes.
    Matches,
    /// The value is a word of the argument's shell line, and one that the boundary or `ask` rule describes.
    Word,
    /// The value is a file that the argument's shell line redirects to.
    Redirect,
    /// The budget has too little left.
    Spent,
    /// The value is missing, negative or not a number, so it cannot be added to a `total`.
    Uncountable,
}
