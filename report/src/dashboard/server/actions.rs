//! What a person does from a page: approve, reject, answer, ask for changes and explain.

use axum::http::StatusCode;
use pipe_engine::gate::Decision;
use pipe_engine::record::StoredRun;
use pipe_engine::run::Pending;
use pipe_engine::understanding::{self, Grade, Note};
use pipe_host::secrets::Secrets;
use pipe_host::{Error, Result, text};
use serde::Deserialize;

use super::Backend;
use super::routes::Problem;
use crate::dashboard::run::Question;

#[derive(Deserialize)]
pub struct DecisionRequest {
    /// Of what the person was shown.
    fingerprint: String,
    verdict: DecisionKind,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DecisionKind {
    Approve,
    Reject,
    Answer,
}

#[derive(Deserialize)]
pub struct Replying {
    text: String,
}

#[derive(Deserialize)]
pub struct Explaining {
    text: String,
    #[serde(default)]
    note: String,
    /// The block that the note is for.
    #[serde(default)]
    block: String,
}

/// A decision on what the run does wait for.
pub struct Decided {
    pub run: StoredRun,
    /// `None` where it is an explanation that waits.
    pending: Option<Pending>,
    decision: Decision,
}

pub fn find(backend: &Backend<'_>, name: &str) -> Result<StoredRun, Problem> {
    let missing = || Problem(StatusCode::NOT_FOUND, format!("there is no run `{}` here", text::headline(name, 40)));
    backend.record.runs().find(name)?.ok_or_else(missing)
}

pub fn check(backend: &Backend<'_>, name: &str, ruling: DecisionRequest) -> Result<Decided, Problem> {
    let run = find(backend, name)?;
    let objection = match ruling.verdict {
        DecisionKind::Approve => None,
        DecisionKind::Reject if ruling.reason.trim().is_empty() => {
            return Err(Error::input("say what is wrong: the next attempt needs to know").into());
        }
        DecisionKind::Answer if ruling.reason.trim().is_empty() => {
            return Err(Error::input("the answer is empty").into());
        }
        DecisionKind::Reject | DecisionKind::Answer => {
            Some(secrets(backend).redact(&typed(&ruling.reason)).into_owned())
        }
    };
    let pending = Pending::of(backend.record, &run)?;
    let waits_on = match &pending {
        Some(pending) => Some(pending.hold.fingerprint()),
        None => understanding::waiting_explanation(backend.record, &run.report.id)?
            .map(|it| Question::on_explanation(it).fingerprint),
    };
    if waits_on != Some(ruling.fingerprint) {
        let message = format!("run {} no longer waits on what you were shown: look again", run.report.id);
        return Err(Problem(StatusCode::CONFLICT, message));
    }
    Ok(Decided { run, pending, decision: Decision::by_this_user(objection) })
}

impl Decided {
    /// Takes the run on, for as long as that lasts.
    pub fn carry_out(self, backend: &Backend<'_>) -> Result<()> {
        let Some(pending) = &self.pending else {
            return understanding::decide(backend.record, &self.run, self.decision).map(drop);
        };
        let outcome = backend.host.runner().and_then(|runner| pending.decide(&runner, &self.run, &self.decision));
        // The page may have stopped waiting by now.
        let outcome = outcome.inspect_err(|error| backend.host.warn(&error.to_string()))?;
        backend.host.ran(&outcome.report);
        Ok(())
    }
}

/// The run that is sent back, which must have ended.
pub fn check_reply(backend: &Backend<'_>, name: &str, said: &Replying) -> Result<StoredRun, Problem> {
    let run = find(backend, name)?;
    if !run.report.status.is_final() {
        return Err(Problem(StatusCode::CONFLICT, format!("run {} has not ended: look again", run.report.id)));
    }
    pipe_engine::run::check_reply(backend.record, &run, &said.text)?;
    Ok(run)
}

/// Lasts as long as the new run.
pub fn reply(backend: &Backend<'_>, run: &StoredRun, said: &Replying) -> Result<()> {
    let outcome = backend.host.runner().and_then(|runner| pipe_engine::run::reply(&runner, run, &typed(&said.text)));
    backend.host.ran(&outcome.inspect_err(|error| backend.host.warn(&error.to_string()))?.report);
    Ok(())
}

/// Gives the page to go to: after a rejection, the one that still hides the artifact.
pub fn explain(backend: &Backend<'_>, name: &str, said: &Explaining) -> Result<String, Problem> {
    let (run, runner) = (find(backend, name)?, backend.host.runner()?);
    let note =
        || Note::parse(&format!("{}={}", said.block, typed(&said.note)), &*runner.load_harness(run.inputs.harness)?);
    let notes = Vec::from_iter((!said.note.trim().is_empty()).then(note).transpose()?);
    let judged = understanding::explain(&runner, &run, &pipe_host::user_name(), &typed(&said.text), notes)?;
    Ok(format!("/runs/{}{}", run.report.id, if judged.grade == Grade::Rejected { "/explanation" } else { "" }))
}

/// Those that the harness names too, where it can be read.
pub fn secrets(backend: &Backend<'_>) -> Secrets {
    backend.host.harness().map_or_else(|_| Secrets::from_environment(&[]), |harness| harness.secrets())
}

/// Browsers end a form's lines with CRLF.
fn typed(field: &str) -> String {
    text::decode(field.trim().as_bytes())
}
