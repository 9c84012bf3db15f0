//! Asking a judge.

use pipe_host::{Error, Halt, text};

use super::calls::{self, AgentRequest, Purpose};
use super::prompt::Prompt;
use super::{RunContext, commands, memo};
use crate::agent::Agent;
use crate::criteria::Criterion;
use crate::criteria::judge::{self, Ruling};
use crate::gate::{Check, Gate, Review};

/// How often one process asks a judge that fails or gives no ruling.
const TRIES: usize = 2;

/// A judge that gives no ruling is no verdict, so the run ends in an error, and asks again when it is resumed.
pub(super) fn ask_judge(
    context: &RunContext<'_>,
    criterion: &Criterion,
    index: usize,
    rubric: &str,
    agent: &dyn Agent,
    review: &Review<'_>,
) -> Result<Check, Halt> {
    let patch = judge::without_instructions(review.patch, agent);
    let (mut name, mut tries) = (format!("{}.judge.{index}", review.name()), 0);
    loop {
        tries += usize::from(!memo::has_finished(context, &name));
        let request = AgentRequest {
            name: &name,
            stage: "judge",
            attempt: review.attempt,
            purpose: Purpose::Aside,
            agent,
            limit: commands::timeout(context, criterion),
            patch: &patch,
        };
        let call = calls::call(context, &request, || judges_prompt(context, rubric, review))?;
        let cannot = |cause: &str| format!("the judge of `{}` gave no verdict: {cause}", criterion.name);
        match (&call.failure, judge::ruling(&call.output)) {
            (None, Some(ruling)) => {
                let outcome = if ruling == Ruling::Pass { Ok(call.output) } else { Err(call.output) };
                let (unsure, shows) = (ruling == Ruling::Unsure, format!("a judge passed it on `{}`", criterion.name));
                let shows = (ruling == Ruling::Pass).then_some(shows);
                return Ok(Check { verifies: true, unsure, shows, ..Check::new(&criterion.name, outcome) });
            }
            _ if tries < TRIES => name += ".again",
            (Some(failure), _) => return Err(Error::machine(cannot(failure)).into()),
            // The next artifact may get a ruling, so a batch goes on.
            (None, None) => {
                let ending = text::headline(call.output.trim_end().lines().last().unwrap_or_default(), 100);
                let cause = format!("it did not end with PASS, FAIL or UNSURE, but with \"{ending}\"");
                return Err(Error::input(cannot(&cause)).into());
            }
        }
    }
}

fn judges_prompt(context: &RunContext<'_>, rubric: &str, review: &Review<'_>) -> Result<Prompt, Halt> {
    let diff = String::from_utf8_lossy(&pipe_host::files::diff(review.patch, context.record())?).into_owned();
    let exhibits: &[(&str, &str)] = match review.gate {
        Gate::Admit => &[("The signal to judge", review.text)],
        Gate::G1 => &[("The signal", review.question), ("The question to judge", review.text)],
        Gate::G2 | Gate::Final => {
            &[("The task", review.question), ("The reply to judge", review.text), ("The changes to judge", &diff)]
        }
        Gate::G3 => &[
            ("The task", review.question),
            ("The changes", &diff),
            ("The person's explanation, to judge", review.text),
        ],
    };
    Ok(Prompt::plain(&context.redact(&judge::prompt(rubric, exhibits))))
}
