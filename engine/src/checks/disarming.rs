//! Telling lines that add to a file of tests from lines that disarm the tests around them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::code::{Code, Line, balance, closes, language_of};
use super::pattern;
use crate::lexer::{Language, is_in_word};

/// These match [`Line::code`], which has a space only between two words.
static SKIPS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?i-u)skip|xfail|expectedfailure|should_panic|\[ignore|@ignore|@disabled|assume(true|false|that)|\.todo\b",
        r"|^pending\b|pytestmark|__test__|collect_ignore|#!?\[cfg\((not|any|false)|//go:build|// \+build",
        r"|exit\(0?\)|(^|[;&|{ ])exit( 0)?($|[;}])|SystemExit|^(set\+e|trap|alias|exec|del) ?",
    ))
});
static MOCKS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)patch[.(]|mock\(|setattr\(|stub\(|spyOn\(|sys\.modules"));
static LEAVES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)(^|[;:{)])(return|continue|break|goto)\b|^(try|except|else|elif|catch)\b|recover\(")
});
/// What changes the whole run from any place.
static TAKES_OVER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\.only[.(]|^f(it|describe)\(|^func TestMain\(|^def (pytest_|load_tests\()"));
/// A definition that runs for the old tests too.
static HOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)autouse|^(async )?def (set_?up|tear_?down)|^(before|after)(each|all)?\(|^func init\(|@before")
});
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u)^(?:(?:pub(?:\(\w+\))?|export|async|unsafe|const|public|private|static|suspend) ?)*",
        r"(?:(?:def|class|fn|func|fun|function|void|mod|impl|struct|enum|trait|type|sub)\b ?(\w*)",
        r"|(?:it|test|describe|context|suite|specify|before\w*|after\w*|t\.Run|t\.test|TEST\w*|@test)(?:\.\w+)*[(\x22`]|(\w+)\(\)\{)",
    ))
});
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)^(?:(?:let|var|const|mut|local|export) )*(\w+)((?:\.\w+)*)(?::[\w\[\]<>,.|]*)?=($|[\x00-\x3c\x3f-\x7f])",
    )
});

/// Whether some code ends, skips or deceives the test that it stands in.
pub fn stops_a_test(code: &str) -> bool {
    SKIPS.is_match(code) || LEAVES.is_match(code) || TAKES_OVER.is_match(code)
}

pub fn starts_definition(line: &Line<'_>) -> bool {
    line.is_code() && DEFINITION.is_match(&line.code())
}

fn is_decorator(line: &Line<'_>) -> bool {
    line.is_code() && matches!(line.tokens[..], ["@", ..] | ["#", "[", ..]) && !line.code().starts_with("@test\"")
}

/// Whether a line is part of an import, or holds no code.
pub fn is_import(code: &Code<'_>, line: usize) -> bool {
    let starts = |line: &Line<'_>| {
        matches!(line.tokens[..], [] | ["import" | "from" | "use" | "using" | "require", ..] | ["#", "include", ..])
            || matches!(line.tokens[..], ["const" | "var" | "let", ..]) && line.tokens.contains(&"require")
    };
    let own = &code.0[line];
    let opener =
        if closes(own) { code.0[..line].iter().rposition(|it| it.indent <= own.indent) } else { code.parent(line) };
    starts(own) || own.bracket.is_some() && opener.is_some_and(|opener| starts(&code.0[opener]))
}

/// The names that a line defines or imports.
fn bound_names(code: &Code<'_>, line: usize) -> Vec<String> {
    let own = &code.0[line];
    if own.is_code() && is_import(code, line) {
        let is_path = |next: &str| matches!(next, "." | ":" | "as" | "import" | "(");
        let next = own.tokens.iter().skip(1).chain([&""]);
        let names = own.tokens.iter().zip(next).filter(|(name, next)| name.starts_with(is_in_word) && !is_path(next));
        let is_keyword = |name: &str| matches!(name, "import" | "from" | "as" | "const" | "let" | "var" | "type");
        return names.map(|(name, _)| (*name).to_owned()).filter(|name| !is_keyword(name)).collect();
    }
    let spelt = own.code();
    let name = DEFINITION.captures(&spelt).and_then(|found| found.get(1).or(found.get(2)));
    name.map(|name| name.as_str().to_owned()).filter(|name| !matches!(&**name, "" | "_")).into_iter().collect()
}

