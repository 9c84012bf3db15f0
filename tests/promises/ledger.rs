//! The lists in `released/`, which only grow: a line is a name that some program may rely on.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::collections::BTreeSet;
use std::path::Path;

/// Set it to add new names to the lists. It removes none.
const ADD: &str = "PROMISE_NEW_NAMES";

pub type Names = BTreeSet<String>;

pub fn promised(list: &str) -> Names {
    std::fs::read_to_string(file(list)).unwrap().lines().map(String::from).collect()
}

/// Fails where a promised name is not among `found`, and where a name is found that nobody has promised yet.
#[track_caller]
pub fn hold(list: &str, found: &Names) {
    let promised = promised(list);
    let broken = lines(promised.iter().filter(|name| !is_kept(name, found)));
    assert!(broken.is_empty(), "released/{list}.txt promises what is gone or has changed:\n{broken}");
    if std::env::var_os(ADD).is_some() {
        return std::fs::write(file(list), lines(promised.union(found))).unwrap();
    }
    let new = lines(found.difference(&promised));
    assert!(new.is_empty(), "a name holds for good once released. If these are right, run again with {ADD}=1:\n{new}");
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
