//! Source code of any language as lines of tokens: enough to match brackets, and to tell code from comments.

use std::ops::Range;

use super::reach::is_shell;
use crate::criteria::scripts::is_among;
use crate::lexer::{Kind, Language, Lexer, is_in_word};

pub fn language_of(path: &str, text: &str) -> Language {
    const BRACES: &str = "js mjs cjs jsx ts mts cts tsx java kt kts scala groovy c h cc cpp hpp cs swift php dart zig";
    match pipe_host::files::tree::file_name(path).rsplit_once('.').map_or("", |(_, ending)| ending) {
        "py" => Language::Python,
        "rs" => Language::Rust,
        "go" => Language::Go,
        "rb" | "pl" | "t" | "exs" | "R" => Language::Ruby,
        ending if is_among(BRACES, ending) => Language::Braces,
        _ if text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("python")) => {
            Language::Python
        }
        _ if is_shell(path, text) => Language::Shell,
        _ => Language::Data,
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

/// A file's lines, and after them an empty one that has the state at its end.
pub struct Code<'a>(pub Vec<Line<'a>>);

impl<'a> Code<'a> {
    pub fn new(text: &'a str, language: Language) -> Self {
        let (mut lexer, mut brackets, mut start) = (Lexer::new(text, language).peekable(), Vec::new(), 0);
        let read = |whole: &'a str| {
            let bare = whole.trim_end_matches(['\r', '\n']);
            let indent = bare.len() - bare.trim_start().len();
            let is_in_text = lexer.peek().is_some_and(|token| token.start < start);
            let mut line =
                Line { text: whole, tokens: Vec::new(), indent, bracket: brackets.last().copied(), is_in_text };
            let end = start + bare.len();
            while let Some(token) = lexer.peek().filter(|token| token.start < start + whole.len()).copied() {
                let part = &text[token.start.max(start)..token.end.clamp(start, end)];
                // Go takes build conditions and the output of examples from comments.
                let is_code = token.kind != Kind::Comment || language == Language::Go && is_directive(part);
                line.tokens.extend((is_code && !part.is_empty()).then_some(part));
                match token.text {
                    "(" | "[" | "{" => brackets.extend(token.text.chars()),
                    ")" | "]" | "}" => drop(brackets.pop()),
                    _ if token.end > end => break,
                    _ => {}
                }
                lexer.next();
            }
            start += whole.len();
            line
        };
        Self(text.split_inclusive('\n').chain([""]).map(read).collect())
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

fn is_directive(comment: &str) -> bool {
    ["//go:", "// +build", "// Output:", "// Unordered output:"].iter().any(|start| comment.starts_with(start))
}
