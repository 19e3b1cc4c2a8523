//! Commands that act on the shell itself. Listing one does not make it safe to read past.

use super::walk::Walker;
use super::word::Word;
use super::{Doubt, is_name};

/// These run text, evaluate subscripts, or change what a later word means.
pub(super) const OPAQUE: [&str; 28] = [
    "alias",
    "autoload",
    "bind",
    "compgen",
    "complete",
    "declare",
    "emulate",
    "enable",
    "eval",
    "fc",
    "float",
    "functions",
    "getopts",
    "hash",
    "history",
    "integer",
    "let",
    "local",
    "mapfile",
    "print",
    "readarray",
    "readonly",
    "setopt",
    "shopt",
    "trap",
    "typeset",
    "unsetopt",
    "zmodload",
];
/// Bash evaluates these when they are set or used, or reads lines differently for them. So it does
/// with some names that start with `BASH`.
const OBEYED: [&str; 15] = [
    "GLOBIGNORE",
    "HISTCMD",
    "LINENO",
    "MAILCHECK",
    "OPTIND",
    "POSIXLY_CORRECT",
    "PROMPT_COMMAND",
    "PS0",
    "PS1",
    "PS2",
    "PS4",
    "RANDOM",
    "SECONDS",
    "SHELLOPTS",
    "SRANDOM",
];
/// The same for zsh, to which most of these are numbers, and so arithmetic.
const OBEYED_BY_ZSH: &str = "COLUMNS EGID ERRNO EUID FUNCNEST GID HISTSIZE KEYTIMEOUT LINES LISTMAX LOGCHECK NULLCMD \
    PROMPT4 READNULLCMD SAVEHIST SHLVL STTY TRY_BLOCK_ERROR TRY_BLOCK_INTERRUPT UID ZLE_RPROMPT_INDENT";
const COMPARISONS: [&str; 9] = ["-ef", "-eq", "-ge", "-gt", "-le", "-lt", "-ne", "-nt", "-ot"];
/// Lower-case variables that steer a shell.
const STEERING: [&str; 5] = ["cdpath", "fpath", "histchars", "manpath", "path"];
const HARMLESS_OPTIONS: [&str; 6] =
    ["errexit", "noclobber", "noglob", "nounset", "pipefail", "xtrace"];
/// How many of `command`, `builtin`, `exec` and `time` may stand before a command.
const WRAPPERS: usize = 4;

/// Whether a rule could ever let a line set this variable.
pub(super) fn is_settable(name: &str) -> bool {
    let mut obeyed = OBEYED.into_iter().chain(OBEYED_BY_ZSH.split(' '));
    is_name(name) && !obeyed.any(|own| own == name) && !name.starts_with("BASH")
}

impl Walker {
    /// Notes a command, and the one that it runs if it is a builtin that does.
    pub(super) fn run(&mut self, mut words: Vec<Word>) {
        for _ in 0..=WRAPPERS {
            let Some((name, arguments)) = words.split_first() else { return };
            // Where a command starts, bash reads `a[` to its `]`, across spaces and comments.
            let Some(name) = name.exact().filter(|text| name.bracket.is_none() || *text == "[")
            else {
                return self.doubt(Doubt::ComputedName);
            };
            let inner = self.builtin(name, arguments).map(<[Word]>::to_vec);
            if inner.is_none() {
                self.doubt(Doubt::Builtin(name.into()));
            }
            self.line.commands.push(std::mem::replace(&mut words, inner.unwrap_or_default()));
        }
        if !words.is_empty() {
            self.doubt(Doubt::TooLarge("builtins before one command"));
        }
    }

    pub(super) fn set(&mut self, name: &str) {
        if !is_settable(name) {
            self.doubt(Doubt::Setting(crate::text::shorten(name, 80).into_owned()));
        }
        self.line.variables.push(name.into());
    }

    /// Notes the variable of a `for` or a `read`. Neither exports it, so it reaches a program only if
    /// it is in the environment already, and names like `f` and `line` are not.
    pub(super) fn bind(&mut self, name: &str) {
        let is_own = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
        if !(is_own && is_name(name) || name == "_") || STEERING.contains(&name) {
            self.set(name);
        }
    }

