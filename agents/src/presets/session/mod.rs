//! The driver: follows an agent's process, reports what it prints, and ends it when it should end.

mod lines;
mod listener;
pub mod provider_error;
mod session_log;
mod state;
mod watch;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use pipe_engine::agent::{Call, Event, Failure};
use pipe_engine::progress::Activity;
use pipe_engine::time::Span;
use pipe_host::process::{Capture, Exit, Output, Running};
use pipe_host::text;

use self::lines::Lines;
pub use self::listener::{Dialect, Fields, Listener, parse_event, pattern};
use self::session_log::SessionLog;
pub use self::state::{SessionState, label};
use self::watch::Watch;
use super::private::Private;
use crate::prices::Prices;

/// How often the journal and the login are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long a CLI that is to be ended gets to finish renewing its login.
const LAST_RENEWAL: Duration = Duration::from_secs(5);
const ERRORS_BYTES: usize = 2000;

pub fn default_silence() -> Span {
    Span::seconds(10 * 60)
}

/// How to follow one call.
pub struct Session<'a> {
    /// What messages call the agent.
    pub name: &'a str,
    pub dialect: Box<dyn Dialect>,
    pub session_log: Option<PathBuf>,
    pub silence: Duration,
    pub prices: Option<Prices>,
}

impl Session<'_> {
    pub fn follow(self, call: &Call<'_>, mut running: Running, private: Private) -> Result<String, Failure> {
        let mut follower = Follower {
            call,
            private,
            listener: Listener::new(self.dialect),
            watch: Watch::new(call, self.silence),
            session_log: self.session_log.map(SessionLog::under),
            prices: self.prices,
            errors: Capture::default(),
        };
        let ended = follower.listen(&mut running);
        let patience = Instant::now() + LAST_RENEWAL;
        while !matches!(ended, Ok(Some(_))) && follower.private.is_renewing() && Instant::now() < patience {
            std::thread::sleep(TICK);
            follower.look_aside();
        }
        // Nothing of the agent is left to change its files while they are read for the last time.
        drop(running);
        follower.look_aside();
        follower.conclude(ended).map_err(|failure| match failure {
            Failure::Hard(reason) => Failure::Hard(format!("{} cannot work: {reason}", self.name)),
            other => other,
        })
    }
}

struct Follower<'a> {
    call: &'a Call<'a>,
    private: Private,
    listener: Listener,
    watch: Watch<'a>,
    session_log: Option<SessionLog>,
    prices: Option<Prices>,
    errors: Capture,
}

impl Follower<'_> {
    /// Gives how the process exited, or `None` if it has said all that it will and still runs.
    fn listen(&mut self, running: &mut Running) -> Result<Option<Exit>, Failure> {
        let (mut output, mut errors) = (Lines::default(), Lines::default());
        let mut next_tick = Instant::now() + TICK;
        loop {
            let answers = std::mem::take(&mut self.listener.state.outgoing);
            if !answers.is_empty() {
                running.send(&answers);
            }
            match running.next(next_tick)? {
                Output::Stdout(bytes) => {
                    self.watch.heard();
                    output.push(bytes, &mut |line| self.hear(line));
                }
                Output::Stderr(bytes) => {
                    self.errors.push(bytes);
                    errors.push(bytes, &mut |line| self.hear_error(line));
                }
                Output::Exited(exit) => {
                    output.finish(&mut |line| self.hear(line));
                    return Ok(Some(exit));
                }
                Output::Deadline => {
                    self.look_aside();
                    // The user's own CLI may be waiting for the new tokens.
                    next_tick = Instant::now() + if self.private.is_renewing() { TICK / 10 } else { TICK };
                }
            }
            if self.watch.is_over(&self.listener.state)? {
                return Ok(None);
            }
        }
    }

    fn hear(&mut self, line: Result<&str, &[u8]>) {
        match line {
            Ok(line) => self.listener.hear(Ok(&self.private.secrets.redact(line))),
            Err(_) => self.listener.hear(line),
        }
        self.pass_on();
    }

    fn hear_error(&mut self, line: Result<&str, &[u8]>) {
        if let Ok(line) = line {
            self.listener.dialect.read_error_line(&self.private.secrets.redact(line), &mut self.listener.state);
            self.pass_on();
        }
    }

    fn look_aside(&mut self) {
        if let Err(cause) = self.private.share_logins(self.listener.state.answered) {
            self.call
                .show(Activity::Warning(&format!("the agent's login could not be kept in step with yours: {cause}")));
        }
        let Listener { dialect, state, .. } = &mut self.listener;
        if let Some(session_log) = &mut self.session_log {
            session_log.read_new(&mut |entry| dialect.read_journal(entry, state));
        }
        self.call.used_in_all(state.usage(self.prices));
    }

    fn pass_on(&mut self) {
        let state = &mut self.listener.state;
        if let Some(retry) = state.retrying.take() {
            self.watch.retrying(retry);
        }
        if std::mem::take(&mut state.advanced) {
            self.watch.advanced();
            self.call.used_in_all(state.usage(self.prices));
        }
        state.warnings.drain(..).for_each(|warning| self.call.show(Activity::Warning(warning)));
        for event in state.events.drain(..) {
            self.watch.saw(&event);
            self.call.report(event);
        }
    }

    fn conclude(mut self, ended: Result<Option<Exit>, Failure>) -> Result<String, Failure> {
        let told = self.listener.state.outcome();
        self.pass_on();
        let errors = std::mem::take(&mut self.errors).into_text();
        let errors = self.private.secrets.redact(errors.trim());
        let outcome = ended.and_then(|exit| match told {
            Some(outcome) => self.listener.dialect.correct(outcome),
            None => Err(self.broke_off(exit, &errors)),
        });
        if outcome.is_err() && !errors.is_empty() {
            self.call.report(Event::Notice { text: errors.into_owned() });
        }
        if let Err(Failure::Attempt(_)) = outcome {
            self.call.check_allowance()?;
        }
        let outcome = outcome.map_err(|failure| match (self.listener.state.blame(failure), &self.private.advice) {
            // The tokens that were refused are no longer the login's.
            (Failure::Hard(reason), _) if self.private.was_renewed_elsewhere() => {
                Failure::Passing { reason, retry_after: None }
            }
            (Failure::Hard(reason), Some(advice)) => Failure::Hard(format!("{reason}. {advice}")),
            (failure, _) => failure,
        });
        if let Err(Failure::Passing { .. }) = outcome {
            self.watch.count_wait(Instant::now());
        }
        outcome
    }

    /// Why a process that gave no result failed, as far as its errors tell.
    fn broke_off(&self, exit: Option<Exit>, errors: &str) -> Failure {
        let exit = exit.unwrap_or(Exit::Code(0));
        let said = text::excerpt(errors, ERRORS_BYTES);
        let reason = format!("the agent {exit} before its result{}{said}", if said.is_empty() { "" } else { ": " });
        let refused = matches!(exit, Exit::Code(1..) | Exit::NotStarted(_));
        match provider_error::judge(None, &reason) {
            passing @ Failure::Passing { .. } if refused => passing,
            // It never got going, as with an unknown option or no login, and would not next time.
            _ if refused && !self.listener.understood => Failure::Hard(reason),
            _ => Failure::Attempt(reason),
        }
    }
}