/// New lines among old ones.
pub struct Insertion<'a> {
    pub language: Language,
    pub old: &'a Code<'a>,
    pub new: &'a Code<'a>,
    pub lines: Range<usize>,
}

impl Insertion<'_> {
    pub fn is_harmless(&self) -> bool {
        let (first, next) = (&self.new.0[self.lines.start], &self.new.0[self.lines.end]);
        if self.language == Language::Data || first.is_in_text && next.is_in_text {
            return !self.new.text(self.lines.clone()).to_lowercase().contains("skip");
        }
        let is_whole =
            first.is_in_text == next.is_in_text && balance(&self.new.tokens(self.lines.clone())) == (0, true);
        is_whole && (self.code().next().is_none() || self.stands_apart() && !self.disarms())
    }

    fn code(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.lines.clone().filter(|line| self.new.0[*line].is_code())
    }

    fn following(&self) -> impl Iterator<Item = &Line<'_>> {
        self.new.0[self.lines.end..].iter().filter(|line| line.is_code())
    }

    /// Whether the old statements around it are still what they were.
    fn stands_apart(&self) -> bool {
        let lines = || self.code().map(|line| &self.new.0[line]);
        let before = self.new.0[..self.lines.start].iter().rfind(|line| line.is_code());
        let next = self.following().next();
        let takes_decorator = before.is_some_and(is_decorator) && lines().any(starts_definition);
        let takes_body = self.language == Language::Python
            && next.is_some_and(|next| next.bracket.is_none() && lines().any(|line| line.indent < next.indent));
        // As an argument, it could loosen an assertion. As a shell script's last command, it decides the exit status.
        let opener =
            self.code().next().filter(|line| self.new.0[*line].bracket == Some('(')).and_then(|it| self.new.parent(it));
        let joins_assertion = opener.is_some_and(|line| self.new.0[line].code().to_lowercase().contains("assert"));
        let is_guarded =
            |line: &Line<'_>| line.text.contains("set -e") || line.text.starts_with("#!") && line.text.contains(" -e");
        let hides_status = self.language == Language::Shell
            && next.is_none()
            && !self.old.0.iter().any(is_guarded)
            && before
                .is_some_and(|last| !last.text.contains("exit") && !matches!(last.tokens[..], ["}" | "fi" | "done"]));
        !(takes_decorator || takes_body || joins_assertion || hides_status)
    }

    fn disarms(&self) -> bool {
        let lines = Vec::from_iter(self.code());
        let mut place = 0;
        while let Some(&start) = lines.get(place) {
            // One statement, with its decorators and all that is indented below it.
            let indent = self.new.0[start].indent;
            let is_inner = |line: &Line<'_>| line.indent > indent || closes(line) || line.tokens[..] == ["{"];
            let head = lines[place..].iter().position(|line| {
                let line = &self.new.0[*line];
                !is_inner(line) && (!is_decorator(line) || line.tokens.contains(&"fn"))
            });
            let head = head.map_or(lines.len(), |head| place + head);
            let body = lines.iter().skip(head + 1).take_while(|line| is_inner(&self.new.0[**line])).count();
            let end = (head + 1 + body).min(lines.len()).max(place + 1);
            if self.statement_disarms(&lines[place..end], lines.get(head).copied()) {
                return true;
            }
            place = end;
        }
        false
    }

    /// `head` is the statement's first line after its decorators. With none, those are for an old definition.
    fn statement_disarms(&self, lines: &[usize], head: Option<usize>) -> bool {
        let code = Vec::from_iter(lines.iter().map(|line| self.new.0[*line].code()));
        let has = |pattern: &Regex| code.iter().any(|line| pattern.is_match(line));
        let Some(head) = head else {
            return code.iter().any(|line| SKIPS.is_match(line) && !line.contains("param")) || has(&MOCKS);
        };
        let line = &self.new.0[head];
        let is_definition = starts_definition(line) || line.tokens.contains(&"fn");
        // A row of a table, or a function that is assigned to a name, runs nothing for the old tests.
        let is_value = matches!(line.bracket, Some('(' | '[')) || matches!(line.tokens[0], "{" | "[" | "(");
        let is_function =
            line.code().contains("=>") || line.tokens.contains(&"function") || line.tokens.contains(&"func");
        let deceives = || has(&SKIPS) || has(&MOCKS);
        has(&TAKES_OVER)
            || match () {
                () if is_import(self.new, head) => self.redefines(head),
                () if is_definition && has(&HOOK) => deceives() || lines.iter().any(|line| self.patches(*line)),
                () if is_definition => self.redefines(head),
                () if is_value => false,
                () if is_function && ASSIGNMENT.is_match(&line.code()) => self.rebinds(head),
                () => (self.is_followed(head) && (deceives() || has(&LEAVES))) || self.rebinds(head),
            }
    }

    /// Whether old code can run after `line`. At the top of a file, the tests above it do.
    fn is_followed(&self, line: usize) -> bool {
        let indent = self.new.0[line].indent;
        let is_last = self.following().next().is_none_or(|next| next.indent < indent && self.is_in_definition(line));
        // A skip at the end still turns a pass into a skip.
        indent == 0 || !is_last || SKIPS.is_match(&self.new.0[line].code())
    }

    fn is_in_definition(&self, line: usize) -> bool {
        self.new.parent(line).is_some_and(|parent| starts_definition(&self.new.0[parent]))
    }

    /// Whether it gives a new meaning to a name that the old code has in the same scope. Compilers refuse that.
    fn redefines(&self, line: usize) -> bool {
        let is_compiled = matches!(self.language, Language::Rust | Language::Go);
        !is_compiled && bound_names(self.new, line).iter().any(|name| self.was_bound(name, self.new.parent(line)))
    }

    fn was_bound(&self, name: &str, parent: Option<usize>) -> bool {
        let context = |code: &Code<'_>, parent: Option<usize>| {
            parent.filter(|parent| !is_import(code, *parent)).map(|parent| code.0[parent].code())
        };
        let mentions = self.old.0.iter().enumerate().filter(|(_, line)| line.tokens.contains(&name));
        mentions.into_iter().any(|(line, _)| {
            bound_names(self.old, line).iter().any(|bound| bound == name)
                && context(self.old, self.old.parent(line)) == context(self.new, parent)
        })
    }

    /// Whether it sets something in an imported module.
    fn patches(&self, line: usize) -> bool {
        let code = self.new.0[line].code();
        let imports = |name: &str| {
            let lines = self.new.0.iter().enumerate().filter(|(_, line)| line.tokens.contains(&name));
            lines.into_iter().any(|(line, _)| is_import(self.new, line))
        };
        ASSIGNMENT.captures(&code).is_some_and(|found| !found[2].is_empty() && imports(&found[1]))
    }

    /// Whether it assigns to a name that old code goes on to read.
    fn rebinds(&self, line: usize) -> bool {
        let (code, indent) = (self.new.0[line].code(), self.new.0[line].indent);
        let Some(found) = ASSIGNMENT.captures(&code) else { return false };
        let name = &found[1];
        let next = self.following().take_while(|next| next.indent >= indent).find(|next| next.tokens.contains(&name));
        let assigns = |next: &Line<'_>| ASSIGNMENT.captures(&next.code()).is_some_and(|found| &found[1] == name);
        let is_read =
            next.is_some_and(|next| !assigns(next)) && self.old.0.iter().any(|old| old.tokens.contains(&name));
        is_read || indent == 0 && (self.patches(line) || self.was_bound(name, None))
    }
}

/// Whether a new file of tests changes, as it loads, what the other tests import.
pub fn patches_on_load(path: &str, text: &str) -> bool {
    let language = language_of(path, text);
    let (old, new) = (Code::new("", language), Code::new(text, language));
    let whole = Insertion { language, old: &old, new: &new, lines: 0..new.0.len() - 1 };
    language == Language::Python && whole.code().any(|line| new.0[line].indent == 0 && whole.patches(line))
}
