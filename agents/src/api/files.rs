//! The tools that read and change files. A contained command opens every path, so the sandbox rules them too.

use pipe_host::process::{Command, Exit};
use pipe_host::text;
use serde::Deserialize;

use super::tools::{Stop, ToolContext};

const EDITABLE_BYTES: usize = 8 << 20;
const READ_LINES: u32 = 2000;
/// Room for the line that says where to read on.
const TRAILER_BYTES: usize = 100;
/// Opening a named pipe would block.
const IS_FILE: &str = r#"[ -f "$1" ] || { echo "$1: no such file"; exit 1; }"#;

#[derive(Deserialize)]
pub struct Read {
    file_path: String,
    offset: Option<u32>,
    limit: Option<u32>,
}

#[derive(Deserialize)]
pub struct Edit {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[derive(Deserialize)]
pub struct Write {
    file_path: String,
    content: String,
}

pub fn read(context: &ToolContext<'_>, asked: &Read) -> Result<String, Stop> {
    let first = u64::from(asked.offset.unwrap_or(1).max(1));
    let limit = asked.limit.unwrap_or(READ_LINES).max(1);
    // One line more tells whether the file goes on.
    let last = first + u64::from(limit);
    let script = format!(r#"{IS_FILE}; sed -n '{first},{last}p;{last}q' < "$1""#);
    let bytes = on_file(context, &script, &asked.file_path, Vec::new())?;
    if bytes.contains(&0) {
        return Err(Stop::Tool(format!("{} is not a text file.", asked.file_path)));
    }
    if bytes.is_empty() {
        return Ok(format!("[{} has no line {first}.]", asked.file_path));
    }
    let mut shown = String::new();
    for (index, line) in String::from_utf8_lossy(&bytes).split_inclusive('\n').enumerate() {
        if index == limit as usize || (index > 0 && shown.len() + line.len() + TRAILER_BYTES > context.shown_bytes) {
            return Ok(format!("{shown}[The file goes on: read it with offset {}.]", first + index as u64));
        }
        shown.push_str(line);
    }
    Ok(shown)
}

pub fn edit(context: &ToolContext<'_>, asked: &Edit) -> Result<String, Stop> {
    let path = &asked.file_path;
    let script = format!(r#"{IS_FILE}; head -c {} < "$1""#, EDITABLE_BYTES + 1);
    let bytes = on_file(context, &script, path, Vec::new())?;
    if bytes.len() > EDITABLE_BYTES {
        return Err(Stop::Tool(format!("{path} is larger than {} MiB: change it with bash.", EDITABLE_BYTES >> 20)));
    }
    let (edited, places) = replaced(&bytes, asked).map_err(|why| Stop::Tool(format!("{path} is unchanged: {why}.")))?;
    on_file(context, r#"cat > "$1""#, path, edited)?;
    Ok(format!("Changed {path} in {}.", text::count(places, "place")))
}

pub fn write(context: &ToolContext<'_>, Write { file_path, content }: &Write) -> Result<String, Stop> {
    on_file(context, r#"mkdir -p -- "$(dirname -- "$1")" && cat > "$1""#, file_path, content.clone().into())?;
    Ok(format!("Wrote {} to {file_path}.", text::count(content.len(), "byte")))
}

/// Runs `script` with the path as `$1`, and gives its output up to just past [`EDITABLE_BYTES`].
fn on_file(context: &ToolContext<'_>, script: &str, path: &str, input: Vec<u8>) -> Result<Vec<u8>, Stop> {
    let path = path.strip_prefix("$TMPDIR/").map_or_else(|| path.into(), |saved| context.call.scratch.join(saved));
    let command = Command::shell(script).args(["sh"]).args([path]).stdin(input);
    let mut output = Vec::new();
    let mut keep = |bytes: &[u8]| output.extend(bytes.iter().take(EDITABLE_BYTES + 1 - output.len()));
    match context.run_into(command, context.timeout, &mut keep)? {
        Exit::Code(0) => Ok(output),
        Exit::Code(_) => Err(Stop::Tool(String::from_utf8_lossy(&output).trim().into())),
        exit => Err(Stop::Tool(format!("The tool {exit}."))),
    }
}

/// The edited file and the number of changes. Its line ends, and bytes that are not UTF-8, stay as they are.
fn replaced(file: &[u8], edit: &Edit) -> Result<(Vec<u8>, usize), String> {
    if edit.old_string.is_empty() {
        return Err("old_string is empty. write_file writes a whole file".into());
    }
    let count = |old: &str| file.utf8_chunks().map(|chunk| chunk.valid().matches(old).count()).sum::<usize>();
    let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let is_crlf = count("\r\n") * 2 > count("\n") && count(&with_crlf(&edit.old_string)) > 0;
    let [old, new] =
        [&edit.old_string, &edit.new_string].map(|text| if is_crlf { with_crlf(text) } else { text.into() });
    match count(&old) {
        0 => Err("old_string is not in it. Read the file, and copy the text exactly".into()),
        places @ 2.. if edit.replace_all != Some(true) => {
            Err(format!("old_string is in it {places} times. Give more of the text around it, or set replace_all"))
        }
        places => {
            let mut edited = Vec::with_capacity(file.len());
            for chunk in file.utf8_chunks() {
                edited.extend_from_slice(chunk.valid().replace(&old, &new).as_bytes());
                edited.extend_from_slice(chunk.invalid());
            }
            Ok((edited, places))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(file: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>, String> {
        let edit =
            Edit { file_path: String::new(), old_string: old.into(), new_string: new.into(), replace_all: Some(all) };
        replaced(file, &edit).map(|(bytes, _)| bytes)
    }

    #[test]
    fn an_edit_keeps_line_ends_marks_and_foreign_bytes() {
        assert_eq!(edited(b"a\r\nb\r\n", "a\nb", "a\nx\nb", false).unwrap(), b"a\r\nx\r\nb\r\n");
        assert_eq!(edited(b"a\r\nb\r\n", "b", "b\nc", false).unwrap(), b"a\r\nb\r\nc\r\n");
        assert_eq!(edited(b"\xef\xbb\xbfcaf\xe9 a\n", " a", " b", false).unwrap(), b"\xef\xbb\xbfcaf\xe9 b\n");
    }

    #[test]
    fn an_edit_must_name_one_place_or_ask_for_all() {
        assert!(edited(b"a a", "a", "b", false).unwrap_err().contains("2 times"));
        assert_eq!(edited(b"a a", "a", "b", true).unwrap(), b"b b");
        assert!(edited(b"a", "z", "b", true).unwrap_err().contains("not in it"));
        assert!(edited(b"a", "", "b", true).unwrap_err().contains("empty"));
    }
}
