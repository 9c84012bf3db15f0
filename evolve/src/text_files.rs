//! Writing a study's texts into the user's own files, as `pipe apply` writes an artifact.

use std::collections::BTreeMap;
use std::path::Path;

use pipe_engine::harness::lock::TextChange;
use pipe_engine::record::Record;
use pipe_host::files::{self, Applied, Blobs, Change, Entry, Mode, Patch, RelPath};
use pipe_host::{Error, OrRefused, Result};

use crate::variants;

type TextChanges = BTreeMap<String, TextChange>;

pub(crate) fn patch_of(texts: &TextChanges, blobs: &dyn Blobs) -> Result<Patch> {
    let entry = |text: &Option<String>| {
        let hash = text.as_ref().map(|text| blobs.put(text.as_bytes())).transpose();
        hash.map(|hash| hash.map(|hash| Entry { mode: Mode::File, hash }))
    };
    let change = |(path, text): (&String, &TextChange)| {
        Ok((
            RelPath::new(path).map_err(Error::input)?,
            Change { before: entry(&text.before)?, after: entry(&text.after)? },
        ))
    };
    texts.iter().map(change).collect::<Result<_>>().map(Patch)
}

/// A file beside the harness in `file` that no longer holds the text from before the change.
pub(crate) fn edited_since<'a>(file: &Path, texts: &'a TextChanges) -> Result<Option<&'a String>> {
    for (path, text) in texts {
        if variants::read_exactly(&file.with_file_name(path))? != text.before {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// Whole or not at all. The user's later edits are merged, and a conflict with them is refused.
pub(crate) fn write_texts(record: &Record, file: &Path, texts: &TextChanges) -> Result<(), OrRefused<String>> {
    let Some(folder) = file.parent().filter(|_| !texts.is_empty()) else { return Ok(()) };
    match files::apply(&patch_of(texts, record)?, folder, &record.apply_journal(), record)? {
        Applied::Conflict(paths) => {
            Err(OrRefused::Refused(format!("your own changes to {} conflict with that", paths.join(", "))))
        }
        Applied::Done(_) | Applied::Already => Ok(()),
    }
}
