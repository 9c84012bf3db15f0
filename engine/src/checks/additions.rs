//! Sorting the changes to a file of tests: what only adds tests, cases and assertions, and what alters the old ones.
//!
//! No pass rests on this, as the old tests also run as they stood. It decides what is delivered without a person.

use std::collections::BTreeSet;
use std::ops::Range;

use pipe_host::files::lines::{self, Edit};

use super::code::{Code, balance, language_of, spell};
use super::disarming::{Insertion, is_import, starts_definition, stops_a_test};
use crate::lexer::{Language, is_in_word};

/// How many ways to read one edit are tried.
const READINGS: usize = 60;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Sorted {
    /// The old text with the additions alone.
    pub kept: String,
    /// The lines of the other changes, each after `-` or `+`.
    pub altered: Vec<String>,
}

struct Versions<'a> {
    language: Language,
    old: Code<'a>,
    new: Code<'a>,
}

pub fn sort(path: &str, before: &str, after: &str) -> Sorted {
    let language = language_of(path, before);
    let versions = Versions { language, old: Code::new(before, language), new: Code::new(after, language) };
    let Versions { old, new, .. } = &versions;
    let edits = lines::edits(&old.bare_lines(), &new.bare_lines());
    let (mut sorted, mut copied) = (Sorted::default(), 0);
    for (place, edit) in edits.iter().enumerate() {
        let after_last = place.checked_sub(1).map_or(0, |last| edits[last].new.end);
        let room = after_last..edits.get(place + 1).map_or(new.0.len() - 1, |next| next.new.start);
        push(&mut sorted.kept, &old.text(copied..edit.old.start));
        copied = edit.old.end;
        if versions.only_adds(edit, &room) {
            push(&mut sorted.kept, &new.text(edit.new.clone()));
            continue;
        }
        let added = versions.new_tests_after(edit, &room).unwrap_or(edit.new.end)..edit.new.end;
        push(&mut sorted.kept, &old.text(edit.old.clone()));
        push(&mut sorted.kept, &new.text(added.clone()));
        let marked = |mark: char, text: String| Vec::from_iter(text.lines().map(|line| format!("{mark}{line}")));
        sorted.altered.extend(marked('-', old.text(edit.old.clone())));
        sorted.altered.extend(marked('+', new.text(edit.new.start..added.start)));
    }
    push(&mut sorted.kept, &old.text(copied..old.0.len()));
    if sorted.altered.is_empty() { Sorted { kept: after.to_owned(), ..sorted } } else { sorted }
}

/// Adds lines to a text whose last line may have no end.
fn push(text: &mut String, lines: &str) {
    if !lines.is_empty() && !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(lines);
}

