//! Showing text that someone else wrote.

use std::borrow::Cow;
use std::fmt::Write;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};
use serde_json::Value;

/// Spells out, as `\uXXXX`, every character that could move a cursor, reorder a line or hide in it.
///
/// Compact JSON stays valid and keeps its meaning.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// Like [`visible`], for a block whose lines and tabs are meant to show.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_hidden(c) && c != '\n' && c != '\t')
}

/// A tool's or an argument's name. Unless it is one plain ASCII word, it is quoted and its other
/// letters are spelt out, so that it cannot pass for a name that it only resembles.
pub fn identifier(name: &str) -> String {
    let plain = |c: char| c.is_ascii_graphic() && c != '"' && c != '\\';
    if !name.is_empty() && name.chars().all(plain) {
        return name.to_owned();
    }
    escape(&Value::from(name).to_string(), |c| !c.is_ascii() || is_hidden(c)).into_owned()
}

/// A string as visible JSON, in quotes.
pub fn quoted(text: &str) -> String {
    visible(&Value::from(text).to_string()).into_owned()
}

/// A value as visible JSON, shortened to about 200 characters.
pub fn excerpt(value: &Value) -> String {
    visible(&shorten(&value.to_string(), 200)).into_owned()
}

/// Keeps both ends of a long text, since the end of a path or an address is what tells.
pub fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    if text.len() <= chars {
        return text.into();
    }
    let mut bounds = text.char_indices().map(|(at, _)| at);
    match (bounds.nth(chars / 2), bounds.nth_back(chars / 2)) {
        (Some(head), Some(tail)) => {
            format!("{}…{}", text.split_at(head).0, text.split_at(tail).1).into()
        }
        _ => text.into(),
    }
}

/// The text in Unicode's composed form (NFC).
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        text.into()
    } else {
        ComposingNormalizerBorrowed::new_nfc().normalize(text)
    }
}

/// The text as a disk that ignores case compares it. There `ß` is `ss`, and `ﬁ` is `fi`.
pub fn folded(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return text.into();
    }
    let text = composed(text);
    let upper = text.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase);
    composed(&String::from_iter(upper.flat_map(char::to_lowercase))).into_owned().into()
}

pub(crate) fn is_hidden(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control();
    }
    const BLANK_BRAILLE: char = '\u{2800}';
    let unseen = GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    unseen.contains(CodePointMapData::<GeneralCategory>::new().get(c))
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        || c == BLANK_BRAILLE
}

pub(crate) fn is_mark(c: char) -> bool {
    GeneralCategoryGroup::Mark.contains(CodePointMapData::<GeneralCategory>::new().get(c))
}

fn escape(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&hidden) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if hidden(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                // Writing to a string cannot fail.
                let _ = write!(out, "\\u{unit:04x}");
            }
        } else {
            out.push(c);
        }
    }
    out.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelt_out_and_json_keeps_its_meaning() {
        let sly = "é\u{1b}[2J\u{9b}\u{202e}\u{200b}\u{e0041}\u{fe0f}\u{3164}\u{a0}\u{2028}日本";
        let shown = quoted(sly);
        let spelt = r"\u001b[2J\u009b\u202e\u200b\udb40\udc41\ufe0f\u3164\u00a0\u2028";
        assert_eq!(shown, format!("\"é{spelt}日本\""));
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), sly);
    }

    #[test]
    fn a_name_cannot_pass_for_another() {
        assert_eq!(identifier("fs:read"), "fs:read");
        assert_eq!(identifier("fs:re\u{430}d"), r#""fs:re\u0430d""#);
        assert_eq!(identifier("x  allow"), r#""x  allow""#);
    }

    #[test]
    fn shortening_keeps_both_ends() {
        assert_eq!(shorten("ééééé-----ààààà", 6), "ééé…àààà");
        assert_eq!(shorten("short", 6), "short");
    }
}
