//! Names that the fix invents and its tests rest on. No agent could guess them, so the signal gives them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::changes::{Changes, Edit};
use super::signal::pattern;

/// Functions and types at any depth, and constants at the top of a file, in Python, Rust, JavaScript and Go.
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?mx) ^[\ \t]* (?: (?:pub(?:\(\w+\))?|export|default|async|const|unsafe|abstract) \ + )*
                (?:def|class|fn|struct|enum|trait|type|mod|function|interface|func(?:\ \([^)]*\))?) [\ *]+ (\w+)
          | ^ (?:(?:pub|export)\ +)? (?:const|static|let|var) \ + (\w+)
          | ^ (?:(?:module\.)?exports\.)? (\w+) \ * = [^=]",
    )
});

/// `signal_text`, and after it the names that it leaves out.
pub fn append(signal_text: &str, changes: &Changes) -> String {
    let names: Vec<String> =
        invented(signal_text, &changes.sources, &changes.tests).map(|name| format!("`{name}`")).collect();
    if names.is_empty() {
        return signal_text.to_owned();
    }
    format!("{signal_text}\n\nUse these names for what you add: {}.", names.join(", "))
}

fn invented<'a>(signal_text: &'a str, sources: &'a [Edit], tests: &'a [Edit]) -> impl Iterator<Item = &'a str> {
    let earlier = sources.iter().chain(tests).filter_map(|edit| edit.before.as_deref());
    let mut known: BTreeSet<&str> = earlier.chain([signal_text]).flat_map(words).collect();
    known.extend(tests.iter().flat_map(|edit| declared(&edit.after)));
    let used: BTreeSet<&str> = tests.iter().flat_map(|edit| words(&edit.after)).collect();
    let is_needed = |name: &&str| used.contains(name) && !known.contains(name);
    let files =
        sources.iter().filter(|edit| edit.before.is_none() && module_name(&edit.path).is_some_and(|it| is_needed(&it)));
    let names = sources.iter().flat_map(|edit| declared(&edit.after)).filter(is_needed);
    files.map(|edit| edit.path.as_str()).chain(names).collect::<BTreeSet<_>>().into_iter()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

fn declared(text: &str) -> impl Iterator<Item = &str> {
    DECLARATION.captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

/// The first word of what a test would import the file as.
fn module_name(path: &str) -> Option<&str> {
    path.rsplit('/').filter_map(|name| words(name).next()).find(|name| !matches!(*name, "__init__" | "mod" | "index"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(path: &str, before: Option<&str>, after: &str) -> Edit {
        Edit { path: path.into(), before: before.map(String::from), after: after.into() }
    }

    #[test]
    fn only_new_names_that_the_tests_use_and_the_message_lacks_are_given() {
        let sources = [
            edit(
                "calc.py",
                Some("def add(): pass"),
                "LIMIT = 3\ndef add():\n    total = 1\ndef mul(): pass\ndef _own(): pass",
            ),
            edit(
                "src/lib.rs",
                Some(""),
                "pub const fn told() {}\nimpl A {\n    pub(crate) fn half() {}\n    fn helper() {}\n}",
            ),
            edit("money.go", Some(""), "func (m *Money) Split() {}"),
            edit("lib/money/index.js", None, "export const round = 1;\nexports.floor = 2;"),
        ];
        let tests = [edit("t", None, "def helper(): pass\nadd mul LIMIT total told half money round floor Split")];
        let names: Vec<&str> = invented("Add told()", &sources, &tests).collect();
        assert_eq!(names, ["LIMIT", "Split", "floor", "half", "lib/money/index.js", "mul", "round"]);
    }
}
