//! Source as the tokens that the patterns of imports match.

pub use pipe_engine::lexer::Language;
use pipe_engine::lexer::{Kind, Lexer};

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
    let (mut tokens, mut line, mut read) = (Vec::new(), 1, 0);
    for token in Lexer::new(source, language) {
        let line_ends = source[read..token.start].matches('\n').count();
        let is_continued = line_ends > 0 && tokens.pop_if(|(last, _)| *last == Token::Mark('\\')).is_some();
        if language == Language::Python && line_ends > 0 && !is_continued {
            tokens.push((Token::Mark('\n'), line));
        }
        line += line_ends;
        let is_raw_name = language == Language::Rust && token.text == "#" && source[..token.start].ends_with('r');
        match token.kind {
            Kind::Word => tokens.push((Token::Word(token.text), line)),
            Kind::Literal => tokens.push((Token::Text(token.text.trim_matches(['"', '\'', '`'])), line)),
            Kind::Mark if is_raw_name => drop(tokens.pop()),
            Kind::Mark => tokens.extend(token.text.chars().map(|mark| (Token::Mark(mark), line))),
            Kind::Comment => {}
        }
        line += token.text.matches('\n').count();
        read = token.end;
    }
    tokens.into_iter().unzip()
}
