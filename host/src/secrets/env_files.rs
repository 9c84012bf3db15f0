//! The secrets in a project's `.env` files, whether or not git tracks them.

use std::collections::BTreeSet;
use std::path::Path;

use super::Secrets;
use crate::files::{Blobs, Tree};
use crate::text;

/// A larger file is no list of variables.
const FILE_BYTES: u64 = 256 << 10;
/// A file with one of these in its name holds stand-ins.
const SAMPLES: [&str; 6] = ["example", "sample", "template", "tmpl", "dist", "schema"];
/// A folder with one of these is a package, which may have an ignored `.env` of its own.
const MANIFESTS: [&str; 8] = [
    "package.json",
    "pyproject.toml",
    "requirements.txt",
    "manage.py",
    "go.mod",
    "Gemfile",
    "composer.json",
    "Dockerfile",
];

/// Whether a file of this name holds variables: `.env`, `.env.local`, `prod.env` or `.envrc`, but not `.env.example`.
pub fn is_env_file(name: &str) -> bool {
    (name == ".envrc" || name.starts_with(".env.") || name.ends_with(".env"))
        && !name.split('.').any(|part| SAMPLES.contains(&part))
}

impl Secrets {
    /// Adds those of `folder`, and of the folders above it in its repository.
    pub fn add_env_files(&mut self, folder: &Path) {
        let depth = folder.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        for folder in folder.ancestors().take(depth + 1) {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
            for name in BTreeSet::from_iter(names.filter(|name| is_env_file(name))) {
                self.add_env_file(&folder.join(name));
            }
        }
    }

    /// Adds those among a run's starting files, and those that lie ignored in the packages of `from`.
    pub fn add_nested_env_files(&mut self, start: &Tree, blobs: &dyn Blobs, from: Option<&Path>) -> crate::Result<()> {
        let mut packages = BTreeSet::new();
        for (path, entry) in start.iter() {
            let (folder, name) = path.as_str().rsplit_once('/').unwrap_or(("", path.as_str()));
            if is_env_file(name) {
                self.add_assignments(&text::decode(&blobs.get(entry.hash)?));
            }
            if !folder.is_empty() && (name.starts_with(".env") || MANIFESTS.contains(&name)) {
                packages.insert(folder);
            }
        }
        for package in packages.into_iter().filter_map(|folder| Some(from?.join(folder))) {
            [".env", ".env.local"].into_iter().for_each(|name| self.add_env_file(&package.join(name)));
        }
        Ok(())
    }

    /// One that cannot be read, such as a virtual environment named `.env`, has none to add.
    fn add_env_file(&mut self, path: &Path) {
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() <= FILE_BYTES) {
            self.add_assignments(&text::decode(&std::fs::read(path).unwrap_or_default()));
        }
    }

    pub(super) fn add_assignments(&mut self, text: &str) {
        for (name, value) in assignments(&text[..text.floor_char_boundary(FILE_BYTES as usize)]) {
            self.add_variable(name, value, &[]);
        }
    }
}

/// Reads what dotenv, Docker and a shell would, and also a line that is commented out: its key may still be good.
fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1));
    starts.filter_map(|start| {
        let (name, value) = text[start..].lines().next()?.split_once('=')?;
        let rest = text[start + name.len() + 1..].trim_start_matches([' ', '\t']);
        let name = name.trim_start_matches(['#', ' ', '\t']).trim_start_matches("export ").trim();
        // A value in quotes may run over several lines.
        let quoted = ['"', '\''].into_iter().find_map(|quote| Some(rest.strip_prefix(quote)?.split_once(quote)?.0));
        let is_name =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        is_name.then(|| (name, quoted.unwrap_or_else(|| value.split(" #").next().unwrap_or(value).trim())))
    })
}
