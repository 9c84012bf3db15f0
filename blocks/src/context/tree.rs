//! The instruction files that lie in a workspace, where an agent's own program may find them.

use std::collections::BTreeSet;

use pipe_engine::agent::Agent;
use pipe_host::files::{Blobs, Entry, Mode, RelPath, Tree};
use pipe_host::{Result, text};

use super::{SKILL_FOLDERS, markup, skills};

/// Instruction files, at any depth.
const NAMES: &[&str] = &[
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    "copilot-instructions.md",
    ".cursorrules",
    ".windsurfrules",
];
const RULE_FOLDERS: &[&str] = &[".claude/rules", ".cursor/rules", ".github/instructions"];
/// The programs that would load one of these follow imports. The others read `@path` as words.
const IMPORTERS: &[&str] = &["CLAUDE.local.md", "GEMINI.md"];
const LINK_HOPS: usize = 8;

fn has_known_name(path: &str) -> bool {
    // A program finds `claude.md` only where the file system ignores letter case.
    let own = markup::name(path);
    NAMES.iter().any(|name| *name == own || cfg!(target_os = "macos") && name.eq_ignore_ascii_case(own))
}

pub fn lies_in(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether `path` lies in one of `folders`, at any depth of the project.
fn lies_in_any(path: &str, folders: &[&str]) -> bool {
    let starts = [0].into_iter().chain(path.match_indices("/.").map(|(slash, _)| slash + 1));
    starts.map(|start| &path[start..]).any(|rest| folders.iter().any(|folder| lies_in(rest, folder)))
}

fn is_instruction(path: &str) -> bool {
    has_known_name(path) || lies_in_any(path, SKILL_FOLDERS) || lies_in_any(path, RULE_FOLDERS)
}

pub fn is_skill(path: &str) -> bool {
    lies_in_any(path, SKILL_FOLDERS)
}

/// The files by which a program finds instructions unasked, and those that `named` names. With these gone it loads
/// nothing, so a skill's data and a file that is only imported can stay for the tests that read them.
pub fn entry_points(tree: &Tree, named: &[RelPath]) -> Vec<RelPath> {
    let is_entry = |(path, entry): &(&RelPath, &Entry)| {
        let path = path.as_str();
        let starts_a_skill = entry.mode == Mode::Link || markup::name(path).eq_ignore_ascii_case(skills::FILE);
        let is_text = markup::is_prose(path) || !markup::name(path).contains('.');
        let is_named = |it: &RelPath| it.as_str() == path && is_text || starts_a_skill && lies_in(path, it.as_str());
        named.iter().any(is_named) || is_instruction(path) && (starts_a_skill || !is_skill(path))
    };
    tree.iter().filter(is_entry).map(|(path, _)| path.clone()).collect()
}

/// The instruction files of folders below the root.
pub fn nested(tree: &Tree) -> impl Iterator<Item = &str> {
    let files = tree.iter().filter(|(_, entry)| entry.mode != Mode::Link).map(|(path, _)| path.as_str());
    files.filter(|path| has_known_name(path) && path.contains('/') && !path.starts_with('.'))
}

fn read(tree: &Tree, blobs: &dyn Blobs, path: &str) -> Result<Option<String>> {
    tree.get(path).map(|entry| Ok(text::decode(&blobs.get(entry.hash)?))).transpose()
}

/// The file or folder that `path` leads to through any links on its way, if the tree has it.
pub fn follow(tree: &Tree, blobs: &dyn Blobs, path: &str) -> Option<String> {
    let mut path = path.to_owned();
    for _ in 0..LINK_HOPS {
        let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        let Some(end) = ends.find(|end| tree.get(&path[..*end]).is_some_and(|entry| entry.mode == Mode::Link)) else {
            return tree.contains(&path).then_some(path);
        };
        let target = read(tree, blobs, &path[..end]).ok()??;
        path = markup::beside(&path[..end], &format!("{target}{}", &path[end..]));
    }
    None
}

fn files_in<'a>(tree: &'a Tree, place: &'a str) -> Box<dyn Iterator<Item = String> + 'a> {
    if tree.get(place).is_some() {
        return Box::new([place.to_owned()].into_iter());
    }
    Box::new(tree.iter().map(|(path, _)| path.as_str()).filter(move |path| lies_in(path, place)).map(String::from))
}

/// The files that `roots` name, lead to, and import where `imported` agrees.
fn closure(
    tree: &Tree,
    blobs: &dyn Blobs,
    mut roots: Vec<String>,
    imported: impl Fn(&str) -> bool,
) -> Result<BTreeSet<String>> {
    let (mut seen, mut files) = (BTreeSet::new(), BTreeSet::new());
    while let Some(path) = roots.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        files.extend(tree.get(&path).map(|_| path.clone()));
        match follow(tree, blobs, &path) {
            Some(real) if real != path || tree.get(&real).is_none() => roots.extend(files_in(tree, &real)),
            // A skill's mention of a file imports nothing.
            Some(_) if markup::is_prose(&path) && !path.contains("skills/") => {
                let imports = markup::imports(&read(tree, blobs, &path)?.unwrap_or_default());
                let imports = imports.iter().map(|written| markup::beside(&path, written));
                roots.extend(imports.filter(|import| tree.get(import).is_some() && imported(import)));
            }
            _ => {}
        }
    }
    Ok(files)
}

