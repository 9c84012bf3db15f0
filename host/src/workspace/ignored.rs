//! Naming the new files that an artifact lacks because git ignores them.

use std::path::Path;

use crate::files::conventions::{is_installation, is_litter, is_reserved};
use crate::files::disk;
use crate::files::tree::file_name;

/// A folder with more files than this is named as a whole.
const LISTED_IN_FOLDER: usize = 3;
const LISTED: usize = 10;

/// The files in the ignored `folder` of `root` that somebody could miss.
pub fn contents(root: &Path, folder: &str) -> Vec<String> {
    let is_tools = |path: &str| [is_reserved, is_litter, is_installation].iter().any(|is| is(file_name(path)));
    let Ok(listing) = disk::walk(&root.join(folder), |path, _| !is_tools(path)) else {
        return vec![format!("{folder}/")];
    };
    let files = listing.found.into_iter().filter(|(path, stamp)| stamp.mode().is_some() && !is_tools(path));
    let files: Vec<_> = files.map(|(path, _)| format!("{folder}/{path}")).collect();
    if files.len() > LISTED_IN_FOLDER { vec![format!("{folder}/")] } else { files }
}

/// `what`, and then the first of `paths`. `None` where there are none.
pub fn note(what: &str, paths: &[String]) -> Option<String> {
    let (listed, rest) = paths.split_at(paths.len().min(LISTED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    (!paths.is_empty()).then(|| format!("{what}: {}{more}", listed.join(", ")))
}
