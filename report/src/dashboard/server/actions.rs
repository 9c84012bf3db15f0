//! What a person does from a page: approve, reject and explain.

use axum::http::StatusCode;
use pipe_engine::gate::Decision;
use pipe_engine::record::StoredRun;
use pipe_engine::run::Pending;
use pipe_engine::understanding::{self, Grade, Note};
use pipe_host::secrets::Secrets;
use pipe_host::{Error, Result, text};
use serde::Deserialize;

use super::Desk;
use super::routes::Problem;
use crate::dashboard::run::Question;

#[derive(Deserialize)]
pub struct Ruling {
    /// Of what the person was shown.
    fingerprint: String,
    verdict: Verdict,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approve,
    Reject,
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

pub fn find(desk: &Desk<'_>, name: &str) -> Result<StoredRun, Problem> {
    let missing = || Problem(StatusCode::NOT_FOUND, format!("there is no run `{}` here", text::headline(name, 40)));
    desk.record.runs().find(name)?.ok_or_else(missing)
}

pub fn check(desk: &Desk<'_>, name: &str, ruling: Ruling) -> Result<Decided, Problem> {
    let run = find(desk, name)?;
    let objection = match ruling.verdict {
        Verdict::Approve => None,
        Verdict::Reject if ruling.reason.trim().is_empty() => {
            return Err(Error::input("say what is wrong: the next attempt needs to know").into());
        }
        Verdict::Reject => Some(secrets(desk).redact(&typed(&ruling.reason)).into_owned()),
    };
    let pending = Pending::of(desk.record, &run)?;
    let waits_on = match &pending {
        Some(pending) => Some(pending.hold.fingerprint()),
        None => understanding::waiting_explanation(desk.record, &run.report.id)?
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
    pub fn carry_out(self, desk: &Desk<'_>) -> Result<()> {
        let Some(pending) = &self.pending else {
            return understanding::decide(desk.record, &self.run, self.decision).map(drop);
        };
        let outcome = desk.host.runner().and_then(|runner| pending.decide(&runner, &self.run, &self.decision));
        // The page may have stopped waiting by now.
        let outcome = outcome.inspect_err(|error| desk.host.warn(&error.to_string()))?;
        desk.host.ran(&outcome.report);
        Ok(())
    }
}

/// Gives the page to go to: after a rejection, the one that still hides the artifact.
pub fn explain(desk: &Desk<'_>, name: &str, said: &Explaining) -> Result<String, Problem> {
    let (run, runner) = (find(desk, name)?, desk.host.runner()?);
    let note =
        || Note::parse(&format!("{}={}", said.block, typed(&said.note)), &*runner.load_harness(run.inputs.harness)?);
    let notes = Vec::from_iter((!said.note.trim().is_empty()).then(note).transpose()?);
    let judged = understanding::explain(&runner, &run, &pipe_host::user_name(), &typed(&said.text), notes)?;
    Ok(format!("/runs/{}{}", run.report.id, if judged.grade == Grade::Rejected { "/explanation" } else { "" }))
}

/// Those that the harness names too, where it can be read.
pub fn secrets(desk: &Desk<'_>) -> Secrets {
    desk.host.harness().map_or_else(|_| Secrets::from_environment(&[]), |harness| harness.secrets())
}

/// Browsers end a form's lines with CRLF.
fn typed(field: &str) -> String {
    text::decode(field.trim().as_bytes())
}
