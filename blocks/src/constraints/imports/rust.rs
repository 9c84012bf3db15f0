//! Paths, in `use` and anywhere else, that lead to another module or to another crate of the workspace.

use std::collections::BTreeMap;

use super::tokens::Token::{self, Mark, Word};
use super::tokens::{Language, scan};
use super::{Import, Project, folders, join, split};

/// How many groups deep a `use` is followed.
const DEPTH: usize = 32;

/// A file in its crate.
struct Place<'a> {
    project: &'a Project<'a>,
    /// The crate's root file.
    root: String,
    /// The names of its module, from the root.
    module: Vec<&'a str>,
}

pub fn imports(project: &Project<'_>, path: &str, source: &str) -> Vec<Import> {
    let (tokens, lines) = scan(source, Language::Rust);
    let (root, module) = place(project, path);
    let mut place = Place { project, root, module };
    // For each open brace, whether it is an inline module's.
    let (mut found, mut braces, mut rest) = (Vec::new(), Vec::new(), &tokens[..]);
    while let [first, after @ ..] = rest {
        let (line, mut paths) = (lines.get(tokens.len() - rest.len()).copied().unwrap_or_default(), Vec::new());
        rest = match (first, after) {
            (Word("mod"), [Word(name), Mark('{'), after @ ..]) => {
                place.module.push(name);
                braces.push(true);
                after
            }
            (Word("use"), _) | (Word("extern"), [Word("crate"), ..]) => tree(
                after.strip_prefix(&[Word("crate")]).filter(|_| *first == Word("extern")).unwrap_or(after),
                Vec::new(),
                &mut paths,
            ),
            (Word(_), [Mark(':'), Mark(':'), ..]) => tree(rest, Vec::new(), &mut paths),
            (Mark('{'), _) => {
                braces.push(false);
                after
            }
            (Mark('}'), _) => {
                place.module.truncate(place.module.len().saturating_sub(usize::from(braces.pop() == Some(true))));
                after
            }
            _ => after,
        };
        found.extend(paths.iter().filter_map(|names| place.resolve(names)).map(|target| Import { line, target }));
    }
    found
}

/// Reads `a::b` or `a::{b, c::d as e}` into `paths`, and gives what follows.
fn tree<'a, 'b>(mut rest: &'b [Token<'a>], mut names: Vec<&'a str>, paths: &mut Vec<Vec<&'a str>>) -> &'b [Token<'a>] {
    loop {
        match rest {
            [Mark(':'), Mark(':'), after @ ..] => rest = after,
            [Word(name), after @ ..] => {
                names.push(name);
                rest = after;
                if !rest.starts_with(&[Mark(':'), Mark(':')]) {
                    break;
                }
            }
            [Mark('{'), after @ ..] if names.len() < DEPTH => return group(after, &names, paths),
            [Mark('*'), after @ ..] => {
                rest = after;
                break;
            }
            _ => break,
        }
    }
    paths.push(names);
    rest
}

fn group<'a, 'b>(mut rest: &'b [Token<'a>], names: &[&'a str], paths: &mut Vec<Vec<&'a str>>) -> &'b [Token<'a>] {
    loop {
        rest = match rest {
            [Mark('}'), after @ ..] => return after,
            [Word("as"), _, after @ ..] | [Mark(','), after @ ..] => after,
            [Word(_) | Mark('*'), ..] | [Mark(':'), Mark(':'), Word(_), ..] => tree(rest, names.to_vec(), paths),
            _ => return rest,
        }
    }
}

/// The root of the crate that `path` lies in, and its module there. A file under no root is a crate of its own.
fn place<'a>(project: &Project<'_>, path: &'a str) -> (String, Vec<&'a str>) {
    for folder in folders(path) {
        let roots = ["lib.rs", "main.rs"].map(|name| join(folder, name));
        if roots.iter().any(|root| root == path) || folder.ends_with("src/bin") {
            break;
        }
        if let Some(root) = roots.into_iter().find(|root| project.has(root)) {
            let within = path.strip_prefix(folder).unwrap_or(path).trim_end_matches(".rs");
            return (root, within.split('/').filter(|name| !matches!(*name, "" | "mod")).collect());
        }
        if project.has(&join(folder, "Cargo.toml")) {
            break;
        }
    }
    (path.to_owned(), Vec::new())
}

impl Place<'_> {
    fn resolve(&self, names: &[&str]) -> Option<String> {
        let first = *names.first()?;
        let mut module = self.module.clone();
        for name in names {
            match *name {
                "crate" | "$crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                name => module.push(name),
            }
        }
        let is_child = || self.file(&self.root, &[&self.module[..], &[first]].concat()).is_some();
        let (root, module) = if matches!(first, "crate" | "$crate" | "super" | "self") || is_child() {
            (&self.root, &module[..])
        } else {
            (self.project.crates.get_or_init(|| crates(self.project)).get(first)?, names.get(1..)?)
        };
        let innermost = (1..=module.len().min(DEPTH)).rev().find_map(|length| self.file(root, &module[..length]));
        Some(innermost.unwrap_or_else(|| root.clone()))
    }

    fn file(&self, root: &str, module: &[&str]) -> Option<String> {
        let stem = join(split(root).0, &module.join("/"));
        [format!("{stem}.rs"), format!("{stem}/mod.rs")].into_iter().find(|file| self.project.has(file))
    }
}

fn crates(project: &Project<'_>) -> BTreeMap<String, String> {
    let library = |path: &str| {
        let manifest: toml::Table = project.manifest(path).parse().ok()?;
        let text = |table: &str, key: &str| manifest.get(table)?.get(key)?.as_str();
        let name = text("lib", "name").or_else(|| text("package", "name"))?.replace('-', "_");
        let root = join(split(path).0, text("lib", "path").unwrap_or("src/lib.rs"));
        project.has(&root).then_some((name, root))
    };
    project.named(&["Cargo.toml"]).filter_map(library).collect()
}