/// Every file that instructs an agent: the usual ones at any depth, the `named` ones, their imports, skills, and links
/// to any of them. Code, data and an imported README stay out of it, as the project needs them for more than that.
pub fn instructions(tree: &Tree, blobs: &dyn Blobs, named: &[RelPath]) -> Result<BTreeSet<RelPath>> {
    let usual = tree.iter().map(|(path, _)| path.as_str()).filter(|path| is_instruction(path));
    let is_text = |path: &&str| markup::is_prose(path) || !markup::name(path).contains('.') || tree.get(path).is_none();
    let roots = usual.chain(named.iter().map(RelPath::as_str).filter(is_text)).map(String::from).collect();
    let is_readme = |path: &str| markup::name(path).to_lowercase().starts_with("readme");
    let mut files = closure(tree, blobs, roots, |path| markup::is_prose(path) && !is_readme(path))?;
    files.retain(|path| !is_readme(path) || is_instruction(path) || named.iter().any(|it| lies_in(path, it.as_str())));
    let links = tree.iter().filter(|(_, entry)| entry.mode == Mode::Link).map(|(path, _)| path.as_str());
    let leads_there = |link: &&str| follow(tree, blobs, link).is_some_and(|real| files.contains(&real));
    let links: Vec<&str> = links.filter(leads_there).collect();
    Ok(files.iter().map(String::as_str).chain(links).filter_map(|path| RelPath::new(path).ok()).collect())
}

/// The texts that an agent loads by itself, trimmed.
pub fn loaded(tree: &Tree, blobs: &dyn Blobs, agent: &dyn Agent) -> Result<BTreeSet<String>> {
    let roots = agent.loads_itself(&|path| follow(tree, blobs, path).is_some());
    let imports = !agent.loads_itself(&|path| IMPORTERS.contains(&path)).is_empty();
    let files = closure(tree, blobs, roots, |_| imports)?;
    let is_read = |path: &&String| !path.contains("skills/") || markup::name(path).eq_ignore_ascii_case(skills::FILE);
    let texts = files.iter().filter(is_read).filter_map(|path| read(tree, blobs, path).transpose());
    texts.map(|text| Ok(text?.trim().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use pipe_engine::agent::{Call, Failure};
    use pipe_host::files::{Entry, MemoryBlobs};

    use super::*;

    /// Loads the first of its paths that exists.
    struct Loader(&'static [&'static str]);

    impl Agent for Loader {
        fn call(&self, _: &Call<'_>) -> Result<String, Failure> {
            Err(Failure::Hard("it is never called".into()))
        }

        fn loads_itself(&self, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
            self.0.iter().find(|path| exists(path)).map(|path| path.to_string()).into_iter().collect()
        }
    }

    /// A text that starts with `->` is a link.
    fn project(blobs: &MemoryBlobs) -> Tree {
        let files = [
            ("CLAUDE.md", "->docs/guide.md"),
            ("docs/guide.md", "@style.md @../package.json @../README.md"),
            ("docs/style.md", "terse @guide.md"),
            ("docs/other.md", "other"),
            ("alias.md", "->CLAUDE.md"),
            ("loop", "->loop"),
            ("package.json", "{}"),
            ("README.md", "readme"),
            ("api/agents.md", "nested"),
            (".claude/skills", "->../shared"),
            ("shared/pdf/SKILL.md", "skill"),
        ];
        Tree::default().edit(files.map(|(path, text)| {
            let (mode, text) = text.strip_prefix("->").map_or((Mode::File, text), |target| (Mode::Link, target));
            (RelPath::new(path).unwrap(), Some(Entry { mode, hash: blobs.put(text.as_bytes()).unwrap() }))
        }))
    }

    #[test]
    fn instructions_are_found_through_links_and_imports_but_the_project_is_left() {
        let blobs = MemoryBlobs::default();
        let tree = project(&blobs);
        let found = instructions(&tree, &blobs, &[]).unwrap();
        let left: Vec<&str> =
            tree.iter().map(|(path, _)| path.as_str()).filter(|path| !found.contains(*path)).collect();
        assert_eq!(left, ["README.md", "api/agents.md", "docs/other.md", "loop", "package.json"]);
    }

    #[test]
    fn imports_count_as_loaded_only_for_a_program_that_follows_them() {
        let blobs = MemoryBlobs::default();
        let loads = |paths, text: &str| loaded(&project(&blobs), &blobs, &Loader(paths)).unwrap().contains(text);
        assert!(loads(&["CLAUDE.md", "CLAUDE.local.md"], "terse @guide.md") && loads(&[".claude/skills"], "skill"));
        assert!(!loads(&["CLAUDE.md"], "terse @guide.md") && !loads(&[], "skill"));
    }
}
