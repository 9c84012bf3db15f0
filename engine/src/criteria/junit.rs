//! JUnit reports: proof that tests really ran.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use roxmltree::Node;

use crate::text;
use crate::workspace::RelPath;

const LARGEST_BYTES: u64 = 16 << 20;
const NAMED: usize = 10;

/// How often each test ran, as names can repeat.
pub type Ran = BTreeMap<String, u32>;

#[derive(Debug, Default, PartialEq)]
pub struct Report {
    pub ran: Ran,
    failed: Vec<String>,
}

/// The report's place, unless a link on the way leads out of the workspace.
fn place(root: &Path, path: &RelPath) -> Option<PathBuf> {
    let path = root.join(path.as_str());
    let folder = path.parent()?.canonicalize().ok().filter(|folder| folder.starts_with(root))?;
    Some(folder.join(path.file_name()?))
}

/// Removes a report that is there already, so that only one written anew can be read.
pub fn clear(root: &Path, path: &RelPath) -> Result<(), String> {
    let Some(place) = place(root, path).filter(|place| place.symlink_metadata().is_ok()) else {
        let through_link = root.join(path.as_str()).exists();
        return if through_link { Err(format!("the report {path} lies outside the workspace")) } else { Ok(()) };
    };
    fs::remove_file(place).map_err(|cause| format!("cannot remove the old report {path}: {cause}"))
}

pub fn read(root: &Path, path: &RelPath) -> Result<Report, String> {
    let found =
        place(root, path).and_then(|place| Some((place.symlink_metadata().ok().filter(|file| file.is_file())?, place)));
    let (file, place) =
        found.ok_or_else(|| format!("the command did not write the report {path}, so no test is known to have run"))?;
    if file.len() > LARGEST_BYTES {
        return Err(format!("the report {path} is larger than {} MiB", LARGEST_BYTES >> 20));
    }
    let bytes = fs::read(place).map_err(|cause| format!("cannot read the report {path}: {cause}"))?;
    parse(&text::decode(&bytes)).map_err(|cause| format!("the report {path} is not JUnit XML: {cause}"))
}

pub fn parse(xml: &str) -> Result<Report, roxmltree::Error> {
    // Runners copy colour codes into their reports, which XML forbids.
    let xml = text::printable(xml.trim_start());
    let document = roxmltree::Document::parse(&xml)?;
    let mut report = Report::default();
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let (class, name) = (case.attribute("classname").unwrap_or(""), case.attribute("name").unwrap_or(""));
        let id = if class.is_empty() { name.to_owned() } else { format!("{class}::{name}") };
        let failed = has(case, "failure") || has(case, "error");
        if failed {
            report.failed.push(id.clone());
        }
        let skipped =
            has(case, "skipped") || matches!(case.attribute("status"), Some("notrun" | "disabled" | "skipped"));
        if !(skipped || failed && stands_for_a_file(case, class, name)) {
            *report.ran.entry(id).or_default() += 1;
        }
    }
    let counts = |suite: &Node<'_, '_>, key| suite.attribute(key).and_then(|count| count.parse::<u32>().ok()) > Some(0);
    let broken = document.descendants().find(|suite| counts(suite, "failures") || counts(suite, "errors"));
    if let Some(suite) = broken.filter(|_| report.failed.is_empty()) {
        report.failed.push(suite.attribute("name").unwrap_or("the suite").to_owned());
    }
    Ok(report)
}

fn has(case: Node<'_, '_>, tag: &str) -> bool {
    case.children().any(|child| child.has_tag_name(tag))
}

/// Runners report a file that does not load as one failed test, which is rightly gone once the file loads.
fn stands_for_a_file(case: Node<'_, '_>, class: &str, name: &str) -> bool {
    case.children().any(|child| child.attribute("message") == Some("collection failure"))
        || class.ends_with("_FailedTest")
        || name.contains("Test suite failed to run")
        || [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx"].iter().any(|ending| name.ends_with(ending))
}

impl Report {
    pub fn judge(&self, baseline: Option<&Ran>) -> Result<String, String> {
        let gone = |(name, times): (&String, &u32)| (self.ran.get(name).unwrap_or(&0) < times).then(|| name.clone());
        let missing: Vec<String> = baseline.into_iter().flatten().filter_map(gone).collect();
        let list = |names: &[String]| {
            format!("{}: {}", text::count(names.len(), "test"), names[..names.len().min(NAMED)].join(", "))
        };
        if !self.failed.is_empty() {
            Err(format!("the report shows a failure in {}", list(&self.failed)))
        } else if !missing.is_empty() {
            Err(format!("each test that ran before the change must run again, but the report lacks {}", list(&missing)))
        } else if self.ran.is_empty() {
            Err("the report shows no test that ran".into())
        } else {
            Ok(format!("{} ran", text::count(self.ran.values().sum::<u32>() as usize, "test")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suite(cases: &str) -> Report {
        parse(&format!("<testsuites><testsuite>{cases}</testsuite></testsuites>")).unwrap()
    }

    #[test]
    fn a_test_of_the_baseline_cannot_vanish_or_be_skipped() {
        let before = suite("<testcase name='a'><failure/></testcase><testcase name='b'/><testcase name='b'/>").ran;
        let rest = "<testcase name='b'/><testcase name='b'/>";
        assert!(suite(&format!("<testcase name='a'/>{rest}")).judge(Some(&before)).is_ok());
        for cases in [
            rest,
            &format!("<testcase name='a'><skipped/></testcase>{rest}"),
            "<testcase name='a'/><testcase name='b'/>",
        ] {
            assert!(suite(cases).judge(Some(&before)).unwrap_err().contains("must run again"), "{cases}");
        }
    }

    #[test]
    fn a_file_that_did_not_load_need_not_come_back_as_a_test() {
        let before = suite("<testcase name='tests.test_x'><error message='collection failure'/></testcase>").ran;
        assert!(suite("<testcase classname='tests.test_x' name='a'/>").judge(Some(&before)).is_ok());
    }

    #[test]
    fn an_empty_or_failed_suite_does_not_pass() {
        assert!(suite("").judge(None).is_err());
        assert!(parse("<testsuite errors='1'><testcase name='a'/></testsuite>").unwrap().judge(None).is_err());
    }

    #[test]
    fn a_link_cannot_make_the_engine_remove_or_read_a_file_elsewhere() {
        let (root, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(elsewhere.path().join("report.xml"), "<testcase name='a'/>").unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), root.path().join("out")).unwrap();
        let path = RelPath::new("out/report.xml").unwrap();
        assert!(clear(root.path(), &path).is_err() && read(root.path(), &path).is_err());
        assert!(elsewhere.path().join("report.xml").exists());
    }
}
