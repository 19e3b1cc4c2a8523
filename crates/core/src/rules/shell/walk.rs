//! Going through a parsed line in the order that bash would.

use brush_parser::ast::{
    self, AndOr, AssignmentName, AssignmentValue, BinaryPredicate, Command,
    CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList, ExtendedTestExpr,
    UnaryPredicate,
};

use super::layers::{self, Layer};
use super::mentions::Mentions;
use super::place::Place;
use super::redirect::Streams;
use super::word::Word;
use super::{Doubt, Line, grammar, is_name};

/// Reads a line, and keeps up to this many bytes of its words.
pub(super) fn line(text: &str, room: usize) -> Line {
    let mut walker = Walker::default();
    walker.line.mentions = Mentions::within(room);
    match walker.whole(text) {
        Ok(()) => walker.line,
        Err(doubt) => {
            let mentions = walker.line.mentions.roughly(text, room);
            Line { mentions, doubt: Some(doubt), ..Line::default() }
        }
    }
}

/// An `Err` from its methods ends the reading. [`Walker::doubt`] lets it go on, so that boundaries
/// still see the other words.
#[derive(Default)]
pub(super) struct Walker {
    /// Each is taken when its place in the line is reached.
    pub(super) layers: Vec<Option<Layer>>,
    pub(super) line: Line,
    pub(super) place: Place,
    pub(super) streams: Streams,
    cost: grammar::Cost,
}

impl Walker {
    fn whole(&mut self, text: &str) -> Result<(), Doubt> {
        let (text, layers) = layers::cut(text)?;
        self.layers = layers.into_iter().map(Some).collect();
        self.program(&text)?;
        // A layer that the grammar passed over is one that bash might still run.
        if self.layers.iter().any(Option::is_some) {
            return Err(Doubt::Syntax);
        }
        self.check_redirects();
        Ok(())
    }

    pub(super) fn doubt(&mut self, doubt: Doubt) {
        self.line.doubt.get_or_insert(doubt);
    }

    pub(super) fn mention(&mut self, word: &Word) {
        self.line.mentions.add(word, &self.place.folders);
    }

