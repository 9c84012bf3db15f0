//! The files of the project that one side of a comparison changes or leaves out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pipe_engine::config::read_text;
use pipe_engine::harness::Harness;
use pipe_host::{Error, Result};

/// The file that makes a folder a skill.
pub const SKILL: &str = "SKILL.md";

/// Where `path` really lies, from the harness's folder. It need not exist.
pub fn locate(harness: &Harness, path: &str) -> Result<String> {
    let real = pipe_host::files::real_path(&harness.dir.join(path));
    if !real.starts_with(&harness.dir) && harness.in_workspace(&real).is_none() {
        return Err(Error::input(format!("{path} lies outside the project")));
    }
    if real == harness.file {
        return Err(Error::input(format!("{path} is the harness file: change its keys with --set")));
    }
    Ok(real.strip_prefix(&harness.dir).unwrap_or(&real).to_string_lossy().into_owned())
}

pub fn read(harness: &Harness, path: &str) -> Result<String> {
    read_text(&harness.dir.join(path)).map_err(|cause| Error::input(format!("cannot read {path}: {cause}")))
}

/// A file byte for byte. `None` where there is none.
pub fn read_exactly(file: &Path) -> Result<Option<String>> {
    if file.symlink_metadata().is_err() {
        return Ok(None);
    }
    let refuse = |cause: &str| Error::input(format!("cannot read {}: {cause}", file.display()));
    // This finds what is no text file, or too large.
    read_text(file).map_err(|cause| refuse(&cause))?;
    std::fs::read_to_string(file).map(Some).map_err(|_| refuse("it is not UTF-8, so save it as that"))
}

/// The SKILL.md of the skill in `folder`, or else those of the skills in it.
pub fn skills(folder: &Path) -> Vec<PathBuf> {
    if folder.join(SKILL).is_file() {
        return vec![folder.join(SKILL)];
    }
    let inner = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path().join(SKILL));
    let mut skills = Vec::from_iter(inner.filter(|file| file.is_file()));
    skills.sort();
    skills
}

/// The edits that leave out a file or a skill. A skill loses only its SKILL.md, as tests may read its other files.
pub fn dropped(harness: &Harness, path: &str) -> Result<BTreeMap<String, Option<String>>> {
    let place = harness.dir.join(path);
    let files = if place.is_file() { vec![place] } else { skills(&place) };
    if files.is_empty() {
        return Err(Error::input(format!("there is no file or skill at {path}")));
    }
    let is_outside = |file: &&PathBuf| !file.starts_with(&harness.dir) && harness.in_workspace(file).is_none();
    // No agent can see a file outside the project, so there is nothing to take away.
    files
        .iter()
        .filter(|file| !is_outside(file))
        .map(|file| Ok((locate(harness, &file.to_string_lossy())?, None)))
        .collect()
}
