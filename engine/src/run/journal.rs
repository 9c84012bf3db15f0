//! Steps: work that is recorded once and never repeated.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::RunContext;
use crate::record::{Step, StepKind};
use crate::time::Spent;
use pipe_host::{Halt, Result};

impl RunContext<'_> {
    /// Gives the recorded result of the step `name`, or does the work and records it.
    pub(super) fn step<T: Serialize + DeserializeOwned>(
        &self,
        kind: StepKind,
        name: &str,
        work: impl FnOnce() -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        if let Some(body) = self.recall(name)? {
            return Ok(body);
        }
        let began = self.clock.read();
        let body = work()?;
        self.write(self.ended(kind, name, began, &body)?)?;
        Ok(body)
    }

    /// The body of a step that an earlier process finished. Its time counts again.
    pub(super) fn recall<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let step = self.session.finished.get(&self.key(name));
        step.inspect(|step| self.clock.add(step.spent)).map(Step::body).transpose()
    }

    /// Whether an earlier process finished the step.
    pub(super) fn has_finished(&self, name: &str) -> bool {
        self.session.finished.contains_key(&self.key(name))
    }

    pub(super) fn ended(&self, kind: StepKind, name: &str, began: Spent, body: &impl Serialize) -> Result<Step> {
        Ok(Step { spent: self.clock.since(began), ..Step::new(kind, &self.key(name), body)? })
    }

    pub(super) fn write(&self, mut step: Step) -> Result<()> {
        self.session.environment.secrets.redact_json(&mut step.body);
        self.record().steps().add(self.id(), &step).map(drop)
    }

    fn key(&self, name: &str) -> String {
        self.candidate.map_or_else(|| name.to_owned(), |candidate| format!("{name}#{candidate}"))
    }
}
