//! Storing a harness or a task less this machine's secrets, so that it runs again exactly as it was.

use std::collections::BTreeMap;

use pipe_host::files::Hash;
use pipe_host::secrets::{Secrets, each_string};
use pipe_host::{Context, Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Record;

#[derive(Serialize, Deserialize)]
struct Sealed {
    /// The variables that are credentials whatever they are called.
    secrets: Vec<String>,
    value: Value,
    /// The digest of each value that was taken out, by its label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    checks: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub struct SealedValues<'a>(pub(super) &'a Record);

impl SealedValues<'_> {
    /// Those that any later process in this project finds again.
    fn lasting_secrets(self, named: &[String]) -> Secrets {
        let mut secrets = Secrets::from_environment(named);
        self.0.dir().parent().into_iter().for_each(|project| secrets.add_env_files(project));
        secrets
    }

    /// Stores a value less the secrets in it. `named` are the variables that its harness calls secret.
    pub fn put(self, named: Vec<String>, value: &impl Serialize) -> Result<Hash> {
        let (secrets, mut checks) = (self.lasting_secrets(&named), BTreeMap::new());
        let mut value = serde_json::to_value(value).doing("encode a run")?;
        each_string(&mut value, &mut |text| {
            *text = secrets.seal(text);
            checks.extend(secrets.digests(text));
        });
        self.0.put_json(&Sealed { secrets: named, value, checks })
    }

    /// A sealed value with its secrets back in it, to be run and not shown.
    pub fn unseal<T: DeserializeOwned>(self, hash: Hash) -> Result<T> {
        let Sealed { secrets, mut value, .. } = self.0.get_json(hash)?;
        let secrets = self.lasting_secrets(&secrets);
        each_string(&mut value, &mut |text| *text = secrets.unseal(text));
        serde_json::from_value(value).doing("read a stored run")
    }

    /// Fails where [`Self::unseal`] would not give a task back as it was.
    pub fn require_secrets(self, task: Hash) -> Result<()> {
        let Sealed { secrets, checks, .. } = self.0.get_json(task)?;
        let secrets = self.lasting_secrets(&secrets);
        match checks.iter().find(|(label, then)| secrets.digest(label).as_ref() != Some(then)) {
            None => Ok(()),
            Some((label, _)) => Err(Error::input(format!(
                "the task held the secret {}, which is not stored and is now missing or changed; set it as it was, or \
                 start a new run",
                label.split(' ').next().unwrap_or(label)
            ))),
        }
    }

    /// A sealed value with no secret in it, to be shown.
    pub fn redacted<T: DeserializeOwned>(self, hash: Hash) -> Result<T> {
        let Sealed { secrets: named, mut value, .. } = self.0.get_json(hash)?;
        let mut secrets = Secrets::by_shape();
        // A frozen harness is the only copy of its own `env`, so that is stored as it is.
        for (name, written) in value["source"]["document"]["env"].as_object().into_iter().flatten() {
            secrets.add_variable(name, written.as_str().unwrap_or_default(), &named);
        }
        each_string(&mut value, &mut |text| *text = secrets.show_sealed(text));
        serde_json::from_value(value).doing("read a stored run")
    }
}
