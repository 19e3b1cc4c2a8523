//! One word, after its quotes are removed.

use brush_parser::word::{
    Parameter, ParameterExpr as Expr, ParameterTransformOp, SpecialParameter, WordPiece,
    WordPieceWithSource,
};

use super::expansion::is_plain_arithmetic;
use super::layers::Layer;
use super::walk::Walker;
use super::{Doubt, grammar, is_digits};

/// What is known of a word before the line runs.
#[derive(Debug, Default, Clone)]
pub(super) struct Word {
    /// Its text, less its expansions. It starts with `~` only for the home folder.
    pub(super) text: String,
    /// Where in the text the first expansion or pattern is, if it has one.
    open_at: Option<usize>,
    /// Whether an expansion can make any words at all of it.
    pub(super) splits: bool,
    /// Whether it has unquoted wildcards.
    pub(super) has_wildcards: bool,
    /// Whether it has unquoted braces that expand.
    pub(super) has_braces: bool,
    /// Whether some expansion in it can give more than digits.
    has_text: bool,
    /// How many expansions and wildcards it has.
    pub(super) expansions: usize,
    /// Whether one of them is a process substitution.
    pub(super) is_pipe: bool,
    /// Where its first unquoted `[` is.
    pub(super) bracket: Option<usize>,
    /// Where its first unquoted `{` is, and whether a `,` or `..` has followed.
    brace: Option<(usize, bool)>,
}

impl Word {
    /// Its text, if that is all there is to it.
    pub(super) fn exact(&self) -> Option<&str> {
        self.open_at.is_none().then_some(&self.text)
    }

    /// What it is sure to start with.
    pub(super) fn start(&self) -> &str {
        self.open_at.and_then(|at| self.text.get(..at)).unwrap_or(&self.text)
    }

    /// Whether it, or a word that it expands to, could be this.
    pub(super) fn may_be(&self, text: &str) -> bool {
        self.exact().map_or(self.splits || text.starts_with(self.start()), |exact| exact == text)
    }

    pub(super) fn may_be_several(&self) -> bool {
        self.splits || self.has_wildcards || self.has_braces
    }

    pub(super) fn is_number(&self) -> bool {
        let digits = self.text.strip_prefix('-').unwrap_or(&self.text);
        !self.has_text && (digits.is_empty() || is_digits(digits))
    }

    fn open(&mut self, at: usize) {
        self.expansions += 1;
        self.open_at = Some(self.open_at.map_or(at, |open| open.min(at)));
    }

    fn unknown(&mut self, splits: bool) {
        self.open(self.text.len());
        (self.has_text, self.splits) = (true, self.splits || splits);
    }

    fn quoted(&mut self, text: &str) {
        if self.text.is_empty() && text.starts_with('~') {
            self.text.push_str("./");
        }
        self.text.push_str(text);
    }

    /// `is_all` says that nothing else is in the word.
    fn bare(&mut self, text: &str, is_first: bool, is_all: bool) {
        let is_home = is_first && (text.starts_with("~/") || text == "~" && is_all);
        for c in text.chars() {
            let at = self.text.len();
            match (c, self.brace, self.bracket) {
                ('~', ..) if at == 0 && is_home => {}
                ('~', ..) if at == 0 || self.text.ends_with(['=', ':']) => self.unknown(false),
                ('*' | '?', ..) => {
                    self.has_wildcards = true;
                    self.open(at);
                }
                ('[', _, None) => self.bracket = Some(at),
                (']', _, Some(start)) => {
                    self.has_wildcards = true;
                    self.open(start);
                }
                ('{', None, _) => self.brace = Some((at, false)),
                (',', Some((start, _)), _) => self.brace = Some((start, true)),
                ('.', Some((start, _)), _) if self.text.ends_with('.') => {
                    self.brace = Some((start, true));
                }
                ('}', Some((start, true)), _) => {
                    self.has_braces = true;
                    self.open(start);
                }
                _ => {}
            }
            self.text.push(c);
        }
    }
}

impl Walker {
    /// Reads a word, and everything that expanding it would run.
    pub(super) fn word(&mut self, text: &str) -> Result<Word, Doubt> {
        let mut word = Word::default();
        if text.contains(['\'', '"', '\\', '$', '`']) {
            self.pieces(&grammar::pieces(text)?, false, &mut word)?;
        } else {
            word.bare(text, true, true);
        }
        Ok(word)
    }

    fn pieces(
        &mut self,
        pieces: &[WordPieceWithSource],
        quoted: bool,
        word: &mut Word,
    ) -> Result<(), Doubt> {
        for WordPieceWithSource { piece, start_index, .. } in pieces {
            match piece {
                WordPiece::Text(text) if !quoted => {
                    word.bare(text, *start_index == 0, pieces.len() == 1);
                }
                WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => word.quoted(text),
                WordPiece::EscapeSequence(text) => word.quoted(text.get(1..).unwrap_or_default()),
                WordPiece::DoubleQuotedSequence(inner) => self.pieces(inner, true, word)?,
                WordPiece::ParameterExpansion(expr) => self.parameter(expr, quoted, word)?,
                WordPiece::CommandSubstitution(number) => self.layer(number, quoted, word)?,
                // Cutting leaves none of these, so the grammar has read the word some other way.
                WordPiece::AnsiCQuotedText(_)
                | WordPiece::GettextDoubleQuotedSequence(_)
                | WordPiece::TildeExpansion(_)
                | WordPiece::BackquotedCommandSubstitution(_)
                | WordPiece::ArithmeticExpression(_) => return Err(Doubt::Syntax),
            }
        }
        Ok(())
    }

