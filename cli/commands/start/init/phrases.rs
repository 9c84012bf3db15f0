//! Finding phrases in a description, and whether it affirms or denies them.

use std::ops::Range;

const NEGATIONS: &str = "no not never without nobody none nothing neither nor non zero cannot skip* avoid*";
/// After a negation these turn it back: "nothing ships without approval".
const EXCEPTIONS: &str = "without unless until before";
/// They deny what comes before them.
const DISMISSALS: &str = "unnecessary, optional, irrelevant, not needed, not required, not necessary, not wanted, \
    not matter, not important, not a concern, not an issue, no object, no concern, no issue";
/// How many words a negation reaches.
const REACH: usize = 6;

/// Words that one negation can govern.
pub struct Clause(Vec<String>);

pub struct Mention {
    pub affirmed: bool,
    /// The phrase, with its negation.
    pub words: String,
}

pub fn clauses(description: &str) -> Vec<Clause> {
    let text = description.to_lowercase().replace('’', "'").replace("n't", " not").replace("w/o", "without");
    let text = text.replace(" - ", ",").replace("no one", "nobody").replace("no-one", "nobody").replace("not only", "");
    let mut clauses = Vec::new();
    for part in text.split(['.', ',', ';', ':', '!', '?', '(', ')', '\n', '—']) {
        let words: Vec<&str> =
            part.split(|letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let mut clause = Vec::new();
        for (index, word) in words.iter().enumerate() {
            // A short tail, as in "no review and approval", is still under the negation.
            let starts_anew = *word == "and" && words.len() - index > 3;
            if starts_anew || is_one_of("but so because though although while", word) {
                clauses.push(Clause(std::mem::take(&mut clause)));
            } else {
                clause.push((*word).to_owned());
            }
        }
        clauses.push(Clause(clause));
    }
    clauses
}

/// A final `*` stands for any ending.
fn fits(pattern: &str, word: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == word, |stem| word.starts_with(stem))
}

fn is_one_of(patterns: &str, word: &str) -> bool {
    patterns.split(' ').any(|pattern| fits(pattern, word))
}

impl Clause {
    /// `phrases` are set apart by commas.
    pub fn mentions<'a>(&'a self, phrases: &'a str) -> impl Iterator<Item = Mention> {
        self.places(phrases).map(|place| {
            let denial = self.denial(&place);
            Mention { affirmed: denial.is_none(), words: self.0[denial.unwrap_or(place)].join(" ") }
        })
    }

    fn places<'a>(&'a self, phrases: &'a str) -> impl Iterator<Item = Range<usize>> {
        (0..self.0.len()).flat_map(move |start| {
            phrases.split(',').filter_map(move |phrase| {
                let place = start..start + phrase.split_whitespace().count();
                let words = self.0.get(place.clone())?;
                phrase.split_whitespace().zip(words).all(|(pattern, word)| fits(pattern, word)).then_some(place)
            })
        })
    }

    /// The words that deny the phrase at `place`, with that phrase.
    fn denial(&self, place: &Range<usize>) -> Option<Range<usize>> {
        let follows = |dismissal: &Range<usize>| (place.end..place.end + 4).contains(&dismissal.start);
        if let Some(dismissal) = self.places(DISMISSALS).find(follows) {
            return Some(place.start..dismissal.end);
        }
        let is = |patterns, index: usize| is_one_of(patterns, &self.0[index]);
        let within_reach = |end: usize| (end.saturating_sub(REACH)..end).rev();
        let nearest = within_reach(place.start).find(|index| is(NEGATIONS, *index) || is(EXCEPTIONS, *index))?;
        let is_turned_back = match &*self.0[nearest] {
            "without" | "not" => (0..nearest).any(|index| is(NEGATIONS, index) && !is(EXCEPTIONS, index)),
            word if is_one_of("skip* avoid*", word) => within_reach(nearest).any(|index| is(NEGATIONS, index)),
            _ => is(EXCEPTIONS, nearest),
        };
        (!is_turned_back).then_some(nearest..place.end)
    }
}
