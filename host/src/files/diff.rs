//! A patch as text that people read and `git apply` takes.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::{self, BufRead, BufReader};
use std::sync::Mutex;

use sha1::{Digest, Sha1};

use super::hunks::{Hunk, hunks};
use super::lines::{self};
use super::{Change, Entry, Mode, Patch};
use crate::files::{Blobs, Hash, LARGEST_TEXT};
use crate::git::command::quote;
use crate::{Context, Result, lock};

/// How much a diff shows of the files that are removed, in all. Git needs only their ids.
const SHOWN_REMOVALS: u64 = 16 << 20;
const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// One `diff --git` section. The two paths differ for a rename.
struct Section<'a> {
    from: &'a str,
    to: &'a str,
    change: Change,
}

/// The patch in git's format.
pub fn diff(patch: &Patch, blobs: &dyn Blobs) -> Result<Vec<u8>> {
    let (mut out, mut room) = (Vec::new(), SHOWN_REMOVALS);
    for section in sections(patch) {
        out.extend(section.header().bytes());
        if let Some(old) = section.too_large(&mut room, blobs)? {
            section.write_replacement(&mut out, old, blobs)?;
        } else if let Some((old, new)) = section.contents(blobs)? {
            section.write_contents(&mut out, &old, &new);
        }
    }
    Ok(out)
}

/// Shows each changed file to `visit`: its name, what has changed besides its lines, and its hunks.
pub fn visit_hunks(
    patch: &Patch,
    blobs: &dyn Blobs,
    mut visit: impl FnMut(String, Vec<String>, Vec<Hunk<'_>>),
) -> Result<()> {
    let mut room = SHOWN_REMOVALS;
    for section in sections(patch) {
        let is_large = section.too_large(&mut room, blobs)?.is_some();
        let (old, new) = if is_large { None } else { section.contents(blobs)? }.unwrap_or_default();
        let is_binary = is_large || lines::is_binary(&old) || lines::is_binary(&new);
        let modes = section.mode_lines().into_iter().map(|line| line.replace(" mode 100644", ""));
        let notes = modes.chain(is_binary.then(|| "binary".into())).collect();
        let Section { from, to, .. } = section;
        let name = if from == to { to.to_owned() } else { format!("{from} → {to}") };
        visit(name, notes, if is_binary { Vec::new() } else { hunks(&old, &new) });
    }
    Ok(())
}

/// Lines added plus lines removed. A file that was only renamed adds none.
pub fn changed_lines(patch: &Patch, blobs: &dyn Blobs) -> Result<usize> {
    let count = |section: &Section<'_>| {
        if let Some(old) = section.too_large(&mut 0, blobs)? {
            let sides = [Some(old), section.change.after.map(|entry| entry.hash)];
            return sides.into_iter().flatten().map(|hash| count_lines(hash, blobs)).sum();
        }
        let (old, new) = section.contents(blobs)?.unwrap_or_default();
        let edits = lines::edits(&lines::split(&old), &lines::split(&new));
        Ok(edits.iter().map(|edit| edit.old.len() + edit.new.len()).sum::<usize>())
    };
    sections(patch).iter().map(count).sum()
}

fn count_lines(hash: Hash, blobs: &dyn Blobs) -> Result<usize> {
    let (mut content, mut count) = (BufReader::new(blobs.open(hash)?.1), 0);
    while content.skip_until(b'\n').doing("read a stored file")? > 0 {
        count += 1;
    }
    Ok(count)
}

fn sections(patch: &Patch) -> Vec<Section<'_>> {
    let changes = || patch.0.iter().map(|(path, change)| (path.as_str(), *change));
    let identity = |entry: Entry| (entry.hash, entry.mode == Mode::Link);
    let mut removed: HashMap<_, VecDeque<(&str, Entry)>> = HashMap::new();
    for (path, change) in changes().filter(|(_, change)| change.after.is_none()) {
        if let Some(before) = change.before.filter(|before| before.hash != Hash::of(b"")) {
            removed.entry(identity(before)).or_default().push_back((path, before));
        }
    }
    let (mut sections, mut renamed) = (Vec::new(), HashSet::new());
    for (path, change) in changes().filter(|(_, change)| change.before != change.after) {
        let in_place = |before, after| Section { from: path, to: path, change: Change { before, after } };
        match (change.before, change.after) {
            (None, Some(after))
                if let Some((from, before)) = removed.get_mut(&identity(after)).and_then(VecDeque::pop_front) =>
            {
                renamed.insert(from);
                sections.push(Section { from, ..in_place(Some(before), Some(after)) });
            }
            (Some(before), Some(after)) if (before.mode == Mode::Link) != (after.mode == Mode::Link) => {
                sections.extend([in_place(Some(before), None), in_place(None, Some(after))]);
            }
            (before, after) => sections.push(in_place(before, after)),
        }
    }
    sections.retain(|section| !renamed.contains(section.to));
    sections
}