    fn layer(&mut self, number: &str, quoted: bool, word: &mut Word) -> Result<(), Doubt> {
        let layer = number.parse().ok().and_then(|at: usize| self.layers.get_mut(at)?.take());
        match layer.ok_or(Doubt::Syntax)? {
            Layer::Output(text) => {
                self.apart(|walker| walker.program(&text))?;
                word.unknown(!quoted);
            }
            Layer::Pipe(text) => {
                self.apart(|walker| walker.program(&text))?;
                word.is_pipe = true;
                word.unknown(false);
            }
            Layer::Parameter(text) => match grammar::pieces(&text)?.as_slice() {
                [WordPieceWithSource { piece: WordPiece::ParameterExpansion(expr), .. }] => {
                    self.parameter(expr, quoted, word)?;
                }
                _ => return Err(Doubt::Syntax),
            },
            Layer::Document(text) => drop(self.word(&text)?),
            Layer::Number => word.open(word.text.len()),
        }
        Ok(())
    }

    fn parameter(&mut self, expr: &Expr, quoted: bool, word: &mut Word) -> Result<(), Doubt> {
        const EVALUATES: Doubt =
            Doubt::Unsupported("an expansion that evaluates a variable's value");
        let (parameter, indirect, inner) = match expr {
            Expr::Parameter { parameter, indirect }
            | Expr::ParameterLength { parameter, indirect } => (parameter, indirect, [None; 2]),
            Expr::UseDefaultValues { parameter, indirect, default_value: inner, .. }
            | Expr::AssignDefaultValues { parameter, indirect, default_value: inner, .. }
            | Expr::IndicateErrorIfNullOrUnset {
                parameter, indirect, error_message: inner, ..
            }
            | Expr::UseAlternativeValue { parameter, indirect, alternative_value: inner, .. }
            | Expr::RemoveSmallestSuffixPattern { parameter, indirect, pattern: inner }
            | Expr::RemoveLargestSuffixPattern { parameter, indirect, pattern: inner }
            | Expr::RemoveSmallestPrefixPattern { parameter, indirect, pattern: inner }
            | Expr::RemoveLargestPrefixPattern { parameter, indirect, pattern: inner }
            | Expr::UppercaseFirstChar { parameter, indirect, pattern: inner }
            | Expr::UppercasePattern { parameter, indirect, pattern: inner }
            | Expr::LowercaseFirstChar { parameter, indirect, pattern: inner }
            | Expr::LowercasePattern { parameter, indirect, pattern: inner } => {
                (parameter, indirect, [inner.as_ref(), None])
            }
            Expr::ReplaceSubstring { parameter, indirect, pattern, replacement, .. } => {
                (parameter, indirect, [Some(pattern), replacement.as_ref()])
            }
            Expr::Substring { parameter, indirect, offset, length } => {
                // To zsh, `${PATH::=1}` is an assignment.
                let is_plain = |text: &str| is_plain_arithmetic(text) && !text.starts_with('=');
                if !length.iter().chain([offset]).all(|part| is_plain(&part.value)) {
                    return Err(Doubt::Arithmetic);
                }
                (parameter, indirect, [None; 2])
            }
            Expr::Transform { op: ParameterTransformOp::PromptExpand, .. }
            | Expr::VariableNames { .. }
            | Expr::MemberKeys { .. } => return Err(EVALUATES),
            Expr::Transform { parameter, indirect, .. } => (parameter, indirect, [None; 2]),
        };
        match (expr, parameter) {
            _ if *indirect => return Err(EVALUATES),
            (_, Parameter::NamedWithIndex { index, .. }) if !is_plain_arithmetic(index) => {
                return Err(Doubt::Arithmetic);
            }
            (Expr::AssignDefaultValues { .. }, Parameter::Named(name)) => self.set(name),
            (Expr::AssignDefaultValues { .. }, _) => return Err(EVALUATES),
            (Expr::Parameter { .. }, _) => {}
            // To zsh, `${#-[a]}` is the length of `$-` with a subscript.
            (_, Parameter::Special(SpecialParameter::PositionalParameterCount)) => {
                return Err(EVALUATES);
            }
            _ => {}
        }
        let mut splits = !quoted;
        for text in inner.into_iter().flatten() {
            let value = self.word(text)?;
            // `"${x:-$@}"` is several words.
            splits |= value.splits;
            self.mention(&value);
        }
        let is_first = word.text.is_empty() && word.open_at.is_none();
        match (expr, parameter) {
            (Expr::ParameterLength { .. }, _)
            | (
                Expr::Parameter { .. },
                Parameter::Special(
                    SpecialParameter::LastExitStatus
                    | SpecialParameter::PositionalParameterCount
                    | SpecialParameter::LastBackgroundProcessId,
                ),
            ) => word.open(word.text.len()),
            (
                _,
                Parameter::NamedWithAllIndices { .. }
                | Parameter::Special(SpecialParameter::AllPositionalParameters { .. }),
            ) => word.unknown(true),
            // The word stays unknown, but a boundary should see where it most likely leads.
            (Expr::Parameter { .. }, Parameter::Named(name)) if is_first => {
                word.unknown(splits);
                word.text.extend(
                    [("HOME", '~'), ("PWD", '.')]
                        .into_iter()
                        .find_map(|(variable, folder)| (name == variable).then_some(folder)),
                );
            }
            _ => word.unknown(splits),
        }
        Ok(())
    }
}
