//! What the Seed would have to say for a lost artifact to come back, and adding it there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;

use pipe_engine::harness::Harness;
use pipe_engine::record::{Record, Topic};
use pipe_host::files::{Blobs, Entry, Mode, Tree};
use pipe_host::{Context, Error, Result, text};
use serde::{Deserialize, Serialize};

use super::inputs::{Part, RebuildInputs};
use super::result::Failure;

/// The topic under which the record keeps who added what.
const ADDITIONS: Topic<SeedAddition> = Topic::new("seed_additions");
/// The most lines that a proposal picks, and the longest of them in bytes. A Seed is no copy of the project.
const PICKED: usize = 12;
const LONGEST: usize = 300;
/// The most files that a proposal is drawn from, and the most that it names.
const READ: usize = 200;
const NAMED: usize = 8;

/// One of today's files, and what the rebuilds that missed wrote in its place.
struct Lost {
    path: String,
    text: String,
    attempts: Vec<String>,
}

/// Markdown to add to the Seed, and advice where that may not be enough.
pub(super) fn propose(
    inputs: &RebuildInputs,
    part: &Part,
    attempts: &[&Tree],
    failure: &Failure,
) -> Result<(String, Option<String>)> {
    let read = |entry: Entry| -> Result<Option<String>> {
        let bytes = inputs.runner.record().get(entry.hash)?;
        let text = Some(text::decode(&bytes)).filter(|text| entry.mode != Mode::Link && !text.contains('\0'));
        Ok(text)
    };
    let (mut files, mut opaque) = (Vec::new(), Vec::new());
    for (path, entry) in inputs.burned(part).take(READ) {
        let written = attempts.iter().filter_map(|tree| tree.get(path.as_str()));
        let attempts = written.filter_map(|entry| read(entry).transpose()).collect::<Result<_>>()?;
        match read(*entry)? {
            Some(text) => files.push(Lost { path: path.to_string(), text, attempts }),
            None => opaque.push(path.to_string()),
        }
    }
    let mut told = quote(&files, &inputs.seed.text, &failure.output);
    if told.is_empty() {
        let paths: Vec<String> = inputs.burned(part).map(|(path, _)| path.to_string()).collect();
        told = format!("It consists of {}.", listed(if paths.is_empty() { &part.artifact.paths } else { &paths }));
    }
    let advice = if !opaque.is_empty() {
        Some(format!("No text can hold {}: list it under `survives`, or give it a `regenerate`.", listed(&opaque)))
    } else {
        let advice = "It is generated, so first mend whatever its `regenerate` needs and lacks.";
        part.artifact.regenerate.as_ref().map(|_| advice.to_owned())
    };
    let proposal = format!("## {}\n\n{told}", text::headline(&part.artifact.name, 100));
    Ok((inputs.harness.secrets().redact(&proposal).into_owned(), advice))
}

fn listed(paths: &[String]) -> String {
    let named: Vec<String> = paths.iter().take(NAMED).map(|path| format!("`{path}`")).collect();
    let more = paths.len() - named.len();
    named.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter));
    words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty())
}

/// The lines that no rebuild wrote. Where they are many, those whose words neither the Seed nor a rebuild had: first
/// the ones that the check's `complaint` names, then numbers.
fn quote(files: &[Lost], seed: &str, complaint: &str) -> String {
    let attempts = files.iter().flat_map(|file| &file.attempts);
    let known: BTreeSet<&str> = words(seed).chain(attempts.flat_map(|text| words(text))).collect();
    let named: BTreeSet<&str> = words(complaint).collect();
    let mut missing = Vec::new();
    for (place, file) in files.iter().enumerate() {
        let written: BTreeSet<&str> = file.attempts.iter().flat_map(|text| text.lines()).map(str::trim).collect();
        let mut lines = Vec::new();
        for (number, line) in file.text.lines().enumerate() {
            if !line.trim().is_empty() && line.len() <= LONGEST && !written.contains(line.trim()) {
                let new: Vec<&str> = words(line).filter(|word| !known.contains(word)).collect();
                let has_number = new.iter().any(|word| word.starts_with(|first: char| first.is_ascii_digit()));
                let weight = (new.iter().any(|word| named.contains(word)), has_number, !new.is_empty());
                lines.push((Reverse(weight), place, number));
            }
        }
        // The rebuilds wrote the rest of this file in their own way, which is no loss.
        let is_fact = |(Reverse((is_named, has_number, _)), ..): &(Reverse<(bool, bool, bool)>, usize, usize)| {
            *is_named || *has_number
        };
        let has_facts = !file.attempts.is_empty() && lines.iter().any(is_fact);
        missing.extend(lines.into_iter().filter(|line| !has_facts || is_fact(line)));
    }
    missing.sort_unstable();
    let mut picked = BTreeMap::<usize, BTreeSet<usize>>::new();
    for (_, place, number) in missing.into_iter().take(PICKED) {
        picked.entry(place).or_default().insert(number);
    }
    Vec::from_iter(picked.into_iter().map(|(place, numbers)| excerpt(&files[place], numbers))).join("\n\n")
}

