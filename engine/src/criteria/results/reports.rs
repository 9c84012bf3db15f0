//! Report files that a command writes in the workspace. Only those written anew are read.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use pipe_host::process::Finished;
use pipe_host::text;

use super::TestResults;
use super::junit::{self, Dialect};
use super::reporters::Scripts;

pub const LARGEST_BYTES: u64 = 64 << 20;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Files, each with what changes when it is written.
type Listing = BTreeMap<PathBuf, (u64, i64, i64)>;

/// The reports that `junit:` names.
pub struct Named<'a> {
    root: &'a Path,
    pattern: &'a str,
    glob: GlobMatcher,
    stale: Listing,
}

/// Why `pattern` cannot be a `junit:`, if it cannot.
pub fn report_glob(pattern: &str) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).build();
    Ok(glob.map_err(|cause| format!("`{pattern}` is no valid pattern: {}", cause.kind()))?.compile_matcher())
}

impl<'a> Named<'a> {
    /// To be called before the command runs.
    pub fn expect(root: &'a Path, pattern: &'a str) -> Result<Self, String> {
        let pattern = pattern.trim_start_matches("./");
        let mut named = Self { root, pattern, glob: report_glob(pattern)?, stale: Listing::new() };
        named.stale = named.list()?;
        // A glob may also match files that are no reports, which must stay.
        if !pattern.contains(WILDCARDS) {
            for path in std::mem::take(&mut named.stale).keys() {
                fs::remove_file(path).map_err(|cause| format!("cannot remove the old report {pattern}: {cause}"))?;
            }
        }
        Ok(named)
    }

    fn list(&self) -> Result<Listing, String> {
        let fixed = &self.pattern[..self.pattern.find(WILDCARDS).unwrap_or(self.pattern.len())];
        let (folder, _) = fixed.rsplit_once('/').unwrap_or_default();
        let depth = self.pattern[folder.len()..].trim_start_matches('/').split('/').count();
        let start = self.root.join(folder);
        let real = |folder: &Path| folder.canonicalize().ok();
        if real(&start).zip(real(self.root)).is_some_and(|(start, root)| !start.starts_with(root)) {
            return Err(format!("the report {} lies outside the workspace", self.pattern));
        }
        let is_named = |path: &Path| path.strip_prefix(self.root).is_ok_and(|path| self.glob.is_match(path));
        Ok(list(&start, (!self.pattern.contains("**")).then_some(depth), is_named))
    }

    pub fn read(&self) -> Result<TestResults, String> {
        let fresh = read_fresh(self.root, self.list()?, &self.stale, Dialect::Any)?;
        fresh.ok_or_else(|| {
            format!("the command did not write the report {}, so no test is known to have run", self.pattern)
        })
    }
}

/// The reports of Maven's Surefire and Failsafe, and of Gradle.
pub struct Java<'a> {
    root: &'a Path,
    stale: Listing,
}

impl<'a> Java<'a> {
    /// To be called before the command runs. `None` where nothing speaks for either tool.
    pub fn expect(root: &'a Path, scripts: &Scripts) -> Option<Self> {
        let runs_gradle = scripts.mention("gradle");
        if !(runs_gradle
            || scripts.mention("mvn")
            || ["pom.xml", "gradlew"].iter().any(|file| root.join(file).exists()))
        {
            return None;
        }
        let mut stale = Self::list(root);
        if runs_gradle {
            // Gradle neither runs nor reports tests whose report is up to date.
            stale.retain(|path, _| !lies_under(path, "test-results") || fs::remove_file(path).is_err());
        }
        Some(Self { root, stale })
    }

    fn list(root: &Path) -> Listing {
        list(root, None, |path| {
            let is_report = |name: &str| name.starts_with("TEST-") && name.ends_with(".xml");
            let path = path.strip_prefix(root).unwrap_or(path);
            // Not those of a build that a test ran in the output folder, nor samples among the tests' resources.
            path.file_name().is_some_and(|name| is_report(&name.to_string_lossy()))
                && ["surefire-reports", "failsafe-reports", "test-results"].iter().any(|name| lies_under(path, name))
                && path.iter().filter(|name| ["target", "build"].iter().any(|output| name == output)).count() == 1
                && !lies_under(path, "resources")
        })
    }

