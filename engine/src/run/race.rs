//! Candidates that answer side by side.

use std::sync::OnceLock;

use pipe_host::{Halt, lock};

use super::RunContext;
use super::steps::Race;
use crate::pipe::Attempt;
use crate::progress::Activity;

/// The first candidate to pass ends the others. Where none passes, the one that passed the most checks goes on.
pub(super) fn side_by_side<'a>(
    context: &RunContext<'a>,
    count: u32,
    candidate: &(dyn Fn(&RunContext<'a>) -> Result<Attempt, Halt> + Sync),
) -> Result<Race, Halt> {
    context.leave();
    let (rest, winner, span) = (context.cancel.child(), OnceLock::new(), tracing::Span::current());
    let lane = |number: u32| {
        let (_span, context) = (span.enter(), context.fork(number, rest.clone()));
        let attempt = candidate(&context);
        if attempt.as_ref().is_ok_and(Attempt::passed) && winner.set(number).is_ok() {
            rest.end(Halt::Stopped("another candidate passed first".into()));
        }
        context.say(Activity::Done);
        let notes = lock(&context.notes).clone();
        attempt.map(|attempt| (Race { candidate: number, attempt, notes }, context.clock.read()))
    };
    let ends: Vec<_> = std::thread::scope(|threads| {
        let lanes: Vec<_> = (1..=count).map(|number| threads.spawn(move || lane(number))).collect();
        lanes.into_iter().map(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    let counted = ends.into_iter().zip(1..).filter(|(_, number)| winner.get().is_none_or(|winner| winner == number));
    let ends = counted.map(|(end, _)| end).collect::<Result<Vec<_>, Halt>>()?;
    if let Some((_, slowest)) = ends.iter().max_by(|left, right| left.1.total_s().total_cmp(&right.1.total_s())) {
        context.clock.set(*slowest);
    }
    let merit = |race: &Race| {
        let Attempt { answer, checks } = &race.attempt;
        let open = answer.failure.is_none() && crate::gate::is_undecided_at_worst(checks);
        (open, answer.failure.is_none(), checks.iter().filter(|check| check.passed).count())
    };
    ends.into_iter().map(|(race, _)| race).rev().max_by_key(merit).ok_or(Halt::Interrupted)
}
