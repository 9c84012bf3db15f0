//! One call of an agent: within the limits, through outages, and into the record.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use pipe_host::files::Patch;
use pipe_host::git::Ignores;
use pipe_host::workspace::{Side, Workspace};
use pipe_host::{Context, Error, Halt, disk_space, lock, text};

use super::prompt::Prompt;
use super::steps::AgentCall;
use super::{RunContext, artifact, memo, redact, replay, shell};
use crate::agent::local_files::{self, Lent};
use crate::agent::{Agent, Call, Event, Failure, LocalPath, Usage};
use crate::progress::Activity;
use crate::record::{FOLDER, Step, StepKind, new_id};
use crate::time::{Span, Spent};

/// How long to keep trying a provider that names no time to come back, unless a limit is shorter.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10 * 60);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(60);
const NOTE_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Question,
    /// What it changes in the workspace is the artifact.
    Answer,
    /// A judge's call, or a block's. It sees no notes.
    Aside,
}

pub struct AgentRequest<'a> {
    /// The step's.
    pub name: &'a str,
    pub stage: &'a str,
    pub attempt: u32,
    pub purpose: Purpose,
    pub agent: &'a dyn Agent,
    pub limit: Span,
    /// What the workspace holds beyond the starting files.
    pub patch: &'a Patch,
}

/// On a full disk even an agent that says it is done may have left its files cut short.
fn unless_disk_is_full(reply: Result<String, Failure>, workspace: &Path) -> Result<String, Failure> {
    let space = match &reply {
        Ok(_) => disk_space::check(workspace, &[]),
        Err(Failure::Attempt(reason) | Failure::Hard(reason)) => disk_space::check(workspace, &[reason]),
        Err(_) => Ok(()),
    };
    space.map_err(|error| Failure::Hard(error.to_string())).and(reply)
}

pub(super) fn call(
    context: &RunContext<'_>,
    request: &AgentRequest<'_>,
    prompt: impl FnOnce() -> Result<Prompt, Halt>,
) -> Result<AgentCall, Halt> {
    if let Some(call) = memo::recall::<AgentCall>(context, request.name)? {
        lock(&context.notes).extend(call.notes.clone());

        return Ok(call);
    }
    if !context.session.recorded {
        return Err(Error::input("a dry run calls no agent").into());
    }
    let _span = tracing::info_span!("stage", name = %request.stage, attempt = request.attempt).entered();
    let began = context.clock.read();
    if let Some(call) = replay::replayed_reply(context, request)? {
        return write_call(context, StepKind::Call, request, request.name, began, &call).map(|()| call);
    }
    let prompt = replay::replayed_prompt(context, request, prompt)?;
    let mut outages = 0;
    loop {
        let try_began = context.clock.read();
        let (mut call, failure) = try_call(context, request, &prompt)?;
        // A step that did not finish gets a name that no resumed run will look for.
        let unfinished = format!("{}~{}", request.name, new_id());
        let halt = match failure {
            None | Some(Failure::Attempt(_)) => {
                if request.purpose == Purpose::Answer {
                    artifact::collect_artifact(context, &mut call, request.patch)?;
                }
                write_call(context, StepKind::Call, request, request.name, began, &call)?;
                return call.failure.as_ref().map_or(Ok(()), |_| context.check_time()).map(|()| call);
            }
            Some(Failure::Passing { reason, retry_after }) => {
                context.clock.excuse(try_began, Duration::MAX);
                write_call(context, StepKind::Outage, request, &unfinished, try_began, &call)?;
                back_off(context, &context.redact(&reason), retry_after, outages, context.clock.since(began).wait_s)?;
                outages += 1;
                continue;
            }
            Some(Failure::Hard(reason)) => Error::machine(reason).into(),
            Some(Failure::Halted(halt)) => halt,
        };
        if request.purpose == Purpose::Answer && matches!(halt, Halt::Stopped(_)) {
            // For `pipe diff`. A workspace that cannot be read changes nothing about why the run ends.
            let _ = artifact::collect_artifact(context, &mut call, request.patch);
        }
        write_call(context, StepKind::Call, request, &unfinished, began, &AgentCall { cut_off: true, ..call })?;
        return Err(halt);
    }
}

