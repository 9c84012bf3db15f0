//! Enough of a lexer to tell code from comments and strings, and to match brackets. It accepts any text.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Python,
    Shell,
    Ruby,
    Rust,
    Go,
    /// JavaScript, Java, C and their like.
    Braces,
    /// A fixture or golden file, in which all text counts.
    Data,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A string, a character or a regular expression.
    Literal,
    /// Without the line end that closes it.
    Comment,
    /// One character, or a backslash and the character that it escapes.
    Mark,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    /// In bytes.
    pub start: usize,
    pub end: usize,
}

/// Gives every token of a source, and passes over white space.
pub struct Lexer<'a> {
    source: &'a str,
    language: Language,
    /// How far it has read, in bytes.
    pub at: usize,
    /// After a value a slash divides. Elsewhere it starts a regular expression.
    expects_value: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str, language: Language) -> Self {
        Self { source, language, at: 0, expects_value: false }
    }

    /// The length of the comment that `rest` starts with.
    fn comment(&self, rest: &str) -> Option<usize> {
        let follows_space = self.source[..self.at].chars().next_back().is_none_or(char::is_whitespace);
        let mark = match self.language {
            Language::Python | Language::Ruby => "#",
            Language::Shell if follows_space => "#",
            Language::Rust | Language::Go | Language::Braces => "//",
            Language::Shell | Language::Data => return None,
        };
        if rest.starts_with(mark) {
            return rest.lines().next().map(str::len);
        }
        let bytes = (mark == "//" && rest.starts_with("/*")).then_some(rest.as_bytes())?;
        let (mut length, mut depth) = (2, 1);
        while depth > 0 && length < bytes.len() {
            (length, depth) = match bytes.get(length..length + 2) {
                Some(b"*/") => (length + 2, depth - 1),
                Some(b"/*") if self.language == Language::Rust => (length + 2, depth + 1),
                _ => (length + 1, depth),
            };
        }
        Some(length)
    }

    /// The length of the literal that `rest` starts with. One that may span lines and is never closed takes them all.
    fn literal(&self, rest: &str) -> Option<usize> {
        let long_quotes: &[&str] = match self.language {
            Language::Python => &["\"\"\"", "'''"],
            Language::Go => &["`"],
            Language::Braces => &["\"\"\"", "`"],
            Language::Rust if let Some(length) = raw_string(rest) => return Some(length),
            Language::Rust => &["\""],
            Language::Shell | Language::Ruby | Language::Data => &[],
        };
        if let Some(quote) = long_quotes.iter().find(|quote| rest.starts_with(**quote)) {
            return Some(quoted(rest, quote, self.language != Language::Go, true).unwrap_or(rest.len()));
        }
        let is_quote = |quote: &&str| match *quote {
            // A lifetime has no closing quote.
            "'" => self.language != Language::Rust || rest.starts_with("'\\") || rest.chars().nth(2) == Some('\''),
            "/" => self.language == Language::Braces && self.expects_value,
            other => other == "\"",
        };
        quoted(rest, rest.get(..1).filter(is_quote)?, true, false)
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let rest = self.source[self.at..].trim_start_matches(|it: char| it.is_whitespace() || it == '\u{feff}');
        self.at = self.source.len() - rest.len();
        let (kind, length) = match rest.chars().next()? {
            _ if let Some(length) = self.comment(rest) => (Kind::Comment, length),
            _ if let Some(length) = self.literal(rest) => (Kind::Literal, length),
            first if is_in_word(first) => (Kind::Word, rest.find(|it| !is_in_word(it)).unwrap_or(rest.len())),
            '\\' => (Kind::Mark, rest.chars().take(2).filter(|it| !"\r\n".contains(*it)).map(char::len_utf8).sum()),
            first => (Kind::Mark, first.len_utf8()),
        };
        let token = Token { kind, text: &rest[..length], start: self.at, end: self.at + length };
        self.at = token.end;
        if kind != Kind::Comment {
            self.expects_value = token.text == "return" || kind == Kind::Mark && "(,=:[!&|?{;".contains(token.text);
        }
        Some(token)
    }
}

pub fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Where the literal ends that `text` opens with `quote`.
fn quoted(text: &str, quote: &str, escapes: bool, spans_lines: bool) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |(at, letter): &(usize, char)| {
        let closes = !is_escaped && text[*at..].starts_with(quote);
        is_escaped = escapes && !is_escaped && *letter == '\\';
        closes
    };
    let mut letters = text.char_indices().skip(quote.len()).take_while(|(_, letter)| spans_lines || *letter != '\n');
    letters.find(closes).map(|(at, _)| at + quote.len())
}

fn raw_string(text: &str) -> Option<usize> {
    let fenced = ["r", "br", "cr"].iter().find_map(|prefix| text.strip_prefix(prefix))?;
    let (fence, body) = fenced.split_at(fenced.len() - fenced.trim_start_matches('#').len());
    let after = body.strip_prefix('"')?.split_once(&format!("\"{fence}")).map_or("", |(_, after)| after);
    Some(text.len() - after.len())
}
