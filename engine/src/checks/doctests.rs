//! Tests that belong to a place in a source file: Python's `>>>` examples, the code blocks of Rust's doc comments, and
//! Vitest's in-source block, which is handled as the documentation of its file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::code::{Code, language_of};
use super::disarming::stops_a_test;
use super::pattern;
use crate::criteria::scripts::is_among;
use crate::lexer::Language;

/// The documentation of one item, or the place for it.
#[derive(Debug, Clone)]
struct Doc {
    /// The item's name, after that of the class or `impl` around it, and its number among those of that name.
    owner: (String, usize),
    lines: Range<usize>,
    examples: Vec<String>,
}

/// A file with its documentation found.
pub struct Documented<'a> {
    lines: Vec<&'a str>,
    docs: Vec<Doc>,
}

impl<'a> Documented<'a> {
    /// A file that is no code is one document.
    pub fn new(path: &str, text: &'a str) -> Self {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let found = match language_of(path, text) {
            Language::Rust => rust_docs(&lines),
            Language::Python => docstrings(&Code::new(text, Language::Python)),
            Language::Braces => return Self { docs: vec![vitest_block(&Code::new(text, Language::Braces))], lines },
            _ => vec![(String::new(), 0..lines.len())],
        };
        let mut counts: HashMap<String, usize> = HashMap::new();
        let doc = |(name, range): (String, Range<usize>)| {
            let own = &lines[range.clone()];
            let examples = if own.iter().any(|line| line.contains(">>> ")) { prompts(own) } else { fenced(own, path) };
            let number = *counts.entry(name.clone()).and_modify(|count| *count += 1).or_default();
            Doc { owner: (name, number), lines: range, examples }
        };
        let docs = found.into_iter().map(doc).collect();
        Self { lines, docs }
    }

    fn twin(&self, doc: &Doc) -> Option<&Doc> {
        self.docs.iter().find(|own| own.owner == doc.owner)
    }

    /// This text with the documentation of `other` for each item whose examples `takes` accepts: its own, the other's.
    pub fn with_docs_of(&self, other: &Self, takes: impl Fn(&[String], &[String]) -> bool) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for doc in &self.docs {
            if let Some(twin) = other.twin(doc).filter(|twin| takes(&doc.examples, &twin.examples))
                && doc.lines.start >= copied
            {
                text.extend(
                    self.lines[copied..doc.lines.start].iter().chain(&other.lines[twin.lines.clone()]).copied(),
                );
                copied = doc.lines.end;
            }
        }
        text + &self.lines[copied..].concat()
    }

    /// The examples that `after` has rewritten or lost, each line after `-` or `+`.
    pub fn altered_in(&self, after: &Self) -> Vec<String> {
        let mut altered = Vec::new();
        for doc in &self.docs {
            let now = after.twin(doc).map_or(&[][..], |twin| &twin.examples);
            if !only_adds(&doc.examples, now) {
                altered.extend(doc.examples.iter().filter(|line| !now.contains(line)).map(|line| format!("-{line}")));
                altered.extend(now.iter().filter(|line| !doc.examples.contains(line)).map(|line| format!("+{line}")));
            }
        }
        altered
    }

    /// Whether an item that `before` lacks has an example that uses it.
    pub fn tests_an_item_not_in(&self, before: &Self) -> bool {
        self.docs.iter().filter(|doc| before.twin(doc).is_none()).any(|doc| {
            let name = doc.owner.0.rsplit(' ').next().unwrap_or_default();
            !name.is_empty() && doc.examples.iter().any(|line| line.contains(name))
        })
    }
}

/// Whether `new` has all of `old` in order, and nothing that stops them.
pub fn only_adds(old: &[String], new: &[String]) -> bool {
    let mut wanted = old.iter().peekable();
    let mut added = new.iter().filter(|line| wanted.next_if_eq(line).is_none());
    let stops = |line: &String| stops_a_test(line.trim_start_matches(['#', '>', ' '])) || line.contains("/*");
    old.is_empty() || !added.any(stops) && wanted.peek().is_none()
}