/// Gives the agent the user's ignored rules and instructions, until the result is dropped.
fn lend_local_files(
    context: &RunContext<'_>,
    agent: &dyn Agent,
    prompt: &str,
    workspace: &Path,
) -> Result<Option<Lent>, Halt> {
    let (paths, harness) = (agent.local_paths(), context.harness());
    let Some(project) = harness.from_dir().filter(|_| !paths.is_empty()) else { return Ok(None) };
    let uninstructed = context.rebuilds() || harness.blocks.iter().any(|slot| !slot.on && slot.block.instructs());
    let is_told =
        |path: &str| fs::read(project.join(path)).is_ok_and(|bytes| prompt.contains(text::decode(&bytes).trim()));
    let wanted = paths.into_iter().filter_map(|path| match path {
        LocalPath::Settings(path) => Some(path),
        LocalPath::Instructions(path) => (!uninstructed && !is_told(path)).then_some(path),
    });
    let wanted =
        wanted.filter(|path| !harness.edits().keys().any(|edited| harness.dir.join(edited) == project.join(path)));
    let ignores = Ignores::new(context.start(), Some(&project), context.record())?;
    let files = local_files::ignored(&project, &Vec::from_iter(wanted), &ignores)?;
    Ok(Some(Lent::new(&project, &files, workspace)?))
}

fn try_call(
    context: &RunContext<'_>,
    request: &AgentRequest<'_>,
    prompt: &Prompt,
) -> Result<(AgentCall, Option<Failure>), Halt> {
    let AgentRequest { stage, attempt, purpose, agent, patch, .. } = *request;
    let user = context.harness().user();
    let access = agent.access(&user);
    let cost_estimated = access.is_subscription();
    let allowance = context.session.meter.allowance(cost_estimated)?;

    context.check_time()?;
    let prepare =
        |workspace: &Workspace| write_notes(context, workspace.root(), purpose).map(|()| workspace.tmp().to_owned());
    let (mut shell, scratch) = context.enter(patch, Side::Agent, stage, attempt, prepare)?;
    let doing = if purpose == Purpose::Aside {
        format!("{stage}: asking the agent")
    } else {
        format!("{stage}, attempt {attempt}")
    };
    context.say(Activity::Doing(&doing));
    access.grant(&mut shell);
    let local_files = lend_local_files(context, agent, &prompt.text, &shell.dir)?;
    let (root, began) = (shell.dir.clone(), context.clock.read());
    let before = context.record().steps().totals(context.id())?.usage;
    let watch = |activity: Activity<'_>| relay(context, before, activity);
    let mut call = Call::new(&prompt.text, shell, &scratch, context.time_for(request.limit)?).watched_by(&watch);
    (call.stage, call.attempt, call.seed, call.allowance) = (stage, attempt, context.seed(), allowance);
    (call.access, call.project, call.replay) = (access, user.project, replay::replayed_events(context, request));
    let reply = unless_disk_is_full(agent.call(&call), &root);
    drop(local_files);
    let transcript = call.finish();
    let was_in_vain = matches!(reply, Err(Failure::Passing { .. })) && !transcript.has_answer();
    let took = Duration::from_secs_f64(context.clock.since(began).work_s);
    context.session.meter.add_wait(if was_in_vain { took } else { transcript.backed_off });
    context.clock.excuse(began, transcript.waited);
    context.session.meter.add(transcript.usage, cost_estimated);
    // An answer may be the artifact, and is screened when that is collected.
    let reply = reply.map(|reply| if purpose == Purpose::Answer { reply } else { context.redact(&reply) });
    let (output, failure) = reply.map_or_else(|failure| (String::new(), Some(failure)), |reply| (reply, None));
    let prompt = redact::redacted(context, prompt);
    let call = AgentCall {
        stage: stage.to_owned(),
        attempt,
        candidate: context.candidate,
        prompt: prompt.text,
        sections: prompt.parts,
        events: transcript.events,
        output,
        failure: failure.as_ref().map(|failure| describe(context, failure)),
        usage: transcript.usage,
        cost_estimated,
        notes: if purpose == Purpose::Aside { Default::default() } else { read_notes(context, &root) },
        ..AgentCall::default()
    };
    Ok((call, failure))
}

