//! Just enough of a lexer to tell code from comments and strings.

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    Rust,
    JavaScript,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// What stands between the quotes.
    Text(&'a str),
    /// Also a line end, in Python.
    Mark(char),
}

/// The tokens of `source`, and the line of each.
pub fn scan(source: &str, language: Language) -> (Vec<Token<'_>>, Vec<usize>) {
    let (mut tokens, mut lines, mut rest, mut line) = (Vec::new(), Vec::new(), source, 1);
    while let Some(first) = rest.chars().next() {
        let (length, token) = match comment(rest, language).or_else(|| regex(rest, language, tokens.last())) {
            Some(length) => (length, None),
            None => string(rest, language)
                .map_or_else(|| plain(rest, first, language), |(length, text)| (length, Some(Token::Text(text)))),
        };
        lines.extend(token.map(|_| line));
        tokens.extend(token);
        let (taken, left) = rest.split_at_checked(length).unwrap_or((rest, ""));
        (line, rest) = (line + taken.matches('\n').count(), left);
    }
    (tokens, lines)
}

fn plain(rest: &str, first: char, language: Language) -> (usize, Option<Token<'_>>) {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == '$';
    match first {
        '\n' if language == Language::Python => (1, Some(Token::Mark('\n'))),
        '\\' if rest.starts_with("\\\n") => (2, None),
        'r' if language == Language::Rust && rest.starts_with("r#") => (2, None),
        _ if first.is_whitespace() => (first.len_utf8(), None),
        _ if is_letter(first) => {
            let word = rest.split(|letter| !is_letter(letter)).next().unwrap_or(rest);
            (word.len(), Some(Token::Word(word)))
        }
        _ => (first.len_utf8(), Some(Token::Mark(first))),
    }
}

/// The length of the comment that starts here.
fn comment(rest: &str, language: Language) -> Option<usize> {
    if rest.starts_with(if language == Language::Python { "#" } else { "//" }) {
        return Some(rest.find('\n').unwrap_or(rest.len()));
    }
    if language == Language::Python || !rest.starts_with("/*") {
        return None;
    }
    let (bytes, mut at, mut depth) = (rest.as_bytes(), 2, 1);
    while depth > 0 && at < bytes.len() {
        (at, depth) = match bytes.get(at..at + 2) {
            Some(b"*/") => (at + 2, depth - 1),
            Some(b"/*") if language == Language::Rust => (at + 2, depth + 1),
            _ => (at + 1, depth),
        };
    }
    Some(at)
}

/// The length of the JavaScript regular expression that starts here. After a value, a slash divides.
fn regex(rest: &str, language: Language, last: Option<&Token<'_>>) -> Option<usize> {
    let expected = match last {
        Some(Token::Mark(mark)) => "(,=:[!&|?{;".contains(*mark),
        other => other == Some(&Token::Word("return")),
    };
    (language == Language::JavaScript && expected).then(|| quoted(rest, "/", false)).flatten().map(|(length, _)| length)
}

/// The length and the content of the string that starts here.
fn string(rest: &str, language: Language) -> Option<(usize, &str)> {
    let forms: &[(&str, bool)] = match language {
        Language::Python => &[("\"\"\"", true), ("'''", true), ("\"", false), ("'", false)],
        Language::JavaScript => &[("`", true), ("\"", false), ("'", false)],
        Language::Rust => return rust_string(rest),
    };
    forms.iter().find_map(|(quote, multiline)| quoted(rest, quote, *multiline))
}

fn rust_string(rest: &str) -> Option<(usize, &str)> {
    if let Some(raw) = ["r", "br", "cr"].iter().find_map(|prefix| rest.strip_prefix(prefix)) {
        let (fence, body) = raw.split_at(raw.len() - raw.trim_start_matches('#').len());
        let (text, after) = body.strip_prefix('"')?.split_once(&format!("\"{fence}"))?;
        return Some((rest.len() - after.len(), text));
    }
    // A lifetime has no closing quote.
    let is_letter = rest.starts_with("'\\") || rest.chars().nth(2) == Some('\'');
    quoted(rest, "\"", true).or_else(|| quoted(rest, "'", false).filter(|_| is_letter))
}

fn quoted<'a>(rest: &'a str, quote: &str, multiline: bool) -> Option<(usize, &'a str)> {
    let body = rest.strip_prefix(quote)?;
    let mut letters = body.char_indices();
    loop {
        match letters.next()? {
            (_, '\\') => drop(letters.next()),
            (_, '\n') if !multiline => return None,
            (at, _) if body[at..].starts_with(quote) => return Some((at + 2 * quote.len(), &body[..at])),
            _ => {}
        }
    }
}
