//! RFC 8785 canonical JSON, the form in which everything is hashed.
//!
//! One case goes beyond the RFC, which leaves it to applications: a 64-bit integer keeps all its
//! digits. The ready-made canonicalisers round it to a double, so two order numbers could share a
//! hash.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::io::{self, Write};
use std::ops::Range;

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{Formatter, Serializer};

/// The canonical text of a value.
pub fn to_string(value: &Value) -> String {
    // A `Value` has no repeated key and no raw text.
    of(value).unwrap_or_default()
}

/// The canonical text of anything that serialises to JSON, with no [`Value`] built on the way.
pub(crate) fn of(value: &impl Serialize) -> serde_json::Result<String> {
    let out = RefCell::new(Vec::with_capacity(1024));
    let sorter = Sorter {
        out: &out,
        members: Vec::with_capacity(16),
        objects: Vec::with_capacity(8),
        spare: Vec::new(),
    };
    // serde_json escapes strings exactly as the RFC requires.
    value.serialize(&mut Serializer::with_formatter(Pen(&out), sorter))?;
    String::from_utf8(out.into_inner()).map_err(serde::ser::Error::custom)
}

struct Pen<'a>(&'a RefCell<Vec<u8>>);

impl Write for Pen<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.borrow_mut().extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets members be written as they come, and puts them in order when their object ends.
struct Sorter<'a> {
    out: &'a RefCell<Vec<u8>>,
    /// The members of all open objects.
    members: Vec<Member>,
    /// For each open object, the position of its first member.
    objects: Vec<usize>,
    spare: Vec<u8>,
}

/// Places in the text.
struct Member {
    whole: Range<usize>,
    /// Without its quotes.
    key: Range<usize>,
    /// The key's UTF-16 units, unless its bytes as written have the same order.
    units: Option<Vec<u16>>,
}

impl Member {
    fn cmp(&self, other: &Self, text: &[u8]) -> Ordering {
        let bytes = |member: &Self| text.get(member.key.clone()).unwrap_or_default();
        let wide = |member| bytes(member).iter().copied().map(u16::from);
        match (&self.units, &other.units) {
            (None, None) => bytes(self).iter().cmp(bytes(other)),
            (None, Some(theirs)) => wide(self).cmp(theirs.iter().copied()),
            (Some(own), None) => own.iter().copied().cmp(wide(other)),
            (Some(own), Some(theirs)) => own.cmp(theirs),
        }
    }
}

impl Formatter for Sorter<'_> {
    fn write_f64<W: ?Sized + Write>(&mut self, to: &mut W, value: f64) -> io::Result<()> {
        to.write_all(ryu_js::Buffer::new().format_finite(value).as_bytes())
    }

    fn write_f32<W: ?Sized + Write>(&mut self, to: &mut W, value: f32) -> io::Result<()> {
        self.write_f64(to, value.into())
    }

    fn write_raw_fragment<W: ?Sized + Write>(&mut self, _: &mut W, _: &str) -> io::Result<()> {
        Err(io::Error::other("raw text has no canonical form"))
    }

    fn begin_object<W: ?Sized + Write>(&mut self, to: &mut W) -> io::Result<()> {
        self.objects.push(self.members.len());
        to.write_all(b"{")
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, to: &mut W, first: bool) -> io::Result<()> {
        if !first {
            to.write_all(b",")?;
        }
        let start = self.out.borrow().len();
        self.members.push(Member { whole: start..start, key: start..start, units: None });
        Ok(())
    }

    fn end_object_key<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        let (text, Some(member)) = (self.out.borrow(), self.members.last_mut()) else {
            return Ok(());
        };
        let quoted = text.get(member.whole.start..).unwrap_or_default();
        member.key = member.whole.start + 1..text.len() - 1;
        if quoted.iter().any(|byte| *byte == b'\\' || !byte.is_ascii()) {
            member.units = Some(serde_json::from_slice::<String>(quoted)?.encode_utf16().collect());
        }
        Ok(())
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        if let Some(member) = self.members.last_mut() {
            member.whole.end = self.out.borrow().len();
        }
        Ok(())
    }

    fn end_object<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        let (mut text, first) = (self.out.borrow_mut(), self.objects.pop().unwrap_or_default());
        let members = self.members.get_mut(first..).unwrap_or_default();
        let rise =
            |members: &[Member], text: &[u8]| members.is_sorted_by(|a, b| a.cmp(b, text).is_lt());
        if !rise(members, &text) {
            let start = members.first().map_or(text.len(), |member| member.whole.start);
            members.sort_unstable_by(|a, b| a.cmp(b, &text));
            if !rise(members, &text) {
                return Err(io::Error::other("a key appears twice"));
            }
            self.spare.clear();
            self.spare.reserve(text.len() - start + 1);
            for member in members {
                self.spare.extend_from_slice(text.get(member.whole.clone()).unwrap_or_default());
                self.spare.push(b',');
            }
            self.spare.pop();
            text.truncate(start);
            text.extend_from_slice(&self.spare);
        }
        self.members.truncate(first);
        text.push(b'}');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Bounds, parse};

    fn canonical(text: &str) -> String {
        to_string(&parse(text.as_bytes(), Bounds::MESSAGE).unwrap())
    }

    #[test]
    fn neighbouring_large_integers_differ() {
        assert_eq!(canonical("9007199254740993"), "9007199254740993");
        assert_eq!(canonical("9007199254740992"), "9007199254740992");
    }

    #[test]
    fn the_canonical_form_reads_back_as_itself() {
        let once =
            canonical(r#"{"b":[5.0,-0.0,1e18,1e20,1e21,1.2345678901234568e18],"a":"\u001f"}"#);
        let numbers = "5,0,1000000000000000000,100000000000000000000,1e+21,1234567890123456800";
        assert_eq!(once, format!(r#"{{"a":"\u001f","b":[{numbers}]}}"#));
        assert_eq!(canonical(&once), once);
    }

    #[test]
    fn keys_are_in_the_order_of_their_utf16_units_whatever_their_escapes() {
        let sorted = r#"{"":0,"\n":1,"\u001f":2,"\"":3,"a":{"a":[{"b":1,"c":2}],"a b":0},"a!":4,"😀":5,"דּ":6}"#;
        let mixed = r#"{"דּ":6,"a!":4,"\"":3,"😀":5,"\u001f":2,"a":{"a b":0,"a":[{"c":2,"b":1}]},"\n":1,"":0}"#;
        assert_eq!(canonical(mixed), sorted);
        assert_eq!(canonical(sorted), sorted);
    }

    #[test]
    fn what_has_no_canonical_form_is_refused() {
        #[derive(Serialize)]
        struct Twice {
            a: u8,
            #[serde(flatten)]
            rest: Value,
        }
        assert!(of(&Twice { a: 1, rest: serde_json::json!({ "b": 2 }) }).is_ok());
        assert!(of(&Twice { a: 1, rest: serde_json::json!({ "a": 2 }) }).is_err());
        assert!(of(&serde_json::value::to_raw_value(&[1]).unwrap()).is_err());
    }
}
