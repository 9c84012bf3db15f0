//! What a person sees.

mod screen;
pub mod verdict;

use std::io::{BufRead, IsTerminal, Write};
use std::sync::mpsc;

use console::{Alignment, measure_text_width, pad_str, style};
use pipe_host::cancel::{Cancel, PATIENCE};
use pipe_host::{Halt, text};

pub use screen::Screen;

/// Writes a line to standard error, which may be closed.
fn tell(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn complain(message: &str) {
    tell(&format!("{} {}", style("error:").red().bold().for_stderr(), text::printable(message)));
}

/// Whether there is a person to ask.
pub fn is_attended() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks for one line. `None` is the end of the input.
pub fn ask(question: &str, cancel: &Cancel) -> Result<Option<String>, Halt> {
    let _ = write!(std::io::stderr(), "{} ", style(question).bold().for_stderr());
    // On a thread, since Ctrl-C does not end a blocking read.
    let (typed, line) = mpsc::channel();
    std::thread::spawn(move || typed.send(std::io::stdin().lock().lines().next().and_then(Result::ok)));
    loop {
        cancel.check()?;
        if let Ok(line) = line.recv_timeout(PATIENCE) {
            return Ok(line.map(|line| line.trim().to_owned()));
        }
    }
}

/// A word as a shell needs it.
pub fn quoted(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|letter| letter.is_alphanumeric() || "_-./=:@".contains(letter));
    text::printable(&if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }).into_owned()
}

/// Text from outside, made harmless and moved in by `spaces`.
pub fn indented(text: &str, spaces: usize) -> String {
    let lines = text::printable(text::plain(text).trim_end())
        .lines()
        .map(|line| format!("{:spaces$}{line}", "").trim_end().to_owned())
        .collect::<Vec<_>>();
    lines.join("\n")
}

/// Aligned columns under a dim header.
pub fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let header: Vec<String> = header.iter().map(|title| style(title).dim().to_string()).collect();
    let all = || std::iter::once(&header).chain(rows);
    let width =
        |column: usize| all().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max().unwrap_or(0);
    let widths: Vec<usize> = (0..header.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    all().map(line).collect::<Vec<_>>().join("\n")
}
