//! Text as people save it, and as it is shown to people and models.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{DecoderResult, UTF_8};

/// Decodes what a program printed, or a file that is only inspected: UTF-8 or, behind a byte order mark, UTF-16.
/// Other bytes become U+FFFD, and line ends `\n`.
pub fn decode(bytes: &[u8]) -> String {
    unix_lines(UTF_8.decode(bytes).0)
}

/// As [`decode`], for a file that a user wrote: its words are acted on, so none may be lost.
pub fn decode_strict(bytes: &[u8]) -> Result<String, Undecodable> {
    let mut decoder = UTF_8.new_decoder();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or(0));
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    let text = unix_lines(text.into());
    let nul = text.find('\0');
    if result == DecoderResult::InputEmpty && nul.is_none() {
        return Ok(text);
    }
    let line = text[..nul.unwrap_or(text.len())].matches('\n').count() + 1;
    Err(Undecodable { line, is_binary: nul.is_some() })
}

/// Where a file stops being text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Undecodable {
    pub line: usize,
    is_binary: bool,
}

impl fmt::Display for Undecodable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line;
        if self.is_binary {
            write!(formatter, "this is no text file, as line {line} has a NUL byte; save it as plain text in UTF-8")
        } else {
            write!(formatter, "line {line} is not valid UTF-8; save the file as UTF-8")
        }
    }
}

fn unix_lines(text: Cow<'_, str>) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }
}

/// `text` without colour and other terminal escape codes.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') {
        return text.into();
    }
    // Line by line, so that a code which was cut short takes no more than the rest of its line.
    let strip = |line: &str| anstream::adapter::strip_str(line).to_string();
    let lines = text.split('\n').map(|line| if line.contains('\x1b') { strip(line) } else { line.to_owned() });
    Vec::from_iter(lines).join("\n").into()
}

/// The head and tail of `text` in about `limit` bytes, with a line that says how much is left out.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let (head, tail) = (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    Cow::Owned(format!("{}\n[... {} bytes left out ...]\n{}", &text[..head], tail - head, &text[tail..]))
}

/// Whether `text` has the line that [`excerpt`] puts in the place of its middle.
pub fn is_excerpt(text: &str) -> bool {
    text.contains(" bytes left out ...]\n")
}

/// `text` on one line of at most `width` characters that is safe to print.
pub fn headline(text: &str, width: usize) -> String {
    let text = plain(text);
    let spaced = text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let mut line: Vec<char> = spaced.take(width + 1).collect();
    if line.len() > width {
        line.truncate(width.saturating_sub(1));
        line.push('…');
    }
    printable(&String::from_iter(line)).into_owned()
}

/// `text` without the control characters that could steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |letter: char| {
        (letter.is_control() && !matches!(letter, '\n' | '\t'))
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(steers) { Cow::Owned(text.replace("\r\n", "\n").replace(steers, "\u{fffd}")) } else { text.into() }
}

/// The known name that `typed` may be a slip for: one that is a few edits away, or that holds it or is held by it.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let edits = |word: &str| strsim::damerau_levenshtein(&typed, &word.to_lowercase());
    let overlaps = |word: &str| typed.len().min(word.len()) >= 3 && (word.contains(&typed) || typed.contains(word));
    let is_near = |word: &&str| edits(word) <= typed.len().max(word.len()).div_ceil(3) || overlaps(word);
    known.into_iter().filter(is_near).min_by_key(|word| edits(word))
}

/// An estimate that needs no tokenizer: four bytes a token.
pub fn tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}

/// "1 attempt", "2 attempts".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A length of time as a person would say it.
pub fn seconds(length: f64) -> String {
    let whole = length.round() as u64;
    match whole {
        _ if length < 0.995 => format!("{length:.2}s"),
        0..60 => format!("{length:.1}s"),
        60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        3600..172_800 => format!("{}h {:02}m", whole / 3600, whole % 3600 / 60),
        _ => format!("{}d {}h", whole / 86_400, whole % 86_400 / 3600),
    }
}

pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

/// Whether a share would round to all, though it is not.
fn is_nearly_all(share: f64) -> bool {
    (0.995..1.0 - 1e-9).contains(&share)
}

