//! Cutting a line into layers that hold no nesting, in one pass.
//!
//! Each substitution, `${…}` and here-document becomes a layer, and leaves `$(N)` in its place.
//! Comments and line continuations go. A cut in the wrong place leaves a layer that does not parse.

use super::heredoc::Heredoc;
use super::{Doubt, is_digits};
use crate::limits;

/// One level of a line.
#[derive(Debug)]
pub(super) enum Layer {
    /// The inside of `$(…)` or of backquotes.
    Output(String),
    /// The inside of `<(…)` or `>(…)`.
    Pipe(String),
    /// A whole `${…}`.
    Parameter(String),
    /// The expansions in a here-document, as one word.
    Document(String),
    /// `$$`, or arithmetic on plain numbers.
    Number,
}

/// The outermost text, and the layers that it refers to by position.
pub(super) fn cut(line: &str) -> Result<(String, Vec<Layer>), Doubt> {
    if line.len() > limits::SHELL_BYTES {
        return Err(Doubt::TooLarge("bytes"));
    }
    // Bash marks quoting with the last two inside its own strings.
    if line.contains(['\0', '\x01', '\x7f']) {
        return Err(Doubt::Unsupported("a control character"));
    }
    let mut cutter = Cutter { rest: line, layers: Vec::new(), depth: 0, bytes: 0, waiting: false };
    let text = cutter.commands(false)?;
    cutter.count(&text)?;
    Ok((text, cutter.layers))
}

pub(super) struct Cutter<'a> {
    pub(super) rest: &'a str,
    pub(super) layers: Vec<Layer>,
    pub(super) depth: usize,
    /// How much text the grammar will be given.
    bytes: usize,
    /// Whether an outer layer has a here-document whose body is yet to come.
    waiting: bool,
}

impl Cutter<'_> {
    /// Reads commands to the end of the text or, if `enclosed`, to their closing parenthesis.
    pub(super) fn commands(&mut self, enclosed: bool) -> Result<String, Doubt> {
        let (mut out, mut heredocs) = (String::new(), Vec::<Heredoc>::new());
        let (mut parentheses, mut brackets, outer_waits) = (0_usize, 0_usize, self.waiting);
        // Where in `out` the current word began.
        let (mut word, mut braces) = (None, Braces::default());
        loop {
            self.waiting = outer_waits || !heredocs.is_empty();
            let (at, before) = (out.len(), out.chars().next_back().filter(|_| word.is_none()));
            let Some(c) = self.next() else {
                return if enclosed || !heredocs.is_empty() { Err(Doubt::Syntax) } else { Ok(out) };
            };
            match c {
                '\\' if self.eat("\n") => {
                    if matches!(before, Some('<' | '>' | '(')) || enclosed && at == 0 {
                        return Err(Doubt::Unsupported("a line break inside an operator"));
                    }
                    continue;
                }
                '#' if word.is_none() => {
                    if !matches!(before, None | Some(' ' | '\t' | '\n' | ';')) {
                        return Err(Doubt::Unsupported("a `#` straight after an operator"));
                    }
                    self.take_while(|c| c != '\n');
                    continue;
                }
                '<' if is_range(self.rest) => {
                    return Err(Doubt::Unsupported("`<->`, which is a pattern in zsh"));
                }
                '<' | '>' if !matches!(before, Some('<' | '>' | '&')) && self.eat("(") => {
                    let inside = self.deeper(|cutter| cutter.commands(true))?;
                    self.lift(Layer::Pipe(inside), &mut out)?;
                }
                '(' if word.is_some() => {
                    return Err(Doubt::Unsupported("a function, an array or an extended pattern"));
                }
                ')' if enclosed && parentheses == 0 => {
                    return if heredocs.is_empty() { Ok(out) } else { Err(Doubt::Syntax) };
                }
                // Bash 5.2 prints a substitution and parses it again, and can lose a separator.
                ';' if enclosed && !heredocs.is_empty() => return Err(Heredoc::CROWDED),
                '\n' if outer_waits => return Err(Heredoc::CROWDED),
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>' => {
                    if let (Some(start), '<' | '>') = (word, c) {
                        descriptor(out.get(start..).unwrap_or_default())?;
                    }
                    (word, brackets) = (None, 0);
                    braces.after_operator(c);
                    out.push(c);
                    match c {
                        '(' => parentheses += 1,
                        ')' => parentheses = parentheses.saturating_sub(1),
                        '<' if self.eat("<<") => out.push_str("<<"),
                        '<' if self.eat("<") => heredocs.push(self.heredoc(&mut out)?),
                        '\n' => self.bodies(std::mem::take(&mut heredocs), enclosed)?,
                        _ => {}
                    }
                    continue;
                }
                '\\' => match self.next().ok_or(Doubt::Syntax)? {
                    // The grammar would take `\$'` for the start of `$'…'`.
                    '$' => out.push_str("'$'"),
                    escaped => out.extend(['\\', escaped]),
                },
                '\'' => {
                    out.extend(["'", self.take_while(|c| c != '\''), "'"]);
                    self.next().ok_or(Doubt::Syntax)?;
                }
                '"' => self.double_quotes(&mut out)?,
                '`' => self.backquotes(&mut out)?,
                '$' => self.dollar(false, &mut out)?,
                _ => {
                    // The grammar recurses on each `[`, looking for an array's subscript.
                    brackets = (brackets + usize::from(c == '[')).saturating_sub((c == ']').into());
                    if brackets > 2 {
                        return Err(Doubt::TooLarge("levels of brackets"));
                    }
                    out.push(c);
                }
            }
            braces.after_text(c, word.is_none())?;
            word.get_or_insert(at);
        }
    }

    fn double_quotes(&mut self, out: &mut String) -> Result<(), Doubt> {
        out.push('"');
        loop {
            match self.next().ok_or(Doubt::Syntax)? {
                '"' => break,
                '\\' if self.eat("\n") => {}
                '\\' => out.extend(['\\', self.next().ok_or(Doubt::Syntax)?]),
                '`' => self.backquotes(out)?,
                '$' => self.dollar(true, out)?,
                c => out.push(c),
            }
        }
        out.push('"');
        Ok(())
    }

    /// Keeps a layer, and writes what stands for it.
    pub(super) fn lift(&mut self, layer: Layer, out: &mut String) -> Result<(), Doubt> {
        if self.layers.len() >= limits::SHELL_EXPANSIONS {
            return Err(Doubt::TooLarge("expansions"));
        }
        if let Layer::Output(text) | Layer::Pipe(text) | Layer::Parameter(text) = &layer {
            self.count(text)?;
        }
        out.push_str(&format!("$({})", self.layers.len()));
        self.layers.push(layer);
        Ok(())
    }

    fn count(&mut self, text: &str) -> Result<(), Doubt> {
        self.bytes += text.len();
        (self.bytes <= limits::SHELL_CODE_BYTES).then_some(()).ok_or(Doubt::TooLarge("bytes"))
    }

    pub(super) fn deeper<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Doubt>,
    ) -> Result<T, Doubt> {
        if self.depth >= limits::SHELL_DEPTH {
            return Err(Doubt::TooLarge("levels of substitution"));
        }
        self.depth += 1;
        let read = read(self);
        self.depth -= 1;
        read
    }

    /// Reads a text that bash takes out of the line before it looks inside.
    pub(super) fn aside<T>(
        &mut self,
        text: &str,
        read: impl FnOnce(&mut Cutter<'_>) -> Result<T, Doubt>,
    ) -> Result<T, Doubt> {
        let layers = std::mem::take(&mut self.layers);
        let mut inner =
            Cutter { rest: text, layers, depth: self.depth, bytes: self.bytes, waiting: false };
        let read = read(&mut inner);
        (self.layers, self.bytes) = (inner.layers, inner.bytes);
        read
    }
}

