//! The lists in `released/`, where a line is a name that some program may rely on. Only the changelog can end one.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::collections::BTreeSet;
use std::path::Path;

/// Set it to add new names to the lists, and to drop those whose end the changelog names.
const ADD: &str = "PROMISE_NEW_NAMES";

pub type Names = BTreeSet<String>;

pub fn promised(list: &str) -> Names {
    std::fs::read_to_string(file(list)).unwrap().lines().map(String::from).collect()
}

/// Fails where a promised name is not among `found` and the changelog does not say so, and where a name is found that
/// nobody has promised yet.
#[track_caller]
pub fn hold(list: &str, found: &Names) {
    let promised = promised(list);
    let changelog = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("CHANGELOG.md")).unwrap();
    let broken = lines(unannounced(&promised, found, &changelog).into_iter());
    assert!(
        broken.is_empty(),
        "released/{list}.txt promises what is gone or has changed. Mend that, or name it in CHANGELOG.md:\n{broken}"
    );
    if std::env::var_os(ADD).is_some() {
        let listed = promised.union(found).filter(|name| is_kept(name, found));
        return std::fs::write(file(list), lines(listed)).unwrap();
    }
    let new = lines(found.difference(&promised));
    assert!(new.is_empty(), "a name is a promise once released. If these are right, run again with {ADD}=1:\n{new}");
}

/// The broken promises that no code span under "Unreleased" names.
fn unannounced<'a>(promised: &'a Names, found: &Names, changelog: &str) -> Vec<&'a String> {
    let unreleased = changelog.split("\n## ").find(|section| section.starts_with("Unreleased")).unwrap_or_default();
    let spans = Vec::from_iter(unreleased.split('`').skip(1).step_by(2).map(words));
    let remaining = Vec::from_iter(found.iter().map(|line| subject(line)));
    let is_announced = |line: &str| {
        let path = subject(line);
        // What holds it counts only where all of that is gone, as with a command and its flags.
        let gone =
            (1..path.len()).map(|end| &path[..end]).filter(|it| !remaining.iter().any(|kept| kept.starts_with(it)));
        gone.chain([&path[..]]).any(|path| {
            // One word, such as `id`, could mean any field.
            let is_top = matches!(path, [.., "harness" | "gets", _] | [_, _]);
            spans.iter().any(|span| span.len() > usize::from(!is_top) && path.ends_with(span))
        })
    };
    promised.iter().filter(|line| !is_kept(line, found) && !is_announced(line)).collect()
}

/// What a line is about, less its type.
fn subject(line: &str) -> Vec<&str> {
    let ends = [": ", " is optional", " repeats", " needs [", "(&", "(self", "(impl", "()"];
    let end = ends.iter().filter_map(|end| line.find(end)).min().unwrap_or(line.len());
    ["pipe"].into_iter().chain(words(line[..end].trim_start_matches("pipe "))).filter(|word| *word != "has").collect()
}

fn words(text: &str) -> Vec<&str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"_-/".contains(letter))
        .filter(|it| !it.is_empty())
        .collect()
}

/// A name that was promised with no type may come to have one.
fn is_kept(name: &str, found: &Names) -> bool {
    let typed = format!("{name}: ");
    found.contains(name) || found.range(typed.clone()..).next().is_some_and(|next| next.starts_with(&typed))
}

fn lines<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| format!("{name}\n")).collect()
}

fn file(list: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/promises/released/{list}.txt"))
}

#[test]
fn a_break_passes_only_where_the_unreleased_changelog_names_it() {
    let kept = ["pipe run --json: switch", "harness.limits.run: string", "run prints run.id: string", "Harness::dir()"];
    let cases = [
        ("pipe run --apply: switch", "pipe run --apply", "pipe run"),
        ("pipe gc --all: switch", "pipe gc", "gc --other"),
        ("gc prints gc.freed: number", "pipe gc", "freed"),
        ("harness.limits.cost is optional", "limits.cost", "limits"),
        ("harness.secrets[]: string", "secrets", "other.secrets"),
        ("harness.limits.run = \"off\"", "limits.run: off", "limits.run"),
        ("run prints run.cost_usd: number", "run.cost_usd", "cost_usd"),
        ("an agent gets PIPE_SEED", "PIPE_SEED", "PIPE_STAGE"),
        ("Harness::run(&self, &str) -> Run", "Harness::run", "Harness"),
        ("GET /studies", "GET /studies", "GET /runs"),
    ];
    let found = Names::from(kept.map(String::from));
    for (line, name, other) in cases {
        let promised = Names::from_iter(kept.into_iter().chain([line]).map(String::from));
        let log =
            |now: &str, then: &str| format!("# Changelog\n## Unreleased\n- `{now}` {name}\n## 0.1.0\n- `{then}`\n");
        assert_eq!(unannounced(&promised, &found, &log(name, other)), [""; 0], "{line}");
        assert_eq!(unannounced(&promised, &found, &log(other, name)), [line]);
    }
}