impl Section<'_> {
    fn names(&self) -> [String; 2] {
        [quote(&format!("a/{}", self.from)), quote(&format!("b/{}", self.to))]
    }

    fn modes(&self) -> [Option<&'static str>; 2] {
        [self.change.before, self.change.after].map(|entry| entry.map(|entry| entry.mode.octal()))
    }

    fn mode_lines(&self) -> Vec<String> {
        match self.modes() {
            [None, Some(mode)] => vec![format!("new file mode {mode}")],
            [Some(mode), None] => vec![format!("deleted file mode {mode}")],
            [Some(old), Some(new)] if old != new => vec![format!("old mode {old}"), format!("new mode {new}")],
            _ => Vec::new(),
        }
    }

    fn header(&self) -> String {
        let mut header = format!("diff --git {}\n", self.names().join(" "));
        header.extend(self.mode_lines().into_iter().map(|line| line + "\n"));
        if self.from != self.to {
            header +=
                &format!("similarity index 100%\nrename from {}\nrename to {}\n", quote(self.from), quote(self.to));
        }
        header
    }

    /// `None` where the content is as it was.
    fn contents(&self, blobs: &dyn Blobs) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        let [old, new] = [self.change.before, self.change.after].map(|entry| entry.map(|entry| entry.hash));
        let read = |hash: Option<Hash>| hash.map_or(Ok(Vec::new()), |hash| blobs.get(hash));
        Ok(if old == new { None } else { Some((read(old)?, read(new)?)) })
    }

    /// The old content, where it is too large to be compared, or a removed one for which no `room` is left.
    fn too_large(&self, room: &mut u64, blobs: &dyn Blobs) -> Result<Option<Hash>> {
        let [old, new] = [self.change.before, self.change.after].map(|entry| entry.map(|entry| entry.hash));
        let Some(old) = old.filter(|old| Some(*old) != new) else { return Ok(None) };
        let size = blobs.size(old)?;
        if new.is_some() {
            return Ok((size > LARGEST_TEXT).then_some(old));
        }
        let left = room.checked_sub(size);
        *room = left.unwrap_or(*room);
        Ok(left.is_none().then_some(old))
    }

    /// A binary patch that cannot be reversed, as it names the old content by its id alone.
    fn write_replacement(&self, out: &mut Vec<u8>, old: Hash, blobs: &dyn Blobs) -> Result<()> {
        /// Each gate and page asks for the same diff again.
        static IDS: Mutex<BTreeMap<Hash, String>> = Mutex::new(BTreeMap::new());
        let known = lock(&IDS).get(&old).cloned();
        let old_id = match known {
            Some(id) => id,
            None => {
                let (size, mut content) = blobs.open(old)?;
                let mut hasher = Sha1::new_with_prefix(format!("blob {size}\0"));
                io::copy(&mut content, &mut hasher).doing("read a stored file")?;
                lock(&IDS).entry(old).or_insert(format!("{:x}", hasher.finalize())).clone()
            }
        };
        let new = self.change.after.map(|entry| blobs.get(entry.hash)).transpose()?;
        let new_id = new.as_deref().map_or("0".repeat(40), object_id);
        out.extend(format!("index {old_id}..{new_id}\nGIT binary patch\n").bytes());
        write_literal(out, &new.unwrap_or_default());
        Ok(())
    }

    fn write_contents(&self, out: &mut Vec<u8>, old: &[u8], new: &[u8]) {
        let is_binary = lines::is_binary(old) || lines::is_binary(new);
        let modes = self.modes();
        // Git applies a binary patch only if the ids are whole.
        let digits = if is_binary { 40 } else { 7 };
        let id = |mode: Option<_>, bytes| mode.map_or("0".repeat(digits), |_| object_id(bytes)[..digits].to_owned());
        let mode = modes[0].filter(|_| modes[0] == modes[1]).map(|mode| format!(" {mode}")).unwrap_or_default();
        out.extend(format!("index {}..{}{mode}\n", id(modes[0], old), id(modes[1], new)).bytes());
        if is_binary {
            out.extend(b"GIT binary patch\n");
            return [new, old].into_iter().for_each(|bytes| write_literal(out, bytes));
        }
        if old.is_empty() && new.is_empty() {
            return;
        }
        for ((mark, name), mode) in ["---", "+++"].into_iter().zip(self.names()).zip(modes) {
            let name = mode.map_or("/dev/null", |_| &name);
            out.extend(format!("{mark} {name}{}\n", if name.contains(' ') { "\t" } else { "" }).bytes());
        }
        for hunk in hunks(old, new) {
            out.extend(format!("{}\n", hunk.header).bytes());
            for line in hunk.lines {
                out.push(line.mark());
                out.extend(line.text);
                if !line.text.ends_with(b"\n") {
                    out.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
}

fn object_id(bytes: &[u8]) -> String {
    format!("{:x}", Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize())
}

/// Deflated, in base 85, in lines that each start with a letter for their length.
fn write_literal(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend(format!("literal {}\n", bytes.len()).bytes());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(52) {
        out.push(BASE85[9 + line.len()]);
        for group in line.chunks(4) {
            let number = u32::from_be_bytes(std::array::from_fn(|place| group.get(place).copied().unwrap_or(0)));
            out.extend([4, 3, 2, 1, 0].map(|power| BASE85[(number / 85u32.pow(power) % 85) as usize]));
        }
        out.push(b'\n');
    }
    out.push(b'\n');
}