    /// Reads what runs in a subshell, whose `cd` does not outlast it.
    pub(super) fn apart(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), Doubt>,
    ) -> Result<(), Doubt> {
        let place = self.place.clone();
        read(self)?;
        self.place = place;
        Ok(())
    }

    pub(super) fn program(&mut self, text: &str) -> Result<(), Doubt> {
        let program = grammar::program(text, &mut self.cost)?;
        program.complete_commands.iter().try_for_each(|list| self.list(list))
    }

    fn list(&mut self, list: &CompoundList) -> Result<(), Doubt> {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let further = chain.additional.iter().map(|(AndOr::And(next) | AndOr::Or(next))| next);
            for pipeline in std::iter::once(&chain.first).chain(further) {
                pipeline.seq.iter().try_for_each(|command| self.command(command))?;
            }
        }
        Ok(())
    }

    fn command(&mut self, command: &Command) -> Result<(), Doubt> {
        if let Command::Compound(_, Some(redirects)) | Command::ExtendedTest(_, Some(redirects)) =
            command
        {
            redirects.0.iter().try_for_each(|redirect| self.redirect(redirect))?;
        }
        match command {
            Command::Simple(simple) => self.simple(simple),
            Command::Compound(compound, _) => self.compound(compound),
            Command::ExtendedTest(test, _) => self.test(&test.expr),
            Command::Function(_) => Err(Doubt::Unsupported("a function")),
        }
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Result<(), Doubt> {
        match compound {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.apart(|walker| walker.list(&subshell.list)),
            CompoundCommand::IfClause(clause) => {
                let elses = clause.elses.iter().flatten();
                let elses = elses.flat_map(|other| other.condition.iter().chain([&other.body]));
                let mut lists = [&clause.condition, &clause.then].into_iter().chain(elses);
                lists.try_for_each(|list| self.list(list))
            }
            CompoundCommand::CaseClause(clause) => {
                self.word(&clause.value.value)?;
                clause.cases.iter().try_for_each(|arm| {
                    arm.patterns.iter().try_for_each(|word| self.word(&word.value).map(drop))?;
                    arm.cmd.iter().try_for_each(|list| self.list(list))
                })
            }
            CompoundCommand::ForClause(clause) => {
                for value in clause.values.iter().flatten() {
                    self.argument(&value.value)?;
                }
                self.bind(&clause.variable_name);
                self.repeated(&[&clause.body.list])
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.repeated(&[&clause.0, &clause.1.list])
            }
            CompoundCommand::Arithmetic(_) | CompoundCommand::ArithmeticForClause(_) => {
                Err(Doubt::Arithmetic)
            }
            CompoundCommand::Coprocess(_) => Err(Doubt::Unsupported("a coprocess")),
        }
    }

    /// In a loop, what stands before a `cd` also runs after it.
    fn repeated(&mut self, lists: &[&CompoundList]) -> Result<(), Doubt> {
        let (before, folders) = (self.line.writes.len(), self.place.folders.clone());
        lists.iter().try_for_each(|list| self.list(list))?;
        if folders != self.place.folders {
            self.line.mentions.again(&self.place.folders);
        }
        let relative = self.line.writes.iter().skip(before).find(|path| path.starts_with("./"));
        if let Some(path) = relative.filter(|_| self.place.moved) {
            self.doubt(Doubt::Moved(path.clone()));
        }
        Ok(())
    }

    fn test(&mut self, test: &ExtendedTestExpr) -> Result<(), Doubt> {
        match test {
            // The grammar takes this for an operand, and the commands after it for more tests.
            ExtendedTestExpr::UnaryTest(_, word)
            | ExtendedTestExpr::BinaryTest(_, word, _)
            | ExtendedTestExpr::BinaryTest(_, _, word)
                if word.value == "]]" =>
            {
                return Err(Doubt::Syntax);
            }
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left)?;
                self.test(right)?;
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.test(inner)?;
            }
            ExtendedTestExpr::UnaryTest(predicate, word) => {
                let word = self.argument(&word.value)?;
                let is_plain = match predicate {
                    UnaryPredicate::ShellVariableIsSetAndAssigned => {
                        word.exact().is_some_and(is_name)
                    }
                    UnaryPredicate::FdIsOpenTerminal => word.is_number(),
                    _ => true,
                };
                if !is_plain {
                    self.doubt(Doubt::Arithmetic);
                }
            }
            ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                let sides = [self.word(&left.value)?, self.word(&right.value)?];
                let is_arithmetic = matches!(
                    predicate,
                    BinaryPredicate::ArithmeticEqualTo
                        | BinaryPredicate::ArithmeticNotEqualTo
                        | BinaryPredicate::ArithmeticLessThan
                        | BinaryPredicate::ArithmeticLessThanOrEqualTo
                        | BinaryPredicate::ArithmeticGreaterThan
                        | BinaryPredicate::ArithmeticGreaterThanOrEqualTo
                );
                if is_arithmetic && !sides.iter().all(Word::is_number) {
                    self.doubt(Doubt::Arithmetic);
                }
            }
        }
        Ok(())
    }

    pub(super) fn argument(&mut self, text: &str) -> Result<Word, Doubt> {
        let word = self.word(text)?;
        self.mention(&word);
        Ok(word)
    }

    fn simple(&mut self, command: &ast::SimpleCommand) -> Result<(), Doubt> {
        let name = command.word_or_name.as_ref().map(|name| name.value.as_str());
        let mut words = Vec::from_iter(name.map(|name| self.argument(name)).transpose()?);
        let before = command.prefix.iter().flat_map(|items| &items.0).map(|item| (item, true));
        let after = command.suffix.iter().flat_map(|items| &items.0).map(|item| (item, false));
        let mut ends_in_sh = false;
        for (item, is_before) in before.chain(after) {
            let word = match item {
                Item::IoRedirect(redirect) => {
                    ends_in_sh |= matches!(redirect, ast::IoRedirect::OutputAndError(..));
                    self.redirect(redirect)?;
                    continue;
                }
                Item::AssignmentWord(
                    ast::Assignment { value: AssignmentValue::Array(_), .. },
                    _,
                )
                | Item::ProcessSubstitution(..) => return Err(Doubt::Syntax),
                Item::AssignmentWord(assignment, word) if is_before => {
                    self.argument(&word.value)?;
                    match &assignment.name {
                        // `IFS= read` changes only how that command splits its input.
                        AssignmentName::VariableName(variable)
                            if variable == "IFS" && name == Some("read") => {}
                        AssignmentName::VariableName(variable) => self.set(variable),
                        AssignmentName::ArrayElementName(..) => self.doubt(Doubt::Arithmetic),
                    }
                    continue;
                }
                Item::AssignmentWord(_, word) if name == Some("export") => {
                    let mut word = self.argument(&word.value)?;
                    word.splits = false;
                    word
                }
                Item::AssignmentWord(_, word) | Item::Word(word) => self.argument(&word.value)?,
            };
            words.push(word);
            // To a plain `sh`, `a &>file b` is `a &` and then the command `b`.
            if ends_in_sh {
                self.doubt(Doubt::Unsupported("an argument after `&>`"));
            }
        }
        self.run(words);
        Ok(())
    }
}
