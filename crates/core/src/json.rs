//! Strict reading of JSON that comes from outside.
//!
//! Whatever two parsers could read differently is refused: a repeated key, and an integer that
//! would change on its way through a double.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use crate::limits;
use crate::number::{EXACT_IN_DOUBLE, survives_parsing};

/// How large a document may grow in memory.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    depth: usize,
    values: usize,
}

impl Bounds {
    /// For what an agent sends.
    pub const MESSAGE: Self = Self { depth: limits::DEPTH, values: limits::VALUES };
    /// For a record or a line of an export, which wraps a whole message.
    pub const RECORD: Self = Self { depth: limits::DEPTH + 16, values: limits::VALUES * 16 };

    /// The text, if it is too short to hold too many values.
    pub(crate) fn surely_holding(self, text: &[u8]) -> Option<&str> {
        str::from_utf8(text).ok().filter(|text| text.len() <= self.values)
    }
}

/// Why a text is not accepted as JSON.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    /// It does not parse, repeats a key, or is past a limit.
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    /// It holds an integer that neither 64 bits nor a double keep exactly.
    #[error("a number is too large to keep exactly; send it as a string")]
    Inexact,
    /// It begins with the mark that PowerShell's `>` writes.
    #[error("it is UTF-16; save it as UTF-8")]
    Utf16,
}

/// Parses one document. A leading byte order mark is ignored, as RFC 8259 permits.
pub fn parse(text: &[u8], bounds: Bounds) -> Result<Value, JsonError> {
    refuse_utf16(text)?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let tally = Tally::new(bounds);
    let mut reader = serde_json::Deserializer::from_slice(text);
    let value = Strict { tally: &tally, depth: 0 }.deserialize(&mut reader)?;
    reader.end()?;
    if tally.huge_float.get() && !numerals(text).all(survives_parsing) {
        return Err(JsonError::Inexact);
    }
    Ok(value)
}

/// Refuses the start of a file that is marked as UTF-16.
pub fn refuse_utf16(start: &[u8]) -> Result<(), JsonError> {
    match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(JsonError::Utf16),
        _ => Ok(()),
    }
}

/// Reads a value nested in a record.
///
/// `Value`'s own `Deserialize` is avoided throughout: it keeps the last of two equal keys, and
/// gives one magic key a meaning of its own.
pub(crate) fn nested<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    Strict { tally: &Tally::new(Bounds::MESSAGE), depth: 0 }.deserialize(from)
}

struct Tally {
    bounds: Bounds,
    values: Cell<usize>,
    huge_float: Cell<bool>,
}

impl Tally {
    fn new(bounds: Bounds) -> Self {
        Self { bounds, values: Cell::new(0), huge_float: Cell::new(false) }
    }

    /// Spare room in millions of small lists and objects would take gigabytes.
    fn is_crowded(&self) -> bool {
        self.values.get() > limits::VALUES
    }
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    tally: &'a Tally,
    depth: usize,
}

impl Strict<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        let limit = self.tally.bounds.depth;
        if self.depth >= limit {
            return Err(E::custom(format_args!("nested more than {limit} levels deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Value, D::Error> {
        let limit = self.tally.bounds.values;
        if self.tally.values.replace(self.tally.values.get() + 1) >= limit {
            return Err(de::Error::custom(format_args!("more than {limit} values")));
        }
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.abs() >= EXACT_IN_DOUBLE {
            self.tally.huge_float.set(true);
        }
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_string<E>(self, value: String) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::with_capacity(self.tally.is_crowded().into());
        while let Some(item) = from.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut from: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut members = Map::with_capacity(self.tally.is_crowded().into());
        while let Some(key) = from.next_key::<String>()? {
            match members.entry(key) {
                Entry::Vacant(slot) => slot.insert(from.next_value_seed(inner)?),
                Entry::Occupied(slot) => {
                    let key = crate::text::excerpt(&slot.key().as_str().into());
                    return Err(de::Error::custom(format_args!("the key {key} appears twice")));
                }
            };
        }
        Ok(Value::Object(members))
    }
}

/// The numbers of a valid document as they were written, which `serde_json` does not report.
fn numerals(text: &[u8]) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    text.split(move |&byte| {
        let was_quoted = quoted;
        quoted ^= byte == b'"' && !escaped;
        escaped = quoted && byte == b'\\' && !escaped;
        was_quoted || !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')
    })
    .filter(|token| token.iter().any(u8::is_ascii_digit))
    .filter_map(|token| str::from_utf8(token).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        parse(text.as_bytes(), Bounds::MESSAGE).unwrap_err().to_string()
    }

    #[test]
    fn a_repeated_key_is_refused_however_it_is_spelt() {
        assert!(refusal(r#"{"a":{"b":1,"\u0062":2}}"#).contains(r#"the key "b" appears twice"#));
    }

    #[test]
    fn limits_are_exact() {
        let nest = |n| "[".repeat(n) + &"]".repeat(n);
        assert!(parse(nest(limits::DEPTH).as_bytes(), Bounds::MESSAGE).is_ok());
        assert!(refusal(&nest(limits::DEPTH + 1)).contains("64 levels"));
        let zeros = |n| format!("[{}]", vec!["0"; n].join(","));
        assert!(parse(zeros(limits::VALUES - 1).as_bytes(), Bounds::MESSAGE).is_ok());
        assert!(refusal(&zeros(limits::VALUES)).contains("250000 values"));
    }

    #[test]
    fn an_integer_is_kept_or_refused_but_never_rounded() {
        for text in ["18446744073709551617", "9007199254740993.0", "[1e30,-99999999999999999999]"] {
            assert!(refusal(text).contains("too large"), "{text}");
        }
        let kept =
            r#"[9007199254740993,6.022e23,true,0.10000000000000001,"\"\\","18446744073709551617"]"#;
        assert_eq!(parse(kept.as_bytes(), Bounds::MESSAGE).unwrap()[0], 9_007_199_254_740_993_u64);
    }

    #[test]
    fn the_magic_key_of_serde_json_is_an_ordinary_key() {
        let text = r#"{"$serde_json::private::RawValue":"[1]"}"#;
        let value = parse(text.as_bytes(), Bounds::MESSAGE).unwrap();
        assert_eq!(nested(value).unwrap().to_string(), text);
    }
}