fn write_call(
    context: &RunContext<'_>,
    kind: StepKind,
    request: &AgentRequest<'_>,
    name: &str,
    began: Spent,
    call: &AgentCall,
) -> Result<(), Halt> {
    let attempt = (kind == StepKind::Call && request.purpose == Purpose::Answer).then_some(request.attempt);
    Ok(memo::write(context, Step { attempt, usage: call.usage, ..memo::ended(context, kind, name, began, call)? })?)
}

fn describe(context: &RunContext<'_>, failure: &Failure) -> String {
    let reason = failure.to_string();
    shell::hint_at_sandbox(context, &reason);
    context.redact(&reason)
}

/// Passes on what an agent shows, less any secret in it. `before` is what the run's earlier calls have used.
fn relay(context: &RunContext<'_>, mut before: Usage, activity: Activity<'_>) {
    match activity {
        Activity::Used { cost_usd, tokens } => {
            before += Usage { cost_usd, input_tokens: tokens, ..Usage::default() };
            context.say(Activity::Used { cost_usd: before.cost_usd, tokens: before.tokens() });
        }
        Activity::Agent(event) => {
            if let Event::ToolResult { output, failed: true, .. } | Event::Notice { text: output } = event {
                shell::hint_at_sandbox(context, output);
            }
            let mut written = serde_json::to_value(event).unwrap_or_default();
            context.session.environment.secrets.redact_json(&mut written);
            serde_json::from_value(written).into_iter().for_each(|event| context.say(Activity::Agent(&event)));
        }
        Activity::Doing(text) => context.say(Activity::Doing(&context.redact(text))),
        Activity::Writing(text) => context.say(Activity::Writing(&context.redact(text))),
        Activity::Warning(text) => context.warn(&context.redact(text)),
        other => context.say(other),
    }
}

fn back_off(
    context: &RunContext<'_>,
    reason: &str,
    retry_after: Option<Duration>,
    outages: u32,
    waited_s: f64,
) -> Result<(), Halt> {
    let limits = context.harness().spec.limits;
    let doubled = Duration::from_secs(1 << outages.min(16)).min(LONGEST_BACK_OFF);
    let pause = retry_after.map_or(doubled, |named| named.max(doubled));
    let left = context.session.meter.wait_left();
    let patience = OUTAGE_PATIENCE.min(limits.run.0).as_secs_f64();
    if pause > left || retry_after.is_none() && waited_s + pause.as_secs_f64() > patience {
        let asked = match retry_after {
            Some(named) => format!(", and asks for {} more, past limits.wait", text::seconds(named.as_secs_f64())),
            None if pause > left => format!(" (limits.wait is {})", limits.wait),
            None => String::new(),
        };
        let waited = text::seconds(waited_s);
        return Err(Error::machine(format!("the agent is still unavailable after {waited}{asked}: {reason}")).into());
    }
    let (pause_s, reason) = (text::seconds(pause.as_secs_f64()), text::headline(reason, 120));
    context.say(Activity::Doing(&format!("waiting {pause_s}, as the agent is unavailable: {reason}")));
    context.session.meter.add_wait(pause);
    context.clock.waiting(|| context.cancel.sleep(pause))
}

fn write_notes(context: &RunContext<'_>, root: &Path, purpose: Purpose) -> Result<(), Halt> {
    for (name, text) in lock(&context.notes).iter().filter(|_| purpose != Purpose::Aside) {
        let path = root.join(RunContext::note_path(name));
        fs::create_dir_all(root.join(FOLDER)).and_then(|()| fs::write(&path, text)).at("write", &path)?;
    }
    Ok(())
}

/// A note that is gone, or has become a link, keeps its last text.
fn read_notes(context: &RunContext<'_>, root: &Path) -> std::collections::BTreeMap<String, String> {
    let mut notes = lock(&context.notes);
    for (name, text) in notes.iter_mut() {
        let (path, mut bytes) = (root.join(RunContext::note_path(name)), Vec::new());
        let plain = path.canonicalize().is_ok_and(|real| real == path && real.is_file());
        if plain && fs::File::open(&path).and_then(|file| file.take(NOTE_BYTES).read_to_end(&mut bytes)).is_ok() {
            *text = context.redact(&String::from_utf8_lossy(&bytes));
        }
    }
    notes.clone()
}
