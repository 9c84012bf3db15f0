//! Steps: work that is recorded once and never repeated.

use pipe_host::{Halt, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::RunContext;
use crate::record::{Step, StepKind};
use crate::time::Spent;

/// Gives the recorded result of the step `name`, or does the work and records it.
pub(super) fn step<T: Serialize + DeserializeOwned>(
    context: &RunContext<'_>,
    kind: StepKind,
    name: &str,
    work: impl FnOnce() -> Result<T, Halt>,
) -> Result<T, Halt> {
    if let Some(body) = recall(context, name)? {
        return Ok(body);
    }
    let began = context.clock.read();
    let body = work()?;
    write(context, ended(context, kind, name, began, &body)?)?;
    Ok(body)
}

/// The body of a step that an earlier process finished. Its time counts again.
pub(super) fn recall<T: DeserializeOwned>(context: &RunContext<'_>, name: &str) -> Result<Option<T>> {
    let step = context.session.finished.get(&key(context, name));
    step.inspect(|step| context.clock.add(step.spent)).map(Step::body).transpose()
}

/// Whether an earlier process finished the step.
pub(super) fn has_finished(context: &RunContext<'_>, name: &str) -> bool {
    context.session.finished.contains_key(&key(context, name))
}

pub(super) fn ended(
    context: &RunContext<'_>,
    kind: StepKind,
    name: &str,
    began: Spent,
    body: &impl Serialize,
) -> Result<Step> {
    Ok(Step { spent: context.clock.since(began), ..Step::new(kind, &key(context, name), body)? })
}

pub(super) fn write(context: &RunContext<'_>, mut step: Step) -> Result<()> {
    context.session.environment.secrets.redact_json(&mut step.body);
    context.record().steps().add(context.id(), &step).map(drop)
}

fn key(context: &RunContext<'_>, name: &str) -> String {
    context.candidate.map_or_else(|| name.to_owned(), |candidate| format!("{name}#{candidate}"))
}
