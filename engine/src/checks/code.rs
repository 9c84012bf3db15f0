//! Source code of any language as lines of tokens: enough to match brackets, and to tell code from comments.

use std::ops::Range;

use super::reach::is_shell;
use crate::criteria::scripts::is_among;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Shell,
    Ruby,
    Rust,
    Go,
    /// JavaScript, Java, C and their like.
    Braces,
    /// A fixture or golden file, in which all text counts.
    Data,
}

impl Language {
    pub fn of(path: &str, text: &str) -> Self {
        const BRACES: &str =
            "js mjs cjs jsx ts mts cts tsx java kt kts scala groovy c h cc cpp hpp cs swift php dart zig";
        match pipe_host::files::tree::file_name(path).rsplit_once('.').map_or("", |(_, ending)| ending) {
            "py" => Self::Python,
            "rs" => Self::Rust,
            "go" => Self::Go,
            "rb" | "pl" | "t" | "exs" | "R" => Self::Ruby,
            ending if is_among(BRACES, ending) => Self::Braces,
            _ if text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("python")) => {
                Self::Python
            }
            _ if is_shell(path, text) => Self::Shell,
            _ => Self::Data,
        }
    }

    fn comment_mark(self) -> Option<&'static str> {
        match self {
            Self::Python | Self::Shell | Self::Ruby => Some("#"),
            Self::Rust | Self::Go | Self::Braces => Some("//"),
            Self::Data => None,
        }
    }

    /// What ends the string or comment that `text` starts with, if that can span lines; and the opener's length.
    fn long_text(self, text: &str) -> Option<(String, usize)> {
        let openers: &[&str] = match self {
            Self::Python => &["\"\"\"", "'''"],
            Self::Rust => &["/*", "\""],
            Self::Go | Self::Braces => &["/*", "\"\"\"", "`"],
            Self::Shell | Self::Ruby | Self::Data => &[],
        };
        if let Some(rest) = text.strip_prefix("r").or(text.strip_prefix("br")).filter(|_| self == Self::Rust) {
            let hashes = rest.len() - rest.trim_start_matches('#').len();
            let opener = text.len() - rest.len() + hashes + 1;
            return rest[hashes..].starts_with('"').then(|| (format!("\"{}", &rest[..hashes]), opener));
        }
        let opener = openers.iter().find(|opener| text.starts_with(**opener))?;
        Some((opener.replace("/*", "*/"), opener.len()))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Line<'a> {
    pub text: &'a str,
    /// Less comments. A string is one token on each line that it spans.
    pub tokens: Vec<&'a str>,
    pub indent: usize,
    /// The innermost bracket that is open at its start.
    pub bracket: Option<char>,
    /// It starts within a string or a comment.
    pub is_in_text: bool,
}

impl Line<'_> {
    /// Whether code starts on it.
    pub fn is_code(&self) -> bool {
        !self.tokens.is_empty() && !self.is_in_text
    }

    /// Its tokens with a space between words, and nothing in its strings.
    pub fn code(&self) -> String {
        spell(&self.tokens[usize::from(self.is_in_text).min(self.tokens.len())..])
    }
}

pub fn spell(tokens: &[&str]) -> String {
    let mut code = String::new();
    for token in tokens {
        let is_string = token.len() > 1 && token.contains(['"', '\'', '`']);
        if code.ends_with(is_in_word) && token.starts_with(is_in_word) {
            code.push(' ');
        }
        code += if is_string { "\"\"" } else { token };
    }
    code
}

pub fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// A file's lines, and after them an empty one that has the state at its end.
pub struct Code<'a>(pub Vec<Line<'a>>);

impl<'a> Code<'a> {
    pub fn new(text: &'a str, language: Language) -> Self {
        let mut lexer = Lexer { language, brackets: Vec::new(), open: None };
        Self(text.split_inclusive('\n').chain([""]).map(|line| lexer.line(line)).collect())
    }

    /// Each line without its line end.
    pub fn bare_lines(&self) -> Vec<&'a str> {
        self.0[..self.0.len() - 1].iter().map(|line| line.text.trim_end_matches(['\r', '\n'])).collect()
    }

    pub fn text(&self, lines: Range<usize>) -> String {
        self.0[lines].iter().map(|line| line.text).collect()
    }

    pub fn tokens(&self, lines: Range<usize>) -> Vec<&'a str> {
        self.0[lines].iter().flat_map(|line| line.tokens.iter().copied()).collect()
    }

    /// The line that opens the block in which `line` stands.
    pub fn parent(&self, line: usize) -> Option<usize> {
        let is_outer = |outer: &Line<'_>| outer.is_code() && outer.indent < self.0[line].indent && !closes(outer);
        self.0[..line].iter().rposition(is_outer)
    }
}

