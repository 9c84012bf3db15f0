//! What a run vouches for when a block learns from it.

use std::collections::BTreeSet;

use pipe_host::Result;

use super::{RunContext, steps};
use crate::block::FinishedRun;
use crate::gate::{Decision, Gate};
use crate::harness::Harness;
use crate::memory::{Author, Provenance, View, Writer};
use crate::record::{Kind, Status, StepKind};

/// The right to write adaptive state. `None` unless the run is real, sees live state, and was verified.
pub fn memory_writer<'a>(context: &RunContext<'a>, finished: &FinishedRun<'_>) -> Result<Option<Writer<'a>>> {
    if (context.kind(), context.view(), finished.report.status) != (Kind::Real, &View::Live, Status::Verified) {
        return Ok(None);
    }
    let steps = context.record().steps().without_calls(context.id())?;
    let gates = steps::gates(&steps)?
        .into_iter()
        .filter(|result| matches!(result.gate, Gate::G2 | Gate::Final) && result.attempt == finished.report.attempts);
    let passed = gates.flat_map(|result| result.checks).filter(|check| check.passed && check.verifies);
    let decision = steps.iter().rfind(|step| step.kind == StepKind::Decision).map(|step| step.body::<Decision>());
    let provenance = Provenance {
        source: Author::Run,
        run: Some(context.id().to_owned()),
        agent: Some(context.redact(&agent_name(context.harness()))),
        evidence: Vec::from_iter(BTreeSet::from_iter(passed.map(|check| format!("passed {}", check.name)))),
        approver: decision.transpose()?.filter(|decision| decision.approved).map(|decision| decision.by),
    };
    Ok(Some(Writer::new(context.record(), provenance).about(context.id(), context.task())))
}

/// The kind of the agent that answers, and its model or command.
fn agent_name(harness: &Harness) -> String {
    let own = &harness.document()["stages"]["answer"]["agent"];
    let agent = if own.is_null() { &harness.document()["agent"] } else { own };
    let words: Vec<&str> = ["kind", "model", "run"].into_iter().filter_map(|key| agent[key].as_str()).collect();
    pipe_host::text::headline(&words.join(" "), 80)
}