/// The picked lines of one file, each under the line that it is indented from.
fn excerpt(file: &Lost, mut numbers: BTreeSet<usize>) -> String {
    let lines: Vec<&str> = file.text.lines().collect();
    let filled = || (0..lines.len()).filter(|number| !lines[*number].trim().is_empty());
    let depth = |number: usize| lines[number].len() - lines[number].trim_start().len();
    for number in numbers.clone() {
        let heads = |above: &usize| *above < number && depth(*above) < depth(number);
        numbers.extend(filled().rfind(heads).filter(|above| lines[*above].len() <= LONGEST));
    }
    let verb = if filled().count() == numbers.len() { "holds" } else { "has these lines" };
    let quoted = Vec::from_iter(numbers.into_iter().map(|number| lines[number])).join("\n");
    let fence = "`".repeat(quoted.split(|letter| letter != '`').map(|run| run.len() + 1).fold(3, usize::max));
    format!("`{}` {verb}:\n\n{fence}\n{quoted}\n{fence}", file.path)
}

/// An addition to the Seed, with its provenance.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SeedAddition {
    pub test: String,
    pub artifact: String,
    /// From the harness's folder.
    pub seed: String,
    pub text: String,
    pub by: String,
    /// False: the Seed had it already.
    pub added: bool,
}

/// Appends `addition` to the Seed for the person at the keyboard. Every tag is then stale.
pub fn accept(record: &Record, harness: &Harness, test: &str, artifact: &str, addition: &str) -> Result<SeedAddition> {
    let seed = harness.blueprint().seed.and_then(|seed| seed.path).ok_or_else(|| {
        Error::input(
            "the harness has no Seed file to add to. If its Seed is a built-in one, copy that into the project",
        )
    })?;
    let (file, addition) = (harness.dir.join(&seed), text::decode(addition.trim().as_bytes()));
    if addition.is_empty() {
        return Err(Error::input("the addition to the Seed is empty"));
    }
    let bytes = fs::read(&file).at("read", &file)?;
    let saved = text::decode_strict(&bytes).map_err(|cause| Error::input(format!("{seed}: {cause}")))?;
    let added = !saved.contains(&addition);
    let (test, artifact, by) = (test.to_owned(), artifact.to_owned(), pipe_host::user_name());
    let accepted = SeedAddition { test, artifact, seed, text: addition, by, added };
    if added {
        let sequel = sequel(&bytes, &accepted.text);
        fs::File::options().append(true).open(&file).and_then(|mut seed| seed.write_all(&sequel)).at("write", &file)?;
        record.entries(ADDITIONS).add(&accepted.artifact, &accepted)?;
    }
    Ok(accepted)
}

/// The bytes that add a paragraph to a saved file, in its own encoding and line ends.
fn sequel(saved: &[u8], paragraph: &str) -> Vec<u8> {
    let breaks = text::decode(saved).chars().rev().take(2).take_while(|letter| *letter == '\n').count();
    let mut sequel = format!("{}{paragraph}\n", "\n".repeat(2 - breaks));
    if saved.contains(&b'\r') {
        sequel = sequel.replace('\n', "\r\n");
    }
    match saved {
        [0xff, 0xfe, ..] => sequel.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => sequel.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => sequel.into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(text: &str, attempts: &[&str]) -> [Lost; 1] {
        [Lost { path: "a.py".into(), text: text.into(), attempts: attempts.iter().map(|it| it.to_string()).collect() }]
    }

    #[test]
    fn a_line_that_no_rebuild_wrote_is_quoted_under_its_heading() {
        let files =
            lost("def one():\n    return 1\n\ndef fee():\n    return 7\n", &["def one():\n  return 1\ndef fee():"]);
        assert_eq!(quote(&files, "", ""), "`a.py` has these lines:\n\n```\ndef fee():\n    return 7\n```");
    }

    #[test]
    fn a_missing_fact_is_quoted_without_what_was_only_written_differently() {
        let files = lost("FEE = 7\ndef one(x: int): pass\n", &["FEE = 10\ndef one(x): pass"]);
        assert_eq!(quote(&files, "", ""), "`a.py` has these lines:\n\n```\nFEE = 7\n```");
    }

    #[test]
    fn of_many_lines_those_with_what_the_check_names_and_with_numbers_are_picked() {
        let text = format!("{}limit = 0.37\nmode = eager\n", "a plain line\n".repeat(50));
        let quoted = quote(&lost(&text, &[]), "a plain line", "expected eager");
        assert!(quoted.ends_with("limit = 0.37\nmode = eager\n```"), "{quoted}");
        assert_eq!(quoted.matches("plain").count(), PICKED - 2);
    }

    #[test]
    fn a_quoted_fence_stays_inside_the_quote() {
        assert_eq!(quote(&lost("```\n", &[]), "", ""), "`a.py` holds:\n\n````\n```\n````");
    }

    #[test]
    fn an_addition_follows_the_files_encoding_and_line_ends() {
        let utf16: Vec<u8> = "\u{feff}one\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [&b"one"[..], b"one\n", b"one\n\n", b"\xef\xbb\xbfone\r\n", &utf16] {
            assert_eq!(text::decode(&[saved, &sequel(saved, "é")].concat()), "one\n\né\n");
        }
        assert_eq!(sequel(b"one\r\n", "two"), b"\r\ntwo\r\n");
    }
}
