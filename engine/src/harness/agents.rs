//! A harness's agents: who pays for them, and which values are secret.

use std::ffi::OsStr;
use std::sync::Arc;

use super::Harness;
use crate::agent::{Agent, Login, User};
use crate::criteria::Criterion;
use pipe_host::secrets::{Environment, Secrets};

impl Harness {
    /// Every agent that a run can call, some more than once.
    pub fn agents(&self) -> impl Iterator<Item = &Arc<dyn Agent>> {
        let stages = self.question.iter().chain([&self.answer]).map(|stage| &stage.agent);
        stages.chain([&self.agent]).chain(self.criteria().filter_map(Criterion::agent))
    }

    /// What its agents would find in the user's own terminal.
    pub(crate) fn user(&self) -> User {
        let set = self.spec.env.iter().map(|(name, value)| (name.into(), value.into()));
        User { env: std::env::vars_os().chain(set).collect(), project: self.from_dir() }
    }

    /// The variables that are secret though their names may not look it.
    pub(crate) fn secret_names(&self) -> Vec<String> {
        self.spec.secrets.iter().cloned().chain(self.agents().flat_map(|agent| agent.credentials())).collect()
    }

    /// The values that must not be stored or shown.
    pub fn secrets(&self) -> Secrets {
        let named = self.secret_names();
        let mut secrets = Secrets::from_environment(&named);
        secrets.add_env_files(&self.dir);
        self.from_dir().iter().filter(|from| **from != self.dir).for_each(|from| secrets.add_env_files(from));
        self.spec.env.iter().for_each(|(name, value)| secrets.add_variable(name, value, &named));
        secrets
    }

    /// The logins of its agents, each once, beginning with that of the answer stage.
    pub fn logins(&self) -> Vec<Login> {
        let (user, mut logins) = (self.user(), Vec::new());
        for login in [&self.answer.agent].into_iter().chain(self.agents()).flat_map(|agent| agent.access(&user).login) {
            logins.extend((!logins.contains(&login)).then_some(login));
        }
        logins
    }

    /// Whether `limits.cost` is the user's own, and not the default.
    pub fn sets_cost_limit(&self) -> bool {
        !self.document()["limits"]["cost"].is_null()
    }

    /// A line for each login, that says who pays.
    pub fn billing(&self) -> Vec<String> {
        let describe = |Login { name, subscription }| match (subscription, self.sets_cost_limit()) {
            (false, _) => format!("login: {name}"),
            (true, true) => format!("login: {name}; dollars are an estimate, and count toward your limits.cost"),
            (true, false) => format!("login: {name}; dollars are an estimate, and the default limits.cost is off"),
        };
        self.logins().into_iter().map(describe).collect()
    }

    /// Takes the agents' keys out of what all commands get, whatever their names, unless the harness hands them out.
    pub fn withhold_keys(&self, env: &mut Environment) {
        let user = self.user();
        let handed_out = |name: &OsStr| self.spec.secrets.iter().chain(self.spec.env.keys()).any(|it| name == &**it);
        for name in self.agents().flat_map(|agent| agent.access(&user).keys.into_keys()) {
            if !handed_out(&name) {
                env.remove(&name);
            }
        }
    }
}
