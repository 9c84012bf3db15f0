//! The direction of imports between the layers of a project.

use std::collections::{BTreeMap, BTreeSet};

use pipe_engine::config::ConfigError;
use pipe_host::Result;
use pipe_host::files::{Blobs, Globs, Patch, Tree};
use schemars::JsonSchema;
use serde::Deserialize;

use super::imports::{Import, Project};
use crate::dag::Dag;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LayerSettings {
    /// Globs of its files. A file that several layers match belongs to the one with the longest glob.
    paths: Vec<String>,
    /// The layers that it may import, and with them all that those may.
    #[serde(default)]
    uses: Vec<String>,
}

pub struct Layers {
    settings: BTreeMap<String, LayerSettings>,
    /// Each glob with its layer, the longest first.
    globs: Vec<(Globs, String)>,
    dag: Dag,
}

/// An import against the direction.
struct Violation<'a> {
    path: &'a str,
    from: &'a str,
    to: &'a str,
    import: Import,
}

impl Layers {
    pub fn new(settings: &BTreeMap<String, LayerSettings>) -> Result<Self, ConfigError> {
        let dag = Dag::new(settings.iter().map(|(name, layer)| (name.as_str(), &layer.uses[..])), "layer", "uses")?;
        let mut globs = Vec::new();
        for (name, layer) in settings {
            if layer.paths.is_empty() {
                return Err(ConfigError::at("paths", "a layer needs at least one path").under(name));
            }
            for glob in &layer.paths {
                let compiled = crate::globs(std::slice::from_ref(glob), "paths").map_err(|error| error.under(name))?;
                globs.push((glob.trim_end_matches(['*', '/']).len(), (compiled, name.clone())));
            }
        }
        globs.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
        Ok(Self { settings: settings.clone(), globs: globs.into_iter().map(|(_, glob)| glob).collect(), dag })
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.settings
            .iter()
            .map(|(name, layer)| format!("The layer {name} ({}) {}.", layer.paths.join(", "), self.freedom(name)))
    }

    fn freedom(&self, name: &str) -> String {
        let others = self.settings.keys().map(String::as_str).filter(|other| *other != name);
        let usable: Vec<&str> = others.filter(|other| self.dag.reaches(name, other)).collect();
        if usable.is_empty() {
            "may import no other layer".into()
        } else {
            format!("may import only {}", usable.join(", "))
        }
    }

    /// The imports against the direction that `patch` adds. A file that is renamed within its layer keeps those it had.
    pub fn violations(&self, start: &Tree, patch: &Patch, blobs: &dyn Blobs) -> Result<Vec<String>> {
        let after = start.patched(patch);
        let old = self.among(&Project::new(start, blobs), patch)?;
        let is_gone = |path: &str| after.get(path).is_none();
        let is_old = |new: &Violation<'_>| {
            old.iter().any(|old| {
                let same_file = old.path == new.path || is_gone(old.path) && start.get(new.path).is_none();
                let same_target = old.import.target == new.import.target
                    || start.get(&old.import.target).is_some() && is_gone(&old.import.target);
                same_file && same_target && (old.from, old.to) == (new.from, new.to)
            })
        };
        let told = |Violation { path, from, to, import: Import { line, target } }| {
            format!("{path}:{line} imports {target} of the layer {to}, but {from} {}", self.freedom(from))
        };
        Ok(self.among(&Project::new(&after, blobs), patch)?.into_iter().filter(|new| !is_old(new)).map(told).collect())
    }

    /// The breaches in those files of `project` that `patch` names, one for each file and target.
    fn among<'a>(&'a self, project: &Project<'_>, patch: &'a Patch) -> Result<Vec<Violation<'a>>> {
        let mut violations = Vec::new();
        for (path, from) in patch.0.keys().filter_map(|path| Some((path.as_str(), self.layer_of(path.as_str())?))) {
            let mut seen = BTreeSet::new();
            for import in project.imports(path)?.into_iter().filter(|import| seen.insert(import.target.clone())) {
                let barred = self.layer_of(&import.target).filter(|to| !self.dag.reaches(from, to));
                violations.extend(barred.map(|to| Violation { path, from, to, import }));
            }
        }
        Ok(violations)
    }

    fn layer_of(&self, path: &str) -> Option<&str> {
        self.globs.iter().find(|(glob, _)| glob.matches(path)).map(|(_, name)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use pipe_engine::config::settings;
    use pipe_host::files::{MemoryBlobs, RelPath};
    use serde_json::json;

    use super::*;
    use crate::testing::edited;

    fn blamed(written: &[(&str, &str)], removed: &[&str]) -> Vec<String> {
        let settings = json!({
            "ui": {"paths": ["**"], "uses": ["core"]}, "core": {"paths": ["core/**"], "uses": ["db"]}, "db": {"paths": ["core/db.py"]},
        });
        let (layers, blobs) = (Layers::new(&settings::read(&settings).unwrap()).unwrap(), MemoryBlobs::default());
        let files = [("view.py", ""), ("menu.py", ""), ("core/db.py", ""), ("core/legacy.py", "import view\n")];
        let start = edited(&Tree::default(), &files, &blobs);
        let after =
            edited(&start, written, &blobs).edit(removed.iter().map(|path| (RelPath::new(path).unwrap(), None)));
        layers.violations(&start, &start.diff(&after), &blobs).unwrap()
    }

    #[test]
    fn a_layer_may_import_all_that_lies_below_it_and_nothing_above() {
        assert_eq!(blamed(&[("view.py", "import os, menu, core.db, core.legacy\n")], &[]), [""; 0]);
        let upwards = blamed(&[("core/db.py", "import os\nfrom . import legacy\n")], &[]);
        assert_eq!(
            upwards,
            ["core/db.py:2 imports core/legacy.py of the layer core, but db may import no other layer"]
        );
    }

    #[test]
    fn a_breach_that_was_there_is_not_blamed_on_the_artifact() {
        assert_eq!(blamed(&[("core/legacy.py", "x = 1\nfrom view import y\n")], &[]), [""; 0]);
        assert_eq!(blamed(&[("core/renamed.py", "import view\n")], &["core/legacy.py"]), [""; 0]);
        assert_eq!(blamed(&[("page.py", ""), ("core/legacy.py", "import page\n")], &["view.py"]), [""; 0]);
        assert_eq!(blamed(&[("core/copy.py", "import view\n")], &[]).len(), 1);
        assert_eq!(blamed(&[("core/legacy.py", "import view, menu\n")], &[]).len(), 1);
    }
}