impl<'a> Cutter<'a> {
    pub(super) fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    pub(super) fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !holds(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

/// Where unquoted braces stand. In zsh a `}` ends a group even after a command's words, and what bash takes
/// for further words is then run.
#[derive(Default)]
struct Braces {
    has_group: bool,
    is_in_command: bool,
    /// How many are open in the current word.
    open: usize,
    /// Whether that word is so far only a `{`.
    is_lone: bool,
}

impl Braces {
    fn after_operator(&mut self, c: char) {
        self.has_group |= self.is_lone;
        (self.open, self.is_lone) = (0, false);
        self.is_in_command = "<>".contains(c) || self.is_in_command && " \t".contains(c);
    }

    fn after_text(&mut self, c: char, starts_word: bool) -> Result<(), Doubt> {
        match c {
            '}' if self.open > 0 => self.open -= 1,
            '}' if !self.is_in_command => return Ok(()),
            '}' if self.has_group => return Err(Doubt::Unsupported("a `}` with no `;` before it")),
            '{' => self.open += 1,
            _ => {}
        }
        (self.is_in_command, self.is_lone) = (true, c == '{' && starts_word);
        Ok(())
    }
}

/// Whether the text after a `<` is like `1-9>`.
fn is_range(rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = rest.trim_start_matches(is_digit).strip_prefix('-');
    rest.is_some_and(|rest| rest.trim_start_matches(is_digit).starts_with('>'))
}

/// Checks a word that touches a redirect's operator.
fn descriptor(word: &str) -> Result<(), Doubt> {
    // `{name}>file` sets the variable, and the grammar panics on a number that overflows.
    if word.len() > 2 && word.starts_with('{') && word.ends_with('}')
        || is_digits(word) && word.len() > 1
    {
        return Err(Doubt::Unsupported("a descriptor that is not one digit"));
    }
    Ok(())
}