impl Versions<'_> {
    /// `room` is the new lines between the neighbouring edits.
    fn only_adds(&self, edit: &Edit, room: &Range<usize>) -> bool {
        let (old, new) = (edit.old.clone(), edit.new.clone());
        if old.is_empty() {
            return self.is_harmless(new, room);
        }
        if self.says_the_same(old.clone(), new.clone()) {
            return true;
        }
        // An old line can gain a comma or an import where new lines join it.
        let splits = (new.start + 1..=new.end).take(READINGS);
        let mut before = splits.filter(|split| self.extends(old.clone(), new.start..*split));
        let splits = (new.start..new.end).rev().take(READINGS);
        let mut after = splits.filter(|split| self.extends(old.clone(), *split..new.end));
        before.any(|split| self.is_harmless(split..new.end, &(split..room.end)))
            || after.any(|split| self.is_harmless(new.start..split, &(room.start..split)))
    }

    /// Where the new tests start that follow a rewritten line in one edit.
    fn new_tests_after(&self, edit: &Edit, room: &Range<usize>) -> Option<usize> {
        let opened = balance(&self.old.tokens(edit.old.clone())).0;
        let defines = |from: usize| self.new.0[from..edit.new.end].iter().any(starts_definition);
        edit.new.clone().take(READINGS).filter(|_| !edit.old.is_empty()).find(|split| {
            let starts = self.new.0[*split..edit.new.end].iter().find(|line| line.is_code());
            starts.is_some_and(|line| starts_definition(line) || !line.tokens[0].starts_with(is_in_word))
                && defines(*split)
                && balance(&self.new.tokens(edit.new.start..*split)).0 == opened
                && self.is_harmless(*split..edit.new.end, &(*split..room.end))
        })
    }

    /// Whether only the layout or the comments differ.
    fn says_the_same(&self, old: Range<usize>, new: Range<usize>) -> bool {
        let levels = |code: &Code<'_>, lines: Range<usize>| -> Vec<usize> {
            let statements = code.0[lines].iter().filter(|line| line.is_code() && line.bracket.is_none());
            statements.map(|line| line.indent).filter(|_| self.language == Language::Python).collect()
        };
        let ends = (&self.old.0[old.end], &self.new.0[new.end]);
        self.language != Language::Data
            && (ends.0.is_in_text, levels(&self.old, old.clone()))
                == (ends.1.is_in_text, levels(&self.new, new.clone()))
            && without_last_commas(self.old.tokens(old)) == without_last_commas(self.new.tokens(new))
    }

    /// Whether the new lines are the old ones with more imports, items or statements among them.
    fn extends(&self, old: Range<usize>, new: Range<usize>) -> bool {
        let (before, after) = (self.old.tokens(old.clone()), self.new.tokens(new.clone()));
        if after.strip_suffix(&[","]) == Some(&before) || self.says_the_same(old.clone(), new.clone()) {
            return true;
        }
        let imports = |code: &Code<'_>, lines: Range<usize>| lines.into_iter().all(|line| is_import(code, line));
        if imports(&self.old, old.clone()) && imports(&self.new, new.clone()) {
            let names = BTreeSet::from_iter(&after);
            return before.iter().all(|token| names.contains(token) || "(){},".contains(token));
        }
        let same = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        let Some(added) = after.get(same..).and_then(|rest| rest.strip_suffix(&before[same..])) else { return false };
        let (code, last) = (spell(added), before[..same].last().copied());
        let mut open = Vec::from_iter(self.old.0[old.start].bracket);
        for token in &before[..same] {
            match *token {
                "(" | "[" | "{" => open.extend(token.chars()),
                ")" | "]" | "}" => drop(open.pop()),
                _ => {}
            }
        }
        let is_item = (code.starts_with(',') || code.ends_with(',') && matches!(last, Some("," | "[" | "{")))
            && matches!(open.last(), Some('[' | '{'))
            && !before.iter().any(|token| ["assert", "expect"].iter().any(|word| token.starts_with(word)));
        let is_statement = matches!(last, Some("{" | "}" | ";")) && code.ends_with(['}', ';']);
        (is_item || is_statement) && balance(added) == (0, true) && !stops_a_test(&code)
    }

    /// A run of new lines can often be read as starting earlier or later. It is harmless if it is in any reading.
    fn is_harmless(&self, lines: Range<usize>, room: &Range<usize>) -> bool {
        let same = |one: usize, other: usize| self.new.0[one].text.trim_end() == self.new.0[other].text.trim_end();
        let (start, end) = (lines.start, lines.end);
        let later = (1..=room.end - end).take_while(|by| same(start + by - 1, end + by - 1));
        let earlier = (1..=start - room.start).take_while(|by| same(start - by, end - by));
        let later = later.map(|by| start + by..end + by).take(READINGS);
        let mut readings =
            [lines].into_iter().chain(later).chain(earlier.map(|by| start - by..end - by).take(READINGS));
        readings.any(|lines| Insertion { language: self.language, old: &self.old, new: &self.new, lines }.is_harmless())
    }
}

/// Formatters add and drop the comma before a closing bracket.
fn without_last_commas(mut tokens: Vec<&str>) -> Vec<&str> {
    tokens.dedup_by(|next, token| (*token == "," && matches!(*next, ")" | "]" | "}")).then(|| *token = next).is_some());
    tokens
}
