//! A project's history up to one commit, packed by git for a template. Nothing later, and no other branch, is in it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::repository::PACKS;
use crate::files::disk;
use crate::git::ignores::common_folder;
use crate::git::{Base, Git};
use crate::{Context, Refusable, Result};

/// In a template's folder.
const ABOUT: &str = "history.json";
/// Each workspace holds a copy, so a larger repository gets one commit.
const MOST_KIB: u64 = 1 << 20;
/// A later commit adds a pack to those of an earlier one, until there are this many files.
const MOST_FILES: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct History {
    from: PathBuf,
    base: Base,
    /// The commit's tree, and its time in seconds since 1970.
    pub tree: String,
    pub time: i64,
    /// The contents of git's files `packed-refs` and `shallow`.
    pub tags: String,
    pub shallow: String,
    /// The names of the packs and their indexes.
    files: Vec<String>,
}

impl History {
    /// Puts the packs in the template `folder`, taking over what it can from the templates `others`.
    /// `None` where the history is withheld or too large, or this machine lacks the commit.
    pub fn pack(folder: &Path, from: &Path, base: &Base, others: &[PathBuf]) -> Result<Option<Self>> {
        let Some(repository) = common_folder(from).filter(|_| base.history.is_some()) else { return Ok(None) };
        let shallow = fs::read_to_string(repository.join("shallow")).unwrap_or_default();
        let read = |other: &PathBuf| serde_json::from_slice::<Self>(&fs::read(other.join(ABOUT)).ok()?).ok();
        let earlier = others.iter().filter_map(|other| Some((other, read(other)?)));
        let (same, earlier): (Vec<_>, Vec<_>) =
            earlier.filter(|(_, it)| it.from == from && it.shallow == shallow).partition(|(_, it)| it.base == *base);
        let history = match same.into_iter().find(|(other, history)| history.take_over(other, folder)) {
            Some((_, history)) => Some(history),
            None => match Self::describe(from, base, shallow)? {
                Some(history) => history.write(folder, &repository, earlier)?,
                None => None,
            },
        };
        if let Some(history) = &history {
            let file = folder.join(ABOUT);
            fs::write(&file, serde_json::to_vec(history).unwrap_or_default()).at("write", &file)?;
        }
        Ok(history)
    }

    /// With no files yet.
    fn describe(from: &Path, base: &Base, shallow: String) -> Result<Option<Self>> {
        let git = Git::at(from);
        let sizes = git.line(&["count-objects", "-v"])?.unwrap_or_default();
        let sizes = sizes.lines().filter_map(|line| line.strip_prefix("size: ").or(line.strip_prefix("size-pack: ")));
        if sizes.filter_map(|size| size.parse::<u64>().ok()).sum::<u64>() > MOST_KIB {
            tracing::warn!("leaving out the history of {}, which is over 1 GiB", from.display());
            return Ok(None);
        }
        let about = git.line(&["rev-list", "--no-walk", "--format=%T %ct", &base.commit])?.unwrap_or_default();
        let Some((tree, time)) = about.lines().nth(1).and_then(|line| line.split_once(' ')) else { return Ok(None) };
        let tags = ["for-each-ref", "--format=%(objectname) %(refname)", "--merged", &base.commit, "refs/tags"];
        let tags = git.line(&tags)?.unwrap_or_default().lines().flat_map(|line| [line, "\n"]).collect();
        let (from, base, tree, time) = (from.into(), base.clone(), tree.into(), time.parse().unwrap_or_default());
        Ok(Some(Self { from, base, tree, time, tags, shallow, files: Vec::new() }))
    }

    fn write(mut self, folder: &Path, repository: &Path, earlier: Vec<(&PathBuf, Self)>) -> Result<Option<Self>> {
        let mut git = Git::at(&self.from);
        let tags = self.tags.lines().filter_map(|line| line.split(' ').next());
        let mut request: String = tags.chain([&*self.base.commit]).flat_map(|id| [id, "\n"]).collect();
        for (other, history) in earlier.into_iter().filter(|(_, it)| it.files.len() < MOST_FILES) {
            let is_ancestor = ["merge-base", "--is-ancestor", &history.base.commit, &self.base.commit];
            if git.line(&is_ancestor)?.is_some() && history.take_over(other, folder) {
                request.extend(["^", &history.base.commit, "\n"]);
                self.files = history.files;
                break;
            }
        }
        // Git drafts a pack among its own objects, so those are a folder of ours that borrows the user's.
        let (objects, packs) = (folder.join("objects"), folder.join(PACKS));
        disk::replace(&objects.join("info/alternates"), repository.join("objects").as_os_str().as_encoded_bytes())?;
        git.0.set("GIT_OBJECT_DIRECTORY", &objects);
        // What a partial clone lacks is not fetched, and no time goes to a search for new deltas.
        let options = ["--revs", "-q", "--non-empty", "--missing=allow-any", "--window=0", "--delta-base-offset"];
        let name = objects.join("pack/pack").to_string_lossy().into_owned();
        fs::create_dir_all(objects.join("pack")).at("create", &objects)?;
        let refusal =
            git.stream(&[&["pack-objects"], &options[..], &[&name]].concat(), request.into(), &mut |_| ()).refusal()?;
        for file in disk::children(&objects.join("pack"))? {
            let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if (name.ends_with(".pack") || name.ends_with(".idx")) && !self.files.contains(&name) {
                disk::relocate(&file, &packs.join(&name))?;
                self.files.push(name);
            }
        }
        disk::remove(&objects)?;
        if let Some(cause) = refusal {
            crate::disk_space::check(folder, &[&cause])?;
            tracing::warn!("leaving out the history of {}: {cause}", self.from.display());
            self.files.iter().try_for_each(|name| disk::remove(&packs.join(name)))?;
            return Ok(None);
        }
        Ok(Some(self))
    }

    fn take_over(&self, donor: &Path, folder: &Path) -> bool {
        super::link_all(donor, folder, &Vec::from_iter(self.files.iter().map(|name| format!("{PACKS}/{name}"))))
    }
}
