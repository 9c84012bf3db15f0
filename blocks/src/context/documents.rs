//! The instruction files as the harness reads them, in their order of authority.

use std::collections::BTreeSet;
use std::path::PathBuf;

use pipe_engine::config::ConfigError;
use pipe_engine::harness::BuildContext;
use pipe_host::text;

use super::markup;

const IMPORT_DEPTH: usize = 16;
/// Past this an agent that loads a file itself pays for it in each call, whatever the budget is.
const LARGE_BYTES: usize = 64 << 10;

pub struct Document {
    /// From the harness's folder.
    pub path: String,
    pub text: String,
    /// Only a Markdown link leads to it.
    pub is_linked: bool,
}

struct Reader<'a> {
    context: &'a BuildContext<'a>,
    documents: Vec<Document>,
    visited: BTreeSet<String>,
    /// The folders that imports may not leave. An agent can edit these files, and must not read others through them.
    roots: Vec<PathBuf>,
}

/// Each file followed by its imports, and last the files that they link to. No text is there twice.
pub fn read(context: &BuildContext<'_>, files: &[String], budget: usize) -> Result<Vec<Document>, ConfigError> {
    let roots =
        [".", super::root(context)].iter().filter_map(|root| context.dir().join(root).canonicalize().ok()).collect();
    let mut reader = Reader { context, documents: Vec::new(), visited: BTreeSet::new(), roots };
    for (place, file) in files.iter().enumerate() {
        let path = context.resolve(file);
        // A file that the user names may import what lies beside it.
        reader.roots.extend(context.dir().join(markup::beside(&path, ".")).canonicalize());
        reader.visit(&path, &mut Vec::new()).map_err(|error| error.under(place))?;
    }
    for Document { path, text, .. } in &reader.documents {
        if text::tokens(text) > budget || text.len() > LARGE_BYTES {
            context.warn(format!(
                "context: {path} is about {} tokens, and the budget is {budget}. Keep it to a map, and link to the rest",
                text::tokens(text)
            ));
        }
    }
    reader.follow_links();
    Ok(reader.documents)
}

impl Reader<'_> {
    fn visit(&mut self, path: &str, chain: &mut Vec<String>) -> Result<(), ConfigError> {
        let real = self.behind_links(path);
        if chain.contains(&real) {
            let cycle = format!("{} -> {real}", chain.join(" -> "));
            return Err(ConfigError::at("", format!("the imports form a cycle: {cycle}; remove one of them")));
        } else if chain.len() > IMPORT_DEPTH {
            return Err(ConfigError::at(
                "",
                format!("imports nest deeper than the limit of {IMPORT_DEPTH}, at {real}"),
            ));
        } else if !self.visited.insert(real.clone()) {
            return Ok(());
        }
        let text = self.context.read(path)?;
        self.add(path, &text, false);
        chain.push(real.clone());
        for written in markup::imports(&text) {
            // In a linked file, some programs start from the link and others from its target.
            let places = [markup::beside(&real, &written), markup::beside(path, &written)];
            match places.iter().find(|place| self.context.exists(place)) {
                Some(import) if !self.is_inside(import) => self.context.warn(format!(
                    "context: {path} imports {written}, which lies outside the project. To send it, add it to `files`"
                )),
                Some(import) => match self.context.read(import) {
                    Ok(_) => self.visit(import, chain)?,
                    Err(error) if markup::is_prose(&written) => {
                        self.context.warn(format!("context: {path} imports {written}, which is left out: {error}"));
                    }
                    Err(_) => {}
                },
                None if markup::is_prose(&written) => {
                    self.context.warn(format!("context: {path} imports {written}, which is missing or cannot be read"));
                }
                None => {}
            }
        }
        chain.pop();
        Ok(())
    }

    fn follow_links(&mut self) {
        let links = |document: &Document| -> Vec<String> {
            markup::links(&document.text).iter().map(|link| markup::beside(&document.path, link)).collect()
        };
        for path in self.documents.iter().flat_map(links).collect::<Vec<_>>() {
            match (self.is_inside(&path) && self.context.exists(&path)).then(|| self.context.read(&path)) {
                Some(Ok(text)) => self.add(&path, &text, true),
                Some(Err(error)) => self.context.warn(format!("context: a linked file is left out: {error}")),
                None => {}
            }
        }
    }

    fn add(&mut self, path: &str, text: &str, is_linked: bool) {
        let text = text.trim();
        let only_imports = text.split_whitespace().all(|word| word.starts_with('@'));
        if !only_imports && self.documents.iter().all(|document| document.text != text) {
            self.documents.push(Document { path: path.to_owned(), text: text.to_owned(), is_linked });
        }
    }

    fn behind_links(&self, path: &str) -> String {
        let next = |path: &String| Some(markup::beside(path, &self.context.link_target(path)?));
        std::iter::successors(Some(path.to_owned()), next).take(IMPORT_DEPTH).last().unwrap_or_default()
    }

    /// A file that has gone since the harness was frozen is judged by its path.
    fn is_inside(&self, path: &str) -> bool {
        let written = PathBuf::from(markup::join(&self.context.dir().to_string_lossy(), path));
        let real = written.canonicalize().unwrap_or(written);
        self.roots.iter().any(|root| real.starts_with(root))
    }
}