    /// The words of a further command that this one runs, or `None` if its effect is unknown.
    fn builtin<'w>(&mut self, name: &str, arguments: &'w [Word]) -> Option<&'w [Word]> {
        let first = arguments.first();
        let known = match name {
            "command" if matches!(first.and_then(Word::exact), Some("-v" | "-V")) => true,
            "command" | "builtin" | "exec" | "time" => {
                let (_, inner) = options(arguments, &["-p", "--"]);
                let is_option = |word: &Word| word.text.starts_with('-');
                return (!inner.first().is_some_and(is_option)).then_some(inner);
            }
            "cd" | "pushd" | "popd" => {
                self.enter(arguments);
                true
            }
            "source" | "." => {
                self.place.moved = true;
                let is_file = |file: &str| {
                    let mut names = file.split('/');
                    !file.starts_with('-') && !names.any(|name| name == "dev" || name == "proc")
                };
                first.and_then(Word::exact).is_some_and(is_file)
            }
            "export" => options(arguments, &["-p", "-n", "--"]).1.iter().all(|word| {
                let name = word.start().split_once('=').map(|(name, _)| name).or(word.exact());
                let name = name.map(|name| name.strip_suffix('+').unwrap_or(name));
                name.filter(|name| is_name(name) && !word.splits)
                    .map(|name| self.set(name))
                    .is_some()
            }),
            "unset" => options(arguments, &["-v", "-f", "--"]).1.iter().all(|word| {
                word.exact().filter(|name| is_name(name)).map(|name| self.set(name)).is_some()
            }),
            "read" => self.read_into(arguments).is_some(),
            "printf" => only_prints(arguments),
            "test" => only_tests(arguments),
            "[" => only_tests(arguments.split_last().map_or(&[], |(_, inside)| inside)),
            // To zsh, a builtin's number is arithmetic.
            "break" | "bye" | "continue" | "exit" | "logout" | "return" | "shift" => {
                arguments.iter().all(Word::is_number)
            }
            "set" => only_tightens(arguments),
            // `wait -p` sets a variable, and `jobs -x` runs a command.
            "wait" | "jobs" => arguments.iter().all(|word| {
                word.is_number()
                    || word
                        .exact()
                        .is_some_and(|text| text.starts_with('%') || ["-l", "-n"].contains(&text))
            }),
            // The grammar takes the `--` of `time -- a` for a name.
            _ => !OPAQUE.contains(&name) && !name.starts_with('-'),
        };
        known.then_some(&[])
    }

    fn enter(&mut self, arguments: &[Word]) {
        let mut words = arguments.iter().map(|word| word.text.as_str()).peekable();
        let is_option = |word: &&str| word.starts_with('-') && *word != "-";
        while words.next_if(is_option).is_some_and(|option| option != "--") {}
        if !self.place.enter(words.next().unwrap_or("~")) {
            self.line.mentions.give_up();
        }
    }

    fn read_into(&mut self, arguments: &[Word]) -> Option<()> {
        // Zsh takes all for names after the first name, and after `-n`.
        let (mut words, mut is_at_names) = (arguments.iter().map(Word::exact), false);
        while let Some(word) = words.next() {
            let word = word?;
            match word {
                name if is_name(name) => self.bind(name),
                _ if is_at_names => return None,
                "-r" | "-s" => {}
                "-d" | "-p" | "-rd" | "-rp" => drop(words.next()??),
                "-n" | "-t" => drop(words.next()?.filter(|value| is_plain_number(value))?),
                _ => return None,
            }
            is_at_names |= word == "-n" || is_name(word);
        }
        Some(())
    }
}

/// The leading words that are among these, and the rest.
fn options<'w>(words: &'w [Word], known: &[&str]) -> (&'w [Word], &'w [Word]) {
    let is_known = |word: &&Word| word.exact().is_some_and(|text| known.contains(&text));
    words.split_at(words.iter().take_while(is_known).count())
}

