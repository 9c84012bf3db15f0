//! Tests that lie inside a Rust source file: taking them out, and putting them over another version of it.
//!
//! A test is an item under `#[cfg(test)]`, `#[test]` or their like, at the top of the file or of a module in it.

use std::ops::Range;

use crate::lexer::{Kind, Language, Lexer};

/// Modules nested deeper are taken as plain source, which bounds the recursion.
const DEEPEST: usize = 16;
const TEST_MACROS: [&str; 5] = ["test", "rstest", "test_case", "quickcheck", "bench"];

enum Part<'a> {
    /// With its attributes and the comments above it.
    Test {
        range: Range<usize>,
        /// Its tokens after the attributes, less all in brackets.
        head: Vec<&'a str>,
    },
    Module {
        name: &'a str,
        body: Range<usize>,
    },
}

/// The tests of `source` and nothing else, each within the modules that hold it.
pub fn tests_of(source: &str) -> String {
    extract(source, 0)
}

/// `source` with `tests`, as [`tests_of`] gives them, in place of its own.
pub fn with_tests(source: &str, tests: &str) -> String {
    splice(source, tests, 0)
}

fn extract(source: &str, depth: usize) -> String {
    let text = |part| match part {
        Part::Test { range, .. } => Some(format!("{}\n", source[range].trim())),
        Part::Module { name, body } => {
            Some(extract(&source[body], depth + 1)).filter(|tests| !tests.is_empty()).map(|tests| module(name, &tests))
        }
    };
    parts(source, depth).into_iter().filter_map(text).collect()
}

fn module(name: &str, body: &str) -> String {
    format!("mod {name} {{\n{body}}}\n")
}

fn splice(source: &str, tests: &str, depth: usize) -> String {
    let (mut wanted, mut spliced, mut copied) = (parts(tests, depth), String::new(), 0);
    for part in parts(source, depth) {
        let twin = wanted.iter().position(|other| match (&part, other) {
            (Part::Test { head: own, .. }, Part::Test { head, .. }) => own == head,
            (Part::Module { name: own, .. }, Part::Module { name, .. }) => own == name,
            _ => false,
        });
        let (range, text) = match (part, twin.map(|index| wanted.remove(index))) {
            // It stays where it is, as a macro must come before its uses.
            (Part::Test { range, .. }, Some(Part::Test { range: other, .. })) => {
                (range.end - source[range.clone()].trim_start().len()..range.end, tests[other].trim().to_owned())
            }
            (Part::Test { range, .. }, _) => (range, String::new()),
            (Part::Module { body, .. }, twin) => {
                let inner = if let Some(Part::Module { body, .. }) = twin { &tests[body] } else { "" };
                (body.clone(), splice(&source[body], inner, depth + 1))
            }
        };
        spliced.extend([&source[copied..range.start], &text]);
        copied = range.end;
    }
    spliced += &source[copied..];
    spliced.extend(wanted.into_iter().map(|part| match part {
        Part::Test { range, .. } => format!("\n{}\n", tests[range].trim()),
        Part::Module { name, body } => format!("\n{}", module(name, &tests[body])),
    }));
    spliced
}

fn parts(source: &str, depth: usize) -> Vec<Part<'_>> {
    let mut tokens = Tokens { source, lexer: Lexer::new(source, Language::Rust) };
    let mut found = Vec::new();
    while tokens.lexer.at < source.len() {
        let start = tokens.lexer.at;
        let item = tokens.item();
        if item.is_test {
            found.push(Part::Test {
                range: start + inner_docs(&source[start..tokens.lexer.at])..tokens.lexer.at,
                head: item.head,
            });
        } else if let ([.., "mod", name], Some(body), true) = (&item.head[..], item.body, depth < DEEPEST) {
            found.push(Part::Module { name, body });
        }
    }
    found
}

/// How much of an item's start is the documentation of the module around it.
fn inner_docs(item: &str) -> usize {
    let comments = Lexer::new(item, Language::Rust).take_while(|token| token.kind == Kind::Comment);
    let last = comments.filter(|comment| comment.text.starts_with("//!") || comment.text.starts_with("/*!")).last();
    let line_end = |end: usize| ["\r\n", "\n"].into_iter().find(|it| item[end..].starts_with(it)).map_or(0, str::len);
    last.map_or(0, |last| last.end + line_end(last.end))
}

/// `attribute` is the tokens between its brackets.
fn marks_test(attribute: &[&str]) -> bool {
    match attribute {
        ["cfg", "(", "test", ")"] => true,
        ["cfg", "(", "all", "(", conditions @ ..] => {
            let mut depth = 0;
            conditions.iter().any(|token| {
                depth += i32::from(*token == "(") - i32::from(*token == ")");
                depth == 0 && *token == "test"
            })
        }
        _ => {
            let path = attribute.iter().take_while(|token| !matches!(**token, "(" | "="));
            path.last().is_some_and(|name| TEST_MACROS.contains(name))
        }
    }
}

#[derive(Default)]
struct Item<'a> {
    is_test: bool,
    /// Its tokens after the attributes, less all in brackets.
    head: Vec<&'a str>,
    /// What lies between its braces.
    body: Option<Range<usize>>,
}

/// The tokens of a source, less its comments.
struct Tokens<'a> {
    source: &'a str,
    lexer: Lexer<'a>,
}