/// A share as a whole percentage, with decimals where that would make it look like none or all.
pub fn percent(share: f64) -> String {
    let hundredths = share * 100.0;
    if is_nearly_all(share) {
        format!("{:.1}%", hundredths.min(99.9))
    } else if hundredths != 0.0 && hundredths.abs() < 2.0 {
        format!("{}%", (hundredths * 100.0).round() / 100.0 + 0.0)
    } else {
        format!("{:.0}%", hundredths + 0.0)
    }
}

/// The least gain reported, a hundredfold loss. It stands for "no lower bound", and keeps every figure finite.
pub const GAIN_FLOOR: f64 = -99.0;

/// Past this, more digits of a loss tell a reader nothing.
const LEAST_SHOWN: f64 = -9.99;

/// A share of a loss that is saved, with its sign.
pub fn gain(share: f64) -> String {
    match (share.max(LEAST_SHOWN) * 100.0).round() {
        0.0 => "0%".into(),
        _ if is_nearly_all(share) => format!("+{}", percent(share)),
        whole if share < LEAST_SHOWN => format!("below {whole}%"),
        whole => format!("{whole:+}%"),
    }
}

/// The interval of a gain.
pub fn interval([low, high]: [f64; 2]) -> String {
    match [low, high].map(|end| end < LEAST_SHOWN) {
        [_, true] => gain(high),
        [true, _] => format!("up to {}", gain(high)),
        _ => format!("{} to {}", gain(low), gain(high)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_forms_decode_alike() {
        let utf16: Vec<u8> = "\u{feff}café\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["café\nb".as_bytes(), "\u{feff}café\r\nb".as_bytes(), "café\rb".as_bytes(), &utf16] {
            assert_eq!(decode(bytes), "café\nb");
            assert_eq!(decode_strict(bytes).as_deref(), Ok("café\nb"));
        }
    }

    #[test]
    fn a_stray_byte_spoils_nothing_else_and_is_refused_with_its_line() {
        let stray = ["\u{fffd} café\r\n日本\r".as_bytes(), b"\xe9\nend"].concat();
        assert_eq!(decode(&stray), "\u{fffd} café\n日本\n\u{fffd}\nend");
        let said = |bytes: &[u8]| decode_strict(bytes).unwrap_err().to_string();
        assert_eq!(said(&stray), "line 3 is not valid UTF-8; save the file as UTF-8");
        assert!(said(b"\xff\xfea\0\n\0\0\xd8").starts_with("line 2 "));
        assert!(said(b"a\n\0\n\xff").contains("line 2 has a NUL byte"));
    }

    #[test]
    fn escape_codes_leave_and_the_words_stay() {
        let coloured =
            "\x1b[1;38;5;9mé中\x1b(B\x1b[m\t\x1b]8;;file:///é\x1b\\link\x1b]8;;\x07\x1b[2K\n\x1b]0;cut\nnext\n";
        assert_eq!(plain(coloured), "é中\tlink\n\nnext\n");
    }

    #[test]
    fn an_excerpt_keeps_both_ends_and_whole_characters() {
        assert_eq!(excerpt("é中é中é中é", 8), "é\n[... 13 bytes left out ...]\né");
        assert_eq!(excerpt("short", 8), "short");
    }

    #[test]
    fn a_headline_is_one_harmless_line() {
        assert_eq!(headline(" one\n two \x1b[2Jthree", 12), "one two thr…");
        assert_eq!(headline("a\x07\u{202e}b", 12), "a\u{fffd}\u{fffd}b");
    }

    #[test]
    fn a_small_share_keeps_its_digits_and_a_huge_loss_does_not() {
        assert_eq!([0.0, 0.0125, 0.314].map(percent), ["0%", "1.25%", "31%"]);
        assert_eq!([-0.001, 0.314, -2.0, -903.4].map(gain), ["0%", "+31%", "-200%", "below -999%"]);
        assert_eq!([percent(0.9963), gain(0.99999), gain(1.0)], ["99.6%", "+99.9%", "+100%"]);
        let intervals = [[-0.1, 0.4], [GAIN_FLOOR, 0.4], [GAIN_FLOOR, -21.6]];
        assert_eq!(intervals.map(interval), ["-10% to +40%", "up to +40%", "below -999%"]);
    }

    #[test]
    fn lengths_of_time_round_into_the_next_unit() {
        assert_eq!(
            [0.004, 41.23, 59.7, 3599.8, 200_000.0].map(seconds),
            ["0.00s", "41.2s", "1m 00s", "1h 00m", "2d 7h"]
        );
    }
}
