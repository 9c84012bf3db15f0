//! From any text to the terms that recall knows. A term holds no character that means something to a query.

use std::collections::HashSet;

/// Joins two neighbouring words into a term, which stays rare when each of them has become common.
const JOINT: char = '·';
const WORD_LETTERS: usize = 32;
/// Of a longer text, the head and the tail are read.
const TEXT_BYTES: usize = 16 << 10;
/// They help to rank, but two texts that share only these are not alike.
const SLIGHT: &[&str] = &[
    "a", "about", "again", "all", "an", "and", "answer", "any", "are", "as", "at", "be", "but", "by", "can", "do",
    "doe", "for", "from", "had", "has", "have", "how", "i", "if", "in", "into", "is", "it", "its", "me", "my", "no",
    "not", "of", "on", "or", "our", "please", "question", "should", "so", "that", "the", "their", "then", "there",
    "this", "to", "was", "we", "were", "what", "when", "which", "who", "why", "will", "with", "you",
];

/// Up to `words` different words of `text`, then up to `pairs` of its pairs of words.
pub fn of(text: &str, words: usize, pairs: usize) -> Vec<String> {
    let all: Vec<String> = ends(text).into_iter().flat_map(split).collect();
    let joined = all.windows(2).map(|pair| pair.join(&JOINT.to_string()));
    let mut seen = HashSet::new();
    let mut terms: Vec<String> = all.iter().filter(|word| seen.insert((*word).clone())).cloned().collect();
    if terms.len() > words {
        // Stable, so the earliest words of substance stay.
        terms.sort_by_key(|word| !has_substance(word));
        terms.truncate(words);
    }
    terms.extend(joined.filter(|pair| seen.insert(pair.clone())).take(pairs));
    terms
}

pub fn is_pair(term: &str) -> bool {
    term.contains(JOINT)
}

pub fn has_substance(term: &str) -> bool {
    static STEMS: std::sync::LazyLock<HashSet<String>> =
        std::sync::LazyLock::new(|| SLIGHT.iter().map(|word| stem(word)).collect());
    !is_pair(term) && !STEMS.contains(term)
}

fn ends(text: &str) -> [&str; 2] {
    let head = text.floor_char_boundary(TEXT_BYTES / 2);
    [&text[..head], &text[text.ceil_char_boundary(text.len().saturating_sub(TEXT_BYTES / 2).max(head))..]]
}

/// `parseDate` and `parse_date` are two words. So is each sign of a script that has no spaces.
fn split(text: &str) -> Vec<String> {
    let unspaced = |letter: char| matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in text.chars() {
        if last.is_lowercase() && letter.is_uppercase() || unspaced(letter) || unspaced(last) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().map(|letter| if letter.is_alphanumeric() { letter } else { ' ' }));
        last = letter;
    }
    spaced.split_whitespace().map(|word| stem(&String::from_iter(word.chars().take(WORD_LETTERS)))).collect()
}

/// Takes off the commonest English endings.
fn stem(word: &str) -> String {
    fn less<'a>(word: &'a str, ending: &str) -> Option<&'a str> {
        word.strip_suffix(ending).filter(|rest| rest.len() >= 3)
    }
    if let Some(rest) = less(word, "ies") {
        return format!("{rest}y");
    }
    let word = less(word, "s").filter(|rest| !rest.ends_with(['s', 'u', 'i'])).unwrap_or(word);
    ["ing", "ed", "e"].into_iter().find_map(|ending| less(word, ending)).unwrap_or(word).to_owned()
}
