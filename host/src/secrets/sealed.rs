//! Taking this machine's secrets out of a text, in a way that lets them be put back.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{MARK, Secrets};

/// What [`MARK`] becomes where the text itself has it. Else a stranger's signal could ask for a secret by its mark.
const ESCAPED: &str = "[secret  ";

impl Secrets {
    /// `text` less the secrets that [`Self::unseal`] can put back. A shape stays, as this may be its only copy.
    pub fn seal(&self, text: &str) -> String {
        self.known.iter().fold(Cow::from(text.replace(MARK, ESCAPED)), |text, known| known.redact(text)).into_owned()
    }

    pub fn unseal(&self, text: &str) -> String {
        // A stored mark may name a variable whose value is a word, and so none of `self`.
        unmark(text, |label| self.value_of(label).map(String::from).or_else(|| std::env::var(label).ok()))
    }

    /// Enough of a secret's hash to tell that it has changed, and too little to guess it by.
    pub fn digest(&self, label: &str) -> Option<String> {
        Some(blake3::hash(self.value_of(label)?.as_bytes()).to_hex()[..3].to_owned())
    }

    /// The digest of each secret that was taken out of `sealed`, by its label.
    pub fn digests(&self, sealed: &str) -> BTreeMap<String, String> {
        let labels = sealed.split(MARK).skip(1).filter_map(|piece| Some(piece.split_once(']')?.0));
        labels.filter_map(|label| Some((label.to_owned(), self.digest(label)?))).collect()
    }

    /// A sealed text as it may be shown.
    pub fn show_sealed(&self, sealed: &str) -> String {
        self.redact(&unmark(sealed, |_| None)).into_owned()
    }

    /// Knows no secret of this machine, and finds those that have the shape of one.
    pub fn by_shape() -> Self {
        Self { known: Vec::new(), by_shape: true }
    }
}

fn unmark(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let mut pieces = text.split(MARK);
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match (piece.strip_prefix(' '), piece.split_once(']').and_then(|(label, rest)| Some((value_of(label)?, rest))))
        {
            (Some(rest), _) => whole.extend([MARK, rest]),
            (None, Some((value, rest))) => whole.extend([&value, rest]),
            (None, None) => whole.extend([MARK, piece]),
        }
    }
    whole
}
