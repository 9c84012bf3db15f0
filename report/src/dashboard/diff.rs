//! A patch as files of numbered lines.

use pipe_host::files::{Blobs, Patch, visit_hunks};
use pipe_host::{Result, text};
use serde::Serialize;

const SHOWN_LINES: usize = 3000;
const LINE_BYTES: usize = 2000;

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    files: Vec<File>,
    /// Lines past the most that a page shows.
    left_out: usize,
}

#[derive(Debug, Default, Serialize)]
struct File {
    name: String,
    /// What has changed besides its lines: a new file, a mode, binary contents.
    notes: Vec<String>,
    added: usize,
    removed: usize,
    lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
struct Line {
    kind: &'static str,
    old: Option<usize>,
    new: Option<usize>,
    text: String,
}

impl Diff {
    pub fn of<'a>(patches: impl IntoIterator<Item = &'a Patch>, blobs: &dyn Blobs) -> Result<Self> {
        let (mut files, mut total) = (Vec::new(), 0usize);
        for patch in patches {
            visit_hunks(patch, blobs, |name, notes, hunks| {
                let mut file = File { name, notes, ..File::default() };
                let mut show = |kind, old, new, text: String| {
                    total += 1;
                    let text = || text::excerpt(text.trim_end_matches(['\r', '\n']), LINE_BYTES).into_owned();
                    file.lines.extend((total <= SHOWN_LINES).then(|| Line { kind, old, new, text: text() }));
                };
                for hunk in hunks {
                    show("hunk", None, None, hunk.header);
                    for line in hunk.lines {
                        let kind = line.old.map_or("added", |_| line.new.map_or("removed", |_| "same"));
                        file.added += usize::from(line.old.is_none());
                        file.removed += usize::from(line.new.is_none());
                        let text = String::from_utf8_lossy(line.text);
                        show(kind, line.old, line.new, format!("{}{text}", char::from(line.mark())));
                        if !text.ends_with('\n') {
                            show("hunk", None, None, "\\ No newline at end of file".into());
                        }
                    }
                }
                files.push(file);
            })?;
        }
        Ok(Self { files, left_out: total.saturating_sub(SHOWN_LINES) })
    }
}

#[cfg(test)]
mod tests {
    use pipe_host::files::{Change, Entry, MemoryBlobs, Mode, RelPath};

    use super::*;

    fn diff(files: &[(&str, Option<&str>, &str)]) -> Diff {
        let blobs = MemoryBlobs::default();
        let entry = |text: &str| Entry { mode: Mode::File, hash: blobs.put(text.as_bytes()).unwrap() };
        let change = |(path, old, new): &(&str, Option<&str>, &str)| {
            (RelPath::new(path).unwrap(), Change { before: old.map(entry), after: Some(entry(new)) })
        };
        Diff::of([&Patch(files.iter().map(change).collect())], &blobs).unwrap()
    }

    #[test]
    fn lines_that_look_like_headers_are_numbered_as_content() {
        let file = diff(&[("a b/c", Some("same\n-- old\n"), "same\ndiff --git x\n")]).files.remove(0);
        let lines: Vec<_> = file.lines.iter().map(|line| (line.kind, line.old, line.new)).collect();
        assert_eq!((file.name.as_str(), file.added, file.removed), ("a b/c", 1, 1));
        assert_eq!(lines[1..], [("same", Some(1), Some(1)), ("removed", Some(2), None), ("added", None, Some(2))]);
    }

    #[test]
    fn a_long_patch_is_cut_and_still_names_and_counts_every_file() {
        let diff = diff(&[("a", None, &"x\n".repeat(4000)), ("b", None, "y\n")]);
        assert_eq!((diff.left_out, diff.files[0].added, diff.files[1].added), (1003, 4000, 1));
        assert_eq!(diff.files[1].notes, ["new file"]);
    }
}