fn is_plain_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || c == '.')
}

/// `printf` sets a variable with `-v` and with `%n`, and in zsh evaluates what it prints as a number.
fn only_prints(arguments: &[Word]) -> bool {
    let (dashes, arguments) = options(arguments, &["--"]);
    let Some((format, values)) = arguments.split_first() else { return true };
    let is_option = dashes.is_empty() && (format.start().starts_with("-v") || format.may_be("-v"));
    !is_option
        && format.exact().map_or(values.is_empty() && !format.may_be_several(), |text| {
            only_formats(text, values)
        })
}

fn only_formats(format: &str, values: &[Word]) -> bool {
    // In zsh, a `%` that is spelt by its code point starts a conversion.
    if !values.is_empty() && ["\\u", "\\U"].iter().any(|escape| format.contains(escape)) {
        return false;
    }
    // Whether each conversion takes a number, and whether the values go to them one by one.
    let (mut numeric, mut is_in_turn) = (Vec::new(), !values.iter().any(Word::may_be_several));
    for piece in format.split("%%").flat_map(|part| part.split('%').skip(1)) {
        let rest = piece.trim_start_matches(|c| "#'-+ 0123456789.*$hjlLtz".contains(c));
        let flags = piece.strip_suffix(rest).unwrap_or(piece);
        if rest.starts_with('n') {
            return false;
        }
        is_in_turn &= !flags.contains(['*', '$']) && !rest.is_empty();
        numeric.push(flags.contains('*') || !rest.starts_with(['s', 'b', 'c', 'q']));
    }
    // A backslash may hide a conversion from the count.
    is_in_turn &= !format.contains("\\%");
    let any = numeric.contains(&true);
    values.iter().zip(numeric.iter().cycle()).all(|(value, own)| {
        !(if is_in_turn { *own } else { any })
            || value.is_number()
            || value.exact().is_some_and(is_plain_number)
    })
}

/// `test -v 'a[$(…)]'` runs the substitution, and an unquoted expansion could supply both words.
fn only_tests(arguments: &[Word]) -> bool {
    // `$!` may be empty, and bring its neighbours together.
    let words = || arguments.iter().filter(|word| word.exact().is_some() || !word.is_number());
    let is_subscript = |word: &Word| word.exact().is_none_or(|text| text.contains('['));
    !arguments.iter().any(Word::may_be_several)
        && !may_evaluate_a_descriptor(arguments)
        && !words()
            .zip(words().skip(1))
            .any(|(first, next)| first.may_be("-v") && is_subscript(next))
}

/// In zsh the word after `-t` is arithmetic, even `-eq` unless an operand follows that.
fn may_evaluate_a_descriptor(arguments: &[Word]) -> bool {
    let has_group = arguments.iter().any(|word| word.exact() == Some("("));
    arguments.iter().zip(arguments.iter().skip(1)).zip(2_usize..).any(|((first, next), after)| {
        let has_operand = arguments.get(after).is_some_and(|own| !has_group || !own.may_be(")"));
        let is_inert = |text: &str| {
            !text.contains(|c: char| c.is_alphabetic() || "_$`".contains(c))
                || has_operand && COMPARISONS.contains(&text)
        };
        let before = after.checked_sub(3).and_then(|at| arguments.get(at)?.exact());
        let is_operand =
            matches!(before, Some("-d" | "-e" | "-f" | "-n" | "-r" | "-s" | "-x" | "-z"));
        !is_operand
            && first.may_be("-t")
            && !next.is_number()
            && !next.exact().is_some_and(is_inert)
    })
}

/// Other options make assignments of arguments, export variables, or expand history.
fn only_tightens(arguments: &[Word]) -> bool {
    arguments.iter().all(|word| {
        word.exact().is_some_and(|text| match text.strip_prefix(['-', '+']) {
            Some(letters) => letters.chars().all(|letter| "CEefouvx".contains(letter)),
            None => HARMLESS_OPTIONS.contains(&text),
        })
    })
}
