//! Storing a harness or a task less this machine's secrets, so that it runs again exactly as it was.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MARK, Secrets, each_string};
use crate::blobs::Hash;
use crate::record::Record;
use crate::{Context, Error, Result};

/// What [`MARK`] becomes where the text itself has it. Else a stranger's signal could ask for a secret by its mark.
const ESCAPED: &str = "[secret  ";

#[derive(Serialize, Deserialize)]
struct Sealed {
    /// The variables that are credentials whatever they are called.
    secrets: Vec<String>,
    value: Value,
    /// A check on each value that was taken out, by its label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    checks: BTreeMap<String, String>,
}

/// Enough to tell that a value has changed, and too little to guess it by.
fn check(value: &str) -> String {
    blake3::hash(value.as_bytes()).to_hex()[..3].to_owned()
}

impl Secrets {
    /// `text` less the secrets that [`Self::unseal`] can put back. A shape stays, as this may be its only copy.
    pub fn seal(&self, text: &str) -> String {
        self.known.iter().fold(Cow::from(text.replace(MARK, ESCAPED)), |text, known| known.strike(text)).into_owned()
    }

    pub fn unseal(&self, text: &str) -> String {
        // A stored mark may name a variable whose value is a word, and so none of `self`.
        unmark(text, |label| self.value_of(label).map(String::from).or_else(|| std::env::var(label).ok()))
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

impl Record {
    /// Those that any later process in this project finds again.
    fn lasting_secrets(&self, named: &[String]) -> Secrets {
        let mut secrets = Secrets::from_environment(named);
        self.dir().parent().into_iter().for_each(|project| secrets.add_env_files(project));
        secrets
    }

    /// Stores a value less the secrets in it. `named` are the variables that its harness calls secret.
    pub fn seal(&self, named: Vec<String>, value: &impl Serialize) -> Result<Hash> {
        let (secrets, mut checks) = (self.lasting_secrets(&named), BTreeMap::new());
        let mut value = serde_json::to_value(value).doing("encode a run")?;
        each_string(&mut value, &mut |text| {
            *text = secrets.seal(text);
            let labels = text.split(MARK).skip(1).filter_map(|piece| Some(piece.split_once(']')?.0));
            checks.extend(labels.filter_map(|label| Some((label.to_owned(), check(secrets.value_of(label)?)))));
        });
        self.put_json(&Sealed { secrets: named, value, checks })
    }

    /// A sealed value with its secrets back in it, to be run and not shown.
    pub fn unseal<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        let Sealed { secrets, mut value, .. } = self.get_json(hash)?;
        let secrets = self.lasting_secrets(&secrets);
        each_string(&mut value, &mut |text| *text = secrets.unseal(text));
        serde_json::from_value(value).doing("read a stored run")
    }

    /// Fails where [`Self::unseal`] would not give a task back as it was.
    pub fn require_secrets(&self, task: Hash) -> Result<()> {
        let Sealed { secrets, checks, .. } = self.get_json(task)?;
        let secrets = self.lasting_secrets(&secrets);
        match checks.iter().find(|(label, then)| secrets.value_of(label).map(check).as_ref() != Some(then)) {
            None => Ok(()),
            Some((label, _)) => Err(Error::input(format!(
                "the task held the secret {}, which is not stored and is now missing or changed; set it as it was, or \
                 start a new run",
                label.split(' ').next().unwrap_or(label)
            ))),
        }
    }

    /// A sealed value with no secret in it, to be shown.
    pub fn sealed<T: DeserializeOwned>(&self, hash: Hash) -> Result<T> {
        let Sealed { secrets: named, mut value, .. } = self.get_json(hash)?;
        let mut secrets = Secrets { known: Vec::new(), by_shape: true };
        // A frozen harness is the only copy of its own `env`, so that is stored as it is.
        for (name, written) in value["source"]["document"]["env"].as_object().into_iter().flatten() {
            secrets.add_variable(name, written.as_str().unwrap_or_default(), &named);
        }
        each_string(&mut value, &mut |text| *text = secrets.strike(&unmark(text, |_| None)).into_owned());
        serde_json::from_value(value).doing("read a stored run")
    }
}
