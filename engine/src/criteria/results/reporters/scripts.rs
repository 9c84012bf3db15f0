//! What can be seen of a command before it runs: its line, and the scripts and recipes that this leads to.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MOST_FILES: usize = 32;
const MOST_BYTES: u64 = 1 << 20;
const RECIPES: [(&[&str], &[&str]); 4] = [
    (&["make", "gmake"], &["Makefile", "makefile", "GNUmakefile"]),
    (&["npm", "yarn", "pnpm", "bun"], &["package.json"]),
    (&["just"], &["justfile", "Justfile"]),
    (&["task"], &["Taskfile.yml"]),
];

pub struct Scripts(Vec<String>);

impl Scripts {
    pub fn of(root: &Path, line: &str) -> Self {
        let (mut texts, mut seen, mut next) = (vec![line.to_owned()], Vec::<PathBuf>::new(), 0);
        while let Some(text) = texts.get(next) {
            let words: Vec<&str> = words(text).collect();
            let entered = words.windows(2).filter(|pair| ["cd", "-C", "--prefix"].contains(&pair[0]));
            let folders: Vec<&str> = entered.map(|pair| pair[1]).chain([""]).take(MOST_FILES).collect();
            let is_script = |word: &&str| match Path::new(word).extension() {
                Some(ending) => ["sh", "bash", "mk"].iter().any(|known| ending == *known),
                None => word.contains('/'),
            };
            let recipes = RECIPES.iter().filter(|(programs, _)| programs.iter().any(|name| words.contains(name)));
            let names = recipes.flat_map(|(_, files)| *files).copied().chain(words.iter().copied().filter(is_script));
            let paths = names.flat_map(|name| folders.iter().map(move |folder| root.join(folder).join(name)));
            let mut found = Vec::new();
            for path in paths.filter(|path| path.starts_with(root) && path.is_file()) {
                if seen.len() < MOST_FILES && !seen.contains(&path) {
                    let mut text = String::new();
                    let read = File::open(&path).and_then(|file| file.take(MOST_BYTES).read_to_string(&mut text));
                    found.extend(read.is_ok().then_some(text));
                    seen.push(path);
                }
            }
            texts.append(&mut found);
            next += 1;
        }
        Self(texts)
    }

    pub fn mention(&self, text: &str) -> bool {
        self.0.iter().any(|script| script.contains(text))
    }

    /// Whether `program` stands anywhere as a word.
    pub fn name(&self, program: &str) -> bool {
        self.0.iter().any(|script| words(script).any(|word| word == program))
    }

    /// Whether anything is done with `variable` but to set it.
    pub fn read(&self, variable: &str) -> bool {
        let is_set = |after: &str| after.trim_start_matches([' ', ':']).starts_with('=');
        self.0.iter().any(|script| {
            let is_read = |(at, _)| script[..at].ends_with('{') || !is_set(&script[at + variable.len()..]);
            script.match_indices(variable).any(is_read)
        })
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "\"'`;&|()<>=@,".contains(letter))
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recipes_and_scripts_are_followed_at_any_depth() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("web")).unwrap();
        let files = [
            ("Makefile", "A ?= x\ntest:\n\t@./test.sh\n"),
            ("test.sh", "./test.sh; cd web && npm test"),
            ("web/package.json", r#"{"scripts": {"test": "B=1 cargo test"}}"#),
        ];
        files.iter().for_each(|(path, text)| std::fs::write(root.path().join(path), text).unwrap());
        let scripts = Scripts::of(root.path(), "make test");
        assert!(scripts.name("cargo") && !scripts.name("go") && scripts.read("A") && !scripts.read("B"));
        assert!(!Scripts::of(root.path(), "grep x Makefile").name("cargo"));
    }
}
