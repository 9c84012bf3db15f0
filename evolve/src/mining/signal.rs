//! A commit's message as a signal: what was wanted, and no way to the fix.

use std::sync::LazyLock;

use regex::Regex;

const LONGEST_BYTES: usize = 8000;
/// A shorter line of the fix, such as `i += 1`, gives nothing away.
const TELLING_LENGTH: usize = 10;
/// A message of these words alone asks for nothing.
const FILLER: &str = "wip fix fixes fixed fixup bug bugs bugfix update updates updated change changes stuff misc minor \
    small more some test tests review comments feedback address oops tweak tweaks cleanup work a an the and of it";

pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Whole lines that are about the commit and not about the work.
static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) ^\s*(
            ( [a-z-]+-(by|id|on|url|to) | cc | differential\ revision | refs? | link | commit ) :
          | fixes:\ [0-9a-f]{7,}\b | \(cherry\ picked\ from | this\ reverts\ commit | \W*generated\ (with|by)\  )",
    )
});
/// Links to a forge, and the numbers of issues and pull requests, with the words that lead up to them.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix) [\ ,]* ( \b(this\ )?(close[sd]?|fix(e[sd])?|resolve[sd]?|see|refs?|for|in) :?\ + )? ( \b(issue|pr)\ * )?
          ( https?://\S+/(commits?|pulls?|issues|merge_requests|pull-requests|compare|blob)/[^\s)]*
          | ( \b[\w.-]+/[\w.-]+ | \B ) \#\d+\b | \bgh-\d+\b )",
    )
});
static HASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[0-9a-f]{7,64}\b"));
static LEFTOVER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m) +(\( *\)|\[ *\]) *$|^[ .,:;*-]+$|^[.,:;] +"));

/// `added` is the lines that the fix adds. `None` where what is left says nothing.
pub fn from_message(message: &str, added: &[&str]) -> Option<String> {
    let lines = message.lines().take_while(|line| !line.starts_with("diff --git"));
    let mut signal = lines.filter(|line| !TRAILER.is_match(line)).collect::<Vec<_>>().join("\n");
    for line in added.iter().map(|line| line.trim_end_matches([';', ',', ':', '{', ' '])).filter(|line| is_code(line)) {
        signal = signal.replace(line, "[...]");
    }
    let signal = REFERENCE.replace_all(&signal, "");
    let signal = HASH.replace_all(&signal, |found: &regex::Captures<'_>| {
        let is_hash = found[0].contains(char::is_numeric) && found[0].contains(char::is_alphabetic);
        if is_hash { "[a commit]".to_owned() } else { found[0].to_owned() }
    });
    let signal = LEFTOVER.replace_all(&signal, "");
    let paragraphs: Vec<&str> =
        signal.split("\n\n").map(|it| it.trim_matches('\n')).filter(|it| !it.is_empty()).collect();
    let signal = paragraphs.join("\n\n");
    let mut words = signal.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    let says_something = words.any(|word| !FILLER.split_whitespace().any(|filler| filler.eq_ignore_ascii_case(word)));
    says_something.then(|| signal[..signal.floor_char_boundary(LONGEST_BYTES)].trim().to_owned())
}

/// A sentence of a comment, or a plain value such as `return true` or `limit = 30`, is a requirement and must stay.
fn is_code(line: &str) -> bool {
    let words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
    let computes = line.contains(['=', '+', '*', '[', '<', '&', '|'])
        || line.starts_with("return ") && line.contains(['(', '-', '/', '%']);
    line.len() >= TELLING_LENGTH && computes && words.count() > 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_what_leads_to_the_fix() {
        let added = ["return true;", "limit = 300", "return a + b;", "}", "Round half up, as banks do"];
        for (message, expected) in [
            ("Fix add(), which subtracted\n", "Fix add(), which subtracted"),
            (
                "Allow commas (#221)\n\nCloses #12.\n\nSigned-off-by: A <a@example.com>\nChange-Id: I12\n",
                "Allow commas",
            ),
            ("Keep zeros\n\nThis fixes #7", "Keep zeros"),
            ("Keep zeros, fixes owner/repo#7", "Keep zeros"),
            ("Keep zeros\n\nSee https://example.com/o/r/pull/3\n(cherry picked from commit 1a2b3c4d)", "Keep zeros"),
            ("Undo 9fceb02, which defaced 1234567", "Undo [a commit], which defaced 1234567"),
            ("It must return true, with limit = 300", "It must return true, with limit = 300"),
            ("Sum with `return a + b`", "Sum with `[...]`"),
            ("Round half up, as banks do\n\ndiff --git a/x b/x\n+x", "Round half up, as banks do"),
            (
                "parser: follow https://example.com/rfc\n\nNote: C#7 too",
                "parser: follow https://example.com/rfc\n\nNote: C#7 too",
            ),
            ("修复加法", "修复加法"),
        ] {
            assert_eq!(from_message(message, &added).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_message_that_asks_for_nothing_gives_no_signal() {
        for message in ["", "WIP", "Fix #12", "Address review comments.\n\nReviewed-by: A"] {
            assert_eq!(from_message(message, &[]), None, "{message}");
        }
    }
}
