//! Telling a value that could be nothing but a secret from a word, which ordinary text holds too.

use std::path::Path;

/// A shorter value would turn up by chance.
pub const SHORTEST: usize = 8;

/// Whether `value` reads as no word, identifier, version or path does.
pub fn is_random(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_password = digits > 0
        && value.contains(char::is_alphabetic)
        && value.contains(['!', '@', '#', '$', '%', '^', '&', '*', '?'])
        && !value.contains(' ');
    let mut pieces = value.split(|letter: char| !letter.is_ascii_alphanumeric());
    could_be_secret(value) && (digits > 8 || switches(value) >= 5 || is_password || pieces.any(is_jumble))
}

/// For a value that is known to be a credential, where a long phrase of words is enough too.
pub fn is_unguessable(value: &str) -> bool {
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_phrase = value.len() >= 20 || value.len() >= 14 && value.split(['-', ' ']).count() >= 3;
    let is_long = is_phrase && !value.contains('/') || value.len() >= 12 && digits >= 6;
    is_random(value) || is_long && could_be_secret(value)
}

fn could_be_secret(value: &str) -> bool {
    // A key in Base64 may start with a slash, but has no dot.
    let is_path =
        value.starts_with(['/', '~', '.']) && value.contains('/') && (value.contains('.') || Path::new(value).exists());
    value.len() >= SHORTEST && !is_path && !is_placeholder(value)
}

/// `${PASSWORD}`, `{{ token }}`, `<your key>` and the like.
pub fn is_placeholder(value: &str) -> bool {
    let is_variable =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    ["${", "$(", "{{", "%("].iter().any(|start| value.starts_with(start))
        || value.starts_with('<') && value.ends_with('>')
        || value.starts_with('{') && value.ends_with('}') && !value.contains(':')
        || value.strip_prefix('$').is_some_and(is_variable)
}

/// Letters and digits in an order that neither a word nor a name in camel case has.
fn is_jumble(piece: &str) -> bool {
    let bytes = piece.as_bytes();
    let humps = bytes.windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    let capitals = bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let consonants = piece.split(|letter: char| "aeiouyAEIOUY".contains(letter)).map(str::len).max().unwrap_or(0);
    bytes.len() >= SHORTEST
        && (switches(piece) >= 3
            || humps >= 2 && capitals * 3 >= bytes.len()
            || humps == 0 && bytes.len() > 20
            || consonants >= 7 && bytes.len() >= 12)
}

/// How often a letter and a digit are neighbours.
fn switches(text: &str) -> usize {
    let is_switch = |pair: &&[u8]| pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic);
    text.as_bytes().windows(2).filter(is_switch).count()
}