fn rust_docs(lines: &[&str]) -> Vec<(String, Range<usize>)> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?-u)^(?:(?:pub(?:\([\w: ]+\))?|async|unsafe|const) )*(?:fn|struct|enum|trait|type|const|static|mod|macro_rules!) (\w+)",
        )
    });
    let is_inner = |line: &&str| line.trim_start().starts_with("//!");
    let first = lines.iter().position(is_inner).unwrap_or(0);
    let mut docs =
        vec![(String::new(), first..first + lines[first..].iter().take_while(|line| is_inner(line)).count())];
    let (mut outer, mut lead) = ("", None);
    for (place, raw) in lines.iter().enumerate() {
        let line = raw.trim();
        if line.starts_with("///") || line.starts_with("#[") {
            lead = lead.or(Some(place));
            continue;
        }
        if !raw.starts_with([' ', '\t', '{']) && !line.is_empty() && !line.starts_with("where") {
            outer = if line.contains("impl") || line.contains("trait ") { line } else { "" };
        }
        let start = lead.take().unwrap_or(place);
        let last = (start..place).rfind(|doc| lines[*doc].trim_start().starts_with("///"));
        let name = ITEM.captures(line).map(|found| found[1].to_owned()).or(last.map(|_| line.to_owned()));
        docs.extend(name.map(|name| (format!("{outer} {name}"), start..last.map_or(start, |last| last + 1))));
    }
    docs
}

fn docstrings(code: &Code<'_>) -> Vec<(String, Range<usize>)> {
    let docstring = |from: usize| {
        let start = from + code.0[from..].iter().position(|line| line.is_code()).unwrap_or(0);
        let is_text = |token: &&str| token.starts_with("\"\"\"") || token.starts_with("'''");
        if !code.0[start].tokens.iter().take(2).any(is_text) {
            return from..from;
        }
        start..start + 1 + code.0[start + 1..code.0.len() - 1].iter().take_while(|line| line.is_in_text).count()
    };
    let name = |line: usize| match code.0[line].tokens[..] {
        ["def" | "class", name, ..] | ["async", "def", name, ..] if code.0[line].is_code() => Some(name),
        _ => None,
    };
    let mut docs = vec![(String::new(), docstring(0))];
    for (line, own) in (0..code.0.len()).filter_map(|line| Some((line, name(line)?))) {
        let body = (line + 1..code.0.len()).find(|next| code.0[*next].bracket.is_none());
        let body = body.filter(|body| code.0[body - 1].tokens.last() == Some(&":"));
        let outer = code.parent(line).and_then(name).unwrap_or_default();
        docs.extend(body.map(|body| (format!("{outer} {own}"), docstring(body))));
    }
    docs
}

fn vitest_block(code: &Code<'_>) -> Doc {
    let last = code.0.len() - 1;
    let start = code.0.iter().position(|line| line.code().starts_with("if(import.meta.vitest")).unwrap_or(last);
    let end = (start + 1..last).find(|line| code.0[*line].bracket.is_none()).unwrap_or(last);
    let examples = code.0[start..end].iter().map(|line| line.text.trim().to_owned()).filter(|line| !line.is_empty());
    Doc { owner: (String::new(), 0), lines: start..end, examples: examples.collect() }
}

/// From each `>>>` to the next blank line.
fn prompts(lines: &[&str]) -> Vec<String> {
    let mut is_inside = false;
    let bare = lines.iter().map(|line| line.trim().trim_matches(['"', '\'']).trim_matches('`'));
    let is_example = |line: &&str| {
        is_inside = line.starts_with(">>>") || is_inside && !line.is_empty();
        is_inside
    };
    bare.filter(is_example).map(str::to_owned).collect()
}

/// The code blocks that rustdoc runs, each with its opening line.
fn fenced(lines: &[&str], path: &str) -> Vec<String> {
    let (mut examples, mut runs) = (Vec::new(), None);
    for line in lines.iter().filter(|_| !path.ends_with(".py")) {
        let line = line.trim().trim_start_matches("///").trim_start_matches("//!").trim();
        match (line.strip_prefix("```"), runs) {
            (Some(_), Some(_)) => runs = None,
            (Some(tags), None) => {
                let is_rust =
                    |tag: &str| is_among(" rust should_panic no_run compile_fail", tag) || tag.starts_with("edition");
                runs = Some(tags.split([',', ' ']).all(is_rust));
            }
            _ => {}
        }
        if runs == Some(true) && !line.is_empty() && !line.starts_with("//") {
            examples.push(line.to_owned());
        }
    }
    examples
}