impl<'a> Tokens<'a> {
    /// Reads one item. An inner attribute counts as one.
    fn item(&mut self) -> Item<'a> {
        let mut item = Item::default();
        while let Some(token) = self.next() {
            match token {
                ";" => break,
                "[" if item.head == ["#", "!"] => {
                    self.group();
                    break;
                }
                "[" if item.head == ["#"] => {
                    item.is_test |= marks_test(&self.group());
                    item.head.clear();
                }
                "(" | "[" => drop(self.group()),
                "{" => {
                    let start = self.lexer.at;
                    self.group();
                    item.body =
                        self.source[start..self.lexer.at].strip_suffix('}').map(|body| start..start + body.len());
                    let is_value = item.head.contains(&"=") && !item.head.iter().any(|word| opens_body(word));
                    if !is_value && !item.head.contains(&"use") {
                        break;
                    }
                }
                _ => item.head.push(token),
            }
        }
        item
    }

    /// The tokens up to the bracket that closes the one just read.
    fn group(&mut self) -> Vec<&'a str> {
        let mut depth = 1;
        let is_inside = |token: &&str| {
            depth += i32::from(matches!(*token, "(" | "[" | "{")) - i32::from(matches!(*token, ")" | "]" | "}"));
            depth > 0
        };
        self.by_ref().take_while(is_inside).collect()
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.lexer.find(|token| token.kind != Kind::Comment).map(|token| token.text)
    }
}

/// Whether an item with this word ends at its closing brace, though it has an `=` in its generics.
fn opens_body(word: &str) -> bool {
    matches!(word, "fn" | "impl" | "struct" | "enum" | "trait")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CODE: [&str; 9] = [
        "pub fn add<'a, I: Iterator<Item = &'a u8>>(i: I) -> char { '}' }\n",
        "const TEXT: &str = r#\"#[cfg(test)] mod tests { \" \"#;\n",
        "/* #[test] /* { */ fn no() {} */ struct Unit;\n",
        "use std::{fmt, io};\n",
        "#[cfg(not(test))]\nfn real() { let _ = (\"\\\"{\", '\\'', b'{'); }\n",
        "#[cfg(any(test, unix))]\nstatic BOTH: P = P { x: 1 };\n",
        "#[cfg(all(unix, not(test)))]\nmod outer;\n",
        "#[cfg_attr(test, derive(Debug))]\nenum É { A }\n",
        "#[cfg(feature = \"test\")]\nimpl É { #[cfg(test)] fn peek() {} }\n",
    ];
    const TESTS: [&str; 6] = [
        "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(\"}\", \"}\"); }\n}\n",
        "/// Alone.\n#[test]\n#[should_panic]\nfn alone() {}\n",
        "#[cfg(all(unix, test))]\npub(crate) mod more;\n",
        "#[cfg(test)]\nuse std::{env, fs};\n",
        "#[tokio::test(start_paused = true)]\nasync fn later() {}\n",
        "#[cfg(test)]\nconst ORIGIN: P = P { x: 0 }.moved();\n",
    ];

    fn dense(text: &str) -> String {
        text.split_whitespace().collect()
    }

    #[test]
    fn the_tests_go_over_another_version_and_its_source_stays() {
        let fixed = "//! Sums.\n#[test] fn new() {}\nfn add() { right }\nmod deep { fn a() {} #[test] fn inner() {} }";
        let own =
            "//! Own.\n#[test] fn own() {}\nfn add() { mine }\npub mod deep { #[test] fn old() {} fn b() {} } // end";
        assert_eq!(tests_of(fixed), "#[test] fn new() {}\nmod deep {\n#[test] fn inner() {}\n}\n");
        assert_eq!(
            with_tests(own, &tests_of(fixed)),
            "//! Own.\n\nfn add() { mine }\npub mod deep { fn b() {} \n#[test] fn inner() {}\n} // end\n#[test] fn new() {}\n"
        );
    }

    #[test]
    fn a_test_item_that_both_have_keeps_its_place() {
        let source = "\u{feff}#![deny(warnings)]\r\n#[cfg(test)]\r\n#[macro_use]\r\nmod macros;\r\nmod user;\r\n";
        assert_eq!(with_tests(source, &tests_of(source)), source);
        assert_eq!(with_tests(source, ""), "\u{feff}#![deny(warnings)]\r\nmod user;\r\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn any_mix_parts_into_its_code_and_its_tests(picks in prop::collection::vec(0..CODE.len() + TESTS.len(), 0..12)) {
            let text = |wanted: fn(&usize) -> bool| -> String {
                picks.iter().copied().filter(wanted).map(|pick| [&CODE[..], &TESTS].concat()[pick]).collect()
            };
            let (all, code, tests) = (text(|_| true), text(|pick| *pick < CODE.len()), text(|pick| *pick >= CODE.len()));
            prop_assert_eq!(&tests_of(&all), &tests);
            prop_assert_eq!(dense(&with_tests(&all, "")), dense(&code));
            prop_assert_eq!(tests_of(&with_tests(&code, &tests)), tests);
        }

        #[test]
        fn broken_source_keeps_its_text(source in r##"(mod a|#\[test\]|/\*|\*/|//!|[{}()\[\]"'\\r#;é\n ]){0,30}"##) {
            prop_assert!(with_tests(&source, "").len() <= source.len());
            prop_assert!(with_tests(&source, TESTS[1]).contains("fn alone"));
        }
    }
}