    pub fn read(&self, finished: &Finished) -> Option<TestResults> {
        let mut results = read_fresh(self.root, Self::list(self.root), &self.stale, Dialect::Java).ok()??;
        // Both tools stop at the first module that fails.
        let has_modules =
            |file: &str, word| fs::read_to_string(self.root.join(file)).is_ok_and(|text| text.contains(word));
        let may_have_stopped = has_modules("pom.xml", "<module>")
            || ["settings.gradle", "settings.gradle.kts"].iter().any(|file| has_modules(file, "include"));
        results.is_complete = finished.exit.succeeded() || results.has_failure() && !may_have_stopped;
        Some(results)
    }
}

fn lies_under(path: &Path, folder: &str) -> bool {
    path.iter().any(|name| name == folder)
}

/// The plain files under `folder` that are wanted. Links are not followed.
fn list(folder: &Path, depth: Option<usize>, is_wanted: impl Fn(&Path) -> bool) -> Listing {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).max_depth(depth);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules");
    let wanted = walk.build().flatten().filter(|entry| is_wanted(entry.path()));
    let stamp = |entry: ignore::DirEntry| {
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((entry.into_path(), (file.ino(), file.mtime(), file.mtime_nsec())))
    };
    wanted.filter_map(stamp).collect()
}

fn read_fresh(root: &Path, now: Listing, stale: &Listing, dialect: Dialect) -> Result<Option<TestResults>, String> {
    let fresh = now.iter().filter(|(path, stamp)| stale.get(*path) != Some(stamp));
    let read = |(path, _): (&PathBuf, _)| {
        let shown = path.strip_prefix(root).unwrap_or(path).display();
        read_report(path, dialect).map_err(|cause| format!("the report {shown} {cause}"))
    };
    Ok(TestResults::join(fresh.map(read).collect::<Result<Vec<_>, _>>()?))
}

pub fn read_report(path: &Path, dialect: Dialect) -> Result<TestResults, String> {
    if path.metadata().is_ok_and(|file| file.len() > LARGEST_BYTES) {
        return Err(format!("is larger than {} MiB", LARGEST_BYTES >> 20));
    }
    let bytes = fs::read(path).map_err(|cause| format!("cannot be read: {cause}"))?;
    junit::parse(&text::decode(&bytes), dialect).map_err(|cause| format!("is not JUnit XML: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_reads_the_reports_that_are_new_and_removes_nothing() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, name: &str| {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), format!("<testcase name='{name}'/>")).unwrap();
        };
        write("a/out/old.xml", "old");
        let named = Named::expect(root.path(), "*/out/*.xml").unwrap();
        assert!(named.read().unwrap_err().contains("did not write"));
        [("a/out/1.xml", "one"), ("b/out/2.xml", "two"), ("b/3.xml", "no")]
            .iter()
            .for_each(|(at, name)| write(at, name));
        assert_eq!(Vec::from_iter(named.read().unwrap().tests.into_iter().map(|test| test.name)), ["one", "two"]);
        assert!(root.path().join("a/out/old.xml").exists());
    }

    #[test]
    fn a_link_cannot_make_the_engine_remove_or_read_a_file_elsewhere() {
        let (root, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let report = elsewhere.path().join("report.xml");
        let awaited = ["out/report.xml", "*/*.xml", "link.xml"].map(|path| Named::expect(root.path(), path).unwrap());
        fs::write(&report, "<testcase name='a'/>").unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), root.path().join("out")).unwrap();
        std::os::unix::fs::symlink(&report, root.path().join("link.xml")).unwrap();
        assert!(awaited.iter().all(|named| named.read().is_err()));
        assert!(Named::expect(root.path(), "out/report.xml").is_err() && report.exists());
    }
}
