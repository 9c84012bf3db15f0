//! A patch as files of numbered lines.

use pipe_engine::record::Record;
use pipe_host::Result;
use pipe_host::files::Patch;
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
    /// What git's header says besides the name: a new file, a mode, binary contents.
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
    pub fn of(patch: &Patch, record: &Record) -> Result<Self> {
        Ok(Self::parse(&String::from_utf8_lossy(&pipe_host::files::diff(patch, record)?)))
    }

    pub fn parse(patch: &str) -> Self {
        let (mut diff, mut shown, mut next) = (Self::default(), 0, None);
        for text in patch.lines() {
            if let Some(paths) = text.strip_prefix("diff --git ") {
                diff.files.push(File { name: name(paths), ..File::default() });
                next = None;
            } else if let Some(file) = diff.files.last_mut()
                && let Some(line) = file.read(text, &mut next)
            {
                shown += 1;
                file.lines.extend((shown <= SHOWN_LINES).then_some(line));
            }
        }
        Self { left_out: shown.saturating_sub(SHOWN_LINES), ..diff }
    }
}

impl File {
    /// `next` holds the numbers of the next old and new line, once a hunk has begun.
    fn read(&mut self, text: &str, next: &mut Option<(usize, usize)>) -> Option<Line> {
        let line = |kind, old, new| {
            Some(Line { kind, old, new, text: pipe_host::text::excerpt(text, LINE_BYTES).into_owned() })
        };
        if text.starts_with("@@ ") {
            let mut starts = text.split(' ').filter_map(|range| range.get(1..)?.split(',').next()?.parse().ok());
            *next = starts.next().zip(starts.next());
            return line("hunk", None, None);
        }
        let Some((old, new)) = next else {
            let is_note = ["new ", "deleted ", "old ", "GIT binary"].iter().any(|start| text.starts_with(start));
            self.notes.extend(is_note.then(|| text.replace(" mode 100644", "").replace("GIT binary patch", "binary")));
            return None;
        };
        let take = |number: &mut usize| Some(std::mem::replace(number, *number + 1));
        match text.as_bytes().first() {
            Some(b'+') => {
                self.added += 1;
                line("added", None, take(new))
            }
            Some(b'-') => {
                self.removed += 1;
                line("removed", take(old), None)
            }
            Some(b'\\') => line("hunk", None, None),
            _ => line("same", take(old), take(new)),
        }
    }
}

/// The path where both sides have the same, else both as git gives them.
fn name(paths: &str) -> String {
    let halves = paths.split_at_checked(paths.len() / 2);
    match halves.and_then(|(from, to)| from.strip_prefix("a/").zip(to.strip_prefix(" b/"))) {
        Some((from, to)) if from == to => to.to_owned(),
        _ => paths.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_are_numbered_as_content() {
        let patch =
            "diff --git a/a b/c b/a b/c\n--- a/a b/c\n+++ b/a b/c\n@@ -7,2 +9,2 @@\n same\n--- old\n+diff --git x\n";
        let [file] = <[File; 1]>::try_from(Diff::parse(patch).files).unwrap();
        let lines: Vec<_> = file.lines.iter().map(|line| (line.kind, line.old, line.new)).collect();
        assert_eq!((file.name.as_str(), file.added, file.removed), ("a b/c", 1, 1));
        assert_eq!(lines[1..], [("same", Some(7), Some(9)), ("removed", Some(8), None), ("added", None, Some(10))]);
    }

    #[test]
    fn a_long_patch_is_cut_and_still_names_and_counts_every_file() {
        let long = format!("diff --git a/a b/a\n@@ -0,0 +1,4000 @@\n{}", "+x\n".repeat(4000));
        let diff = Diff::parse(&format!("{long}diff --git a/b b/b\nnew file mode 100755\n@@ -0,0 +1 @@\n+y\n"));
        assert_eq!((diff.left_out, diff.files[0].added, diff.files[1].added), (1003, 4000, 1));
        assert_eq!(diff.files[1].notes, ["new file mode 100755"]);
    }
}