pub fn closes(line: &Line<'_>) -> bool {
    matches!(line.tokens.first(), Some(&(")" | "]" | "}" | "end")))
}

/// How many brackets `tokens` leave open, and whether they close none that they did not open.
pub fn balance(tokens: &[&str]) -> (i64, bool) {
    tokens.iter().fold((0, true), |(depth, is_inside), token| {
        let depth = depth + i64::from(matches!(*token, "(" | "[" | "{")) - i64::from(matches!(*token, ")" | "]" | "}"));
        (depth, is_inside && depth >= 0)
    })
}

struct Lexer {
    language: Language,
    brackets: Vec<char>,
    /// What ends the string or comment that is open, and whether a backslash escapes in it.
    open: Option<(String, bool)>,
}

impl Lexer {
    fn line<'a>(&mut self, text: &'a str) -> Line<'a> {
        let (bracket, is_in_text) = (self.brackets.last().copied(), self.open.is_some());
        let mut rest = text.trim_end_matches(['\r', '\n']);
        let mut line =
            Line { text, tokens: Vec::new(), indent: rest.len() - rest.trim_start().len(), bracket, is_in_text };
        loop {
            if self.open.is_none() {
                rest = rest.trim_start().trim_start_matches('\u{feff}');
            }
            let Some(first) = rest.chars().next() else { return line };
            let follows_space = text[..text.trim_end_matches(['\r', '\n']).len() - rest.len()].chars().next_back();
            let starts_comment = self.language.comment_mark().is_some_and(|mark| rest.starts_with(mark))
                && (self.language != Language::Shell || follows_space.is_none_or(char::is_whitespace));
            if starts_comment && self.open.is_none() {
                // Go takes build conditions and the output of examples from comments.
                line.tokens.extend((self.language == Language::Go).then_some(rest).filter(|it| is_directive(it)));
                return line;
            }
            let (length, is_comment) = self.token(rest, first);
            line.tokens.extend((!is_comment).then_some(&rest[..length]));
            rest = &rest[length..];
        }
    }

    /// The length of the token that `text` starts with, and whether it is a comment.
    fn token(&mut self, text: &str, first: char) -> (usize, bool) {
        let mut opener = 0;
        if self.open.is_none()
            && let Some((closer, length)) = self.language.long_text(text)
        {
            let is_raw = text.starts_with(['r', 'b', '/']) || self.language == Language::Go;
            (self.open, opener) = (Some((closer, !is_raw)), length);
        }
        if let Some((closer, escapes)) = self.open.take() {
            let (end, is_comment) = (end_of(&text[opener..], &closer, escapes), closer == "*/");
            self.open = end.is_none().then_some((closer, escapes));
            return (end.map_or(text.len(), |end| opener + end), is_comment);
        }
        let is_lifetime =
            self.language == Language::Rust && !text.starts_with("'\\") && text.chars().nth(2) != Some('\'');
        let length = match first {
            '\'' if is_lifetime => 1,
            '"' | '\'' => end_of(&text[1..], &text[..1], true).map_or(1, |end| end + 1),
            '\\' => text.chars().take(2).map(char::len_utf8).sum(),
            '(' | '[' | '{' => (self.brackets.push(first), 1).1,
            ')' | ']' | '}' => (self.brackets.pop(), 1).1,
            _ => text.find(|letter| !is_in_word(letter)).unwrap_or(text.len()).max(first.len_utf8()),
        };
        (length, false)
    }
}

fn is_directive(comment: &str) -> bool {
    ["//go:", "// +build", "// Output:", "// Unordered output:"].iter().any(|start| comment.starts_with(start))
}

/// Where the first `closer` in `text` ends.
fn end_of(text: &str, closer: &str, escapes: bool) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |(at, letter): &(usize, char)| {
        let closes = !is_escaped && text[*at..].starts_with(closer);
        is_escaped = escapes && !is_escaped && *letter == '\\';
        closes
    };
    text.char_indices().find(closes).map(|(at, _)| at + closer.len())
}
