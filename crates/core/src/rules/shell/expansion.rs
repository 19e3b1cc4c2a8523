//! Finding where an expansion ends.

use super::Doubt;
use super::layers::{Cutter, Layer};

/// The grammar tries a `${…}` against each of its forms in turn.
const PARAMETER_BYTES: usize = 1024;

/// Whether arithmetic has only numbers and operators, and so can neither run nor set anything.
pub(super) fn is_plain_arithmetic(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || " \t+-*/%<>=!&|^~?:,()".contains(c))
}

/// Refuses what follows a `$` if zsh takes more of it than bash does. Flags, subscripts and modifiers can
/// each run commands there.
fn check_against_zsh(rest: &str) -> Result<(), Doubt> {
    const MODIFIERS: &str = "aAcefFghlpPqQrsStuwWx&";
    if rest.starts_with(['~', '=', '^', '+']) {
        return Err(Doubt::Unsupported("one of `~=^+` straight after `$`"));
    }
    let named = rest.strip_prefix('#').unwrap_or(rest);
    let after = named.strip_prefix(['@', '*', '#', '?', '-', '!', '$']).unwrap_or_else(|| {
        named.trim_start_matches(|c: char| c == '_' || c.is_ascii_alphanumeric() || !c.is_ascii())
    });
    let next = after.strip_prefix(':');
    let goes_on = after.starts_with('[')
        || next.is_some_and(|next| next.starts_with(|c| MODIFIERS.contains(c)))
        || next.unwrap_or(after).starts_with("\\\n");
    match goes_on && after.len() < rest.len() {
        true => Err(Doubt::Unsupported("a `$name` that zsh reads further; write `${name}`")),
        false => Ok(()),
    }
}

impl Cutter<'_> {
    /// Reads what follows a `$`.
    pub(super) fn dollar(&mut self, quoted: bool, out: &mut String) -> Result<(), Doubt> {
        check_against_zsh(self.rest)?;
        let layer = if self.eat("((") {
            self.arithmetic()?
        } else if self.eat("(") {
            Layer::Output(self.deeper(|cutter| cutter.commands(true))?)
        } else if self.eat("{") {
            Layer::Parameter(self.deeper(Self::parameter)?)
        } else if self.eat("$") {
            // Bash's parser and its expander disagree on which `$` these belong to.
            if self.rest.starts_with(['(', '{', '[', '\'', '\\']) {
                return Err(Doubt::Unsupported("a bracket or a quote straight after `$$`"));
            }
            Layer::Number
        } else {
            match self.rest.chars().next() {
                Some('[') => return Err(Doubt::Arithmetic),
                Some('\\') if self.rest.starts_with("\\\n") => {
                    return Err(Doubt::Unsupported("a line break after `$`"));
                }
                Some('"') if !quoted => return Err(Doubt::Unsupported("a translated string")),
                Some('\'') if !quoted => self.c_string(out)?,
                Some(c) if c.is_ascii_alphanumeric() || "_@*#?-!".contains(c) => {
                    self.next();
                    out.extend(['$', c]);
                }
                _ => out.push_str(if quoted { "\\$" } else { "'$'" }),
            }
            return Ok(());
        };
        self.lift(layer, out)
    }

    pub(super) fn backquotes(&mut self, out: &mut String) -> Result<(), Doubt> {
        let inside = self.take_while(|c| c != '`');
        self.next().ok_or(Doubt::Syntax)?;
        // What a backslash means here depends on the quotes around.
        if inside.contains('\\') {
            return Err(Doubt::Unsupported("a backslash between backquotes"));
        }
        let inside = self.deeper(|cutter| cutter.aside(inside, |inner| inner.commands(false)))?;
        self.lift(Layer::Output(inside), out)
    }

    fn arithmetic(&mut self) -> Result<Layer, Doubt> {
        let mut open = 0_usize;
        loop {
            match self.next().ok_or(Doubt::Syntax)? {
                '(' => open += 1,
                ')' if open > 0 => open -= 1,
                ')' => return self.eat(")").then_some(Layer::Number).ok_or(Doubt::Arithmetic),
                c if is_plain_arithmetic(c.encode_utf8(&mut [0; 4])) => {}
                _ => return Err(Doubt::Arithmetic),
            }
        }
    }

    /// Quotes in here mean different things by operator, by context and by version of bash.
    fn parameter(&mut self) -> Result<String, Doubt> {
        const ODD: Doubt = Doubt::Unsupported("quotes or brackets inside `${…}`");
        let is_odd = |c: char| "'\"`(){}<>\n".contains(c);
        let mut out = String::from("${");
        loop {
            match self.next().ok_or(Doubt::Syntax)? {
                '}' => break,
                '$' => self.dollar(true, &mut out)?,
                '\\' => {
                    let escaped = self.next().filter(|c| !is_odd(*c) && !"$\\".contains(*c));
                    out.extend(['\\', escaped.ok_or(ODD)?]);
                }
                c if is_odd(c) => return Err(ODD),
                c => out.push(c),
            }
            if out.len() > PARAMETER_BYTES {
                return Err(Doubt::TooLarge("bytes inside `${…}`"));
            }
        }
        if out.matches('[').count() > 3 { Err(ODD) } else { Ok(out + "}") }
    }

    /// Rewrites `$'…'` in plain quotes.
    fn c_string(&mut self, out: &mut String) -> Result<(), Doubt> {
        const ODD: Doubt = Doubt::Unsupported("an unusual escape in `$'…'`");
        self.next();
        out.push('\'');
        loop {
            let c = match self.next().ok_or(Doubt::Syntax)? {
                '\'' => break,
                '\\' if self.rest.starts_with(|c: char| c.is_digit(8)) => {
                    self.code(8, 3).ok_or(ODD)?
                }
                '\\' => match self.next().ok_or(Doubt::Syntax)? {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    'e' | 'E' => '\x1b',
                    'x' => self.code(16, 2).ok_or(ODD)?,
                    c @ ('\\' | '\'' | '"' | '?') => c,
                    _ => return Err(ODD),
                },
                c => c,
            };
            if c == '\'' { out.push_str("'\\''") } else { out.push(c) }
        }
        out.push('\'');
        Ok(())
    }

    /// A character by its number. A NUL would end the word, and a high byte is not a character.
    fn code(&mut self, radix: u32, most: usize) -> Option<char> {
        let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        u8::from_str_radix(digits, radix)
            .ok()
            .filter(|code| (2..127).contains(code))
            .map(char::from)
    }
}
