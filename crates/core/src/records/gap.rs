//! What a receipt asks of a sandbox, and the kernel does not enforce.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Endpoint, Name, text};

/// One thing that is not enforced. The log has its kind, and not the sentence that is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(missing_docs, reason = "each variant's sentence says what it means")]
pub enum Gap {
    Replaceable(Vec<String>),
    Unmade(Vec<String>),
    Boundaries {
        #[serde(skip_serializing_if = "Option::is_none")]
        receipt: Option<Name>,
        numbers: Vec<usize>,
    },
    HardLinked(String),
    Unmasked(Vec<String>),
    Caseless(Vec<String>),
    Linked(String),
    Server {
        name: Name,
        folder: String,
    },
    Unreachable(Endpoint),
    LateSockets,
    Stdin,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed =
            |paths: &[String]| Vec::from_iter(paths.iter().map(|own| text::quoted(own))).join(", ");
        f.write_str(&text::visible(&match self {
            Self::Replaceable(files) => {
                format!("a file that is replaced from outside is no longer read-only: {}", listed(files))
            }
            Self::Unmade(paths) => {
                format!("what does not exist yet cannot be kept from being made: {}", listed(paths))
            }
            Self::Boundaries { receipt, numbers } => {
                let of = receipt.as_ref().map_or("the policy".into(), |name| format!("\"{name}\""));
                let each = Vec::from_iter(numbers.iter().map(|number| format!("boundary {number}")));
                format!("only hooks and gateways keep {} of {of}", each.join(", "))
            }
            Self::HardLinked(file) => {
                format!("{} has other hard links, which are not hidden", text::quoted(file))
            }
            Self::Unmasked(patterns) => {
                format!("a file that is made or replaced after the start is not hidden by {}", listed(patterns))
            }
            Self::Caseless(paths) => format!(
                "the disk ignores case, so another spelling may get past what is hidden or read-only in {}",
                listed(paths)
            ),
            Self::Linked(path) => format!(
                "{} goes through a link in a writable folder, so it grants nothing; list its target",
                text::quoted(path)
            ),
            Self::Server { name, folder } => format!(
                "the server \"{name}\" runs outside the sandbox, and must run no code from {}",
                text::quoted(folder)
            ),
            Self::Unreachable(to) => format!("{to} cannot be reached, since a name needs `remit run`'s proxy"),
            Self::LateSockets => "this kernel cannot guard a socket in a listed folder that is made later, by a relative name or in another network namespace".into(),
            Self::Stdin => "this kernel cannot keep the file on stdin from being emptied; pass it through a pipe".into(),
        }))
    }
}
