//! Replays: runs that take over an earlier run's steps up to a point, change something, and go on by themselves.

use std::sync::OnceLock;

use pipe_host::files::Tree;
use pipe_host::workspace::Side;
use pipe_host::{Context, Error, Halt, Result, lock, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::calls::{AgentRequest, Purpose};
use super::prompt::Prompt;
use super::session::{Inheritance, Session};
use super::steps::{AgentCall, GateResult, Part};
use super::{Outcome, RunContext, RunRequest, Runner, artifact, redact};
use crate::agent::{Event, Usage};
use crate::harness::Overrides;
use crate::record::{Kind, Parent, Record, Report, Step, StepKind, StoredRun, Topic};
use crate::time::{Moment, Spent};

/// What each run of [`Kind::Replay`] was told to do, by its id.
pub const REPLAYS: Topic<Replay> = Topic::new("replay");
/// The reason of a replay that would be verified, had a gate really passed.
pub const FORGED: &str = "it passed with a gate result that was made up, so nothing is verified";

/// Where a replay starts, and what it changes. It is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    /// The original's id.
    pub of: String,
    /// The key of the original's first step that is not taken over as it was. `None` is the start of the run.
    pub from: Option<String>,
    /// Where `from` is a call: the events that the agent goes on from.
    pub events: Vec<Event>,
    /// The sub-pipes whose results are taken over.
    pub pipes: Vec<String>,
    pub settings: Overrides,
    pub edits: Vec<Edit>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Edit {
    /// In each prompt from the start on: other text for the parts that `name` names, or with `None` no such part.
    Section { name: String, text: Option<String> },
    /// A note, as the next call finds it.
    Note { name: String, text: String },
    /// The reply of the call at the start, which keeps its changes to the files.
    Reply { text: String },
    /// The result of the gate at the start, and what it printed.
    Gate { passed: bool, output: Option<String> },
}

/// A replay in progress.
pub struct Replaying {
    plan: Replay,
    /// The name of the first call that is really made.
    first_call: OnceLock<String>,
}

impl Replay {
    /// Replays a run once. It sees the files and the adaptive state that the original saw, and changes neither.
    pub fn run(&self, runner: &Runner, seed: u32) -> Result<Outcome> {
        let (record, original) = (runner.record(), runner.record().runs().get(&self.of)?);
        if original.kind == Kind::Replay {
            return Err(Error::input(format!("run {} is itself a replay: replay its original", self.of)));
        }
        let request = runner.request_of(&original)?;
        let request = RunRequest {
            kind: Kind::Replay,
            harness: if self.keeps_settings() { request.harness } else { request.harness.with(&self.settings)?.into() },
            seed,
            parent: None,
            memory: original.inputs.memory_then.clone().unwrap_or(request.memory),
            attended: false,
            apply: false,
            ..request
        };
        let past = Tree::load(original.inputs.source, record)?.patched(&original.inputs.overlay);
        let mut session = Session::open(runner, request, Inheritance { past: Some(past), ..Inheritance::default() })?;
        let (id, mut stored) = (session.run.report.id.clone(), serde_json::to_value(self).doing("encode a replay")?);
        session.environment.secrets.redact_json(&mut stored);
        record.entries(REPLAYS).add(&id, &serde_json::from_value(stored).doing("encode a replay")?)?;
        for mut step in self.inherited(record.steps().of(&self.of)?)? {
            session.environment.secrets.redact_json(&mut step.body);
            record.steps().add(&id, &step)?;
            session.finished.insert(step.key.clone(), step);
        }
        session.replay = Some(Replaying { plan: self.clone(), first_call: OnceLock::new() });
        session.begin()?.run()
    }

    fn keeps_settings(&self) -> bool {
        self.settings == Overrides::default()
    }

    /// The name of the step at the start, and its candidate.
    fn start(&self) -> Option<(&str, Option<u32>)> {
        let key = self.from.as_deref()?;
        Some((key.split(['~', '#']).next()?, key.rsplit_once('#').and_then(|(_, candidate)| candidate.parse().ok())))
    }

    /// The steps that are taken over, each at no cost.
    fn inherited(&self, steps: Vec<Step>) -> Result<Vec<Step>> {
        let start = steps.iter().position(|step| Some(&step.key) == self.from.as_ref()).unwrap_or(0);
        // A gate's judges end before the gate does.
        let within = self.start().map(|(name, _)| format!("{name}.")).unwrap_or_default();
        let forgery = self.edits.iter().find_map(|edit| match edit {
            Edit::Gate { passed, output } => Some((*passed, output.as_deref())),
            _ => None,
        });
        let mut inherited = Vec::new();
        for (place, mut step) in steps.into_iter().enumerate() {
            match (step.kind, forgery) {
                (StepKind::Baseline, _) if self.keeps_settings() => {}
                (StepKind::Baseline | StepKind::Learn, _) => continue,
                (StepKind::Gate, Some((passed, output))) if place == start => step.body = forge(&step, passed, output)?,
                _ if place >= start || step.key.starts_with(&within) => continue,
                (StepKind::Call | StepKind::Outage, _) => {
                    let call = AgentCall { usage: Usage::default(), ..step.body()? };
                    step.body = serde_json::to_value(call).doing("encode a step")?;
                }
                _ => {}
            }
            inherited.push(Step { spent: Spent::default(), usage: Usage::default(), ended: Moment::now(), ..step });
        }
        Ok(inherited)
    }
}

/// A failure lands on the checks that had failed, or else on the first.
fn forge(step: &Step, passed: bool, output: Option<&str>) -> Result<Value> {
    let mut result: GateResult = step.body()?;
    let all_passed = result.checks.iter().all(|check| check.passed);
    for (place, check) in result.checks.iter_mut().enumerate() {
        if !check.passed || all_passed && place == 0 {
            if output.is_some() || check.passed != passed {
                (check.output, check.log) = (output.unwrap_or("[made up for a replay]").to_owned(), None);
            }
            (check.passed, check.unsure) = (passed, false);
        }
    }
    serde_json::to_value(result).doing("encode a step")
}

impl Replaying {
    /// For a replay that is resumed.
    pub(super) fn of(record: &Record, run: &StoredRun) -> Result<Option<Self>> {
        let plan = if run.kind == Kind::Replay { record.entries(REPLAYS).get(&run.report.id)? } else { None };
        Ok(plan.map(|plan| Self { plan, first_call: OnceLock::new() }))
    }

    pub(super) fn forges_a_pass(&self) -> bool {
        self.plan.edits.iter().any(|edit| matches!(edit, Edit::Gate { passed: true, .. }))
    }
}

fn plan_at<'a>(context: &RunContext<'a>, request: &AgentRequest<'_>) -> Option<&'a Replay> {
    let plan = &context.session.replay.as_ref()?.plan;
    (plan.start() == Some((request.name, context.candidate))).then_some(plan)
}

fn original_call(context: &RunContext<'_>, plan: &Replay) -> Result<AgentCall> {
    let step = context.record().steps().of(&plan.of)?.into_iter().find(|step| Some(&step.key) == plan.from.as_ref());
    step.ok_or_else(|| Error::input(format!("the record no longer has the steps of run {}", plan.of)))?.body()
}

/// The events that this call goes on from.
pub(super) fn replayed_events<'a>(context: &RunContext<'a>, request: &AgentRequest<'_>) -> &'a [Event] {
    plan_at(context, request).map_or(&[], |plan| &plan.events)
}

/// The original's call with another reply, where this replay asks for that.
pub(super) fn replayed_reply(context: &RunContext<'_>, request: &AgentRequest<'_>) -> Result<Option<AgentCall>, Halt> {
    let Some(plan) = plan_at(context, request) else { return Ok(None) };
    let Some(Edit::Reply { text }) = plan.edits.iter().find(|edit| matches!(edit, Edit::Reply { .. })) else {
        return Ok(None);
    };
    let (original, output) = (original_call(context, plan)?, context.redact(text));
    let mut call = AgentCall { output, failure: None, cut_off: false, usage: Usage::default(), ..original.clone() };
    call.events.retain(|event| match event {
        Event::Message { text } => text.trim() != original.output.trim(),
        other => !matches!(other, Event::Entropy { .. }),
    });
    if request.purpose == Purpose::Answer {
        context.enter(&original.patch, Side::Agent, request.stage, request.attempt, |_| Ok(()))?;
        artifact::collect_artifact(context, &mut call, request.patch)?;
        call.discarded = original.discarded;
    }
    lock(&context.notes).extend(call.notes.clone());
    Ok(Some(call))
}

/// The prompt that `build` gives or, in a replay, the original's where nothing behind it has changed; then edited.
pub(super) fn replayed_prompt(
    context: &RunContext<'_>,
    request: &AgentRequest<'_>,
    build: impl FnOnce() -> Result<Prompt, Halt>,
) -> Result<Prompt, Halt> {
    let replay = context.session.replay.as_ref().filter(|_| request.purpose != Purpose::Aside);
    let Some(Replaying { plan, first_call }) = replay else { return build() };
    let mut restores = plan.keeps_settings() && plan.start().is_some_and(|(name, _)| name == request.name);
    for edit in &plan.edits {
        if let Edit::Note { name, text } = edit
            && first_call.get_or_init(|| request.name.to_owned()) == request.name
        {
            lock(&context.notes).insert(name.clone(), context.redact(text));
            restores = false;
        }
    }
    // Built in any case, as that also writes the notes.
    let mut prompt = build()?;
    if restores {
        let original = original_call(context, plan)?;
        prompt = redact::unredacted(context, &Prompt { text: original.prompt, parts: original.sections }, &prompt);
    }
    for edit in &plan.edits {
        if let Edit::Section { name, text } = edit {
            rewrite(&mut prompt, name, text.as_deref().map(|text| context.redact(text)));
        }
    }
    Ok(prompt)
}

/// The result of the original's sub-pipe, at no cost, where this replay takes it over.
pub(super) fn replayed_pipe(context: &RunContext<'_>, name: &str) -> Result<Option<Outcome>> {
    let plan = context.session.replay.as_ref().map(|replay| &replay.plan);
    let Some(plan) = plan.filter(|plan| plan.pipes.iter().any(|pipe| pipe == name)) else { return Ok(None) };
    let run = context.record().runs().child(&Parent { id: plan.of.clone(), name: name.to_owned() })?;
    Ok(run.filter(|run| run.report.status.is_final()).map(|run| Outcome {
        report: Report { ttq_s: None, tta_s: None, wait_s: None, usage: Usage::default(), ..run.report },
        patch: run.artifact,
        fatal: false,
    }))
}

/// Of several parts with the name, the first gets the new text and the rest go. All else keeps its bytes.
fn rewrite(prompt: &mut Prompt, name: &str, mut replacement: Option<String>) {
    let (old, parts) = (std::mem::take(&mut prompt.text), std::mem::take(&mut prompt.parts));
    for part in parts {
        let mut text = old.get(part.start..part.end).unwrap_or_default().to_owned();
        if part.is_named(name) {
            let Some(new) = replacement.take() else { continue };
            let heading = format!("# {}\n\n", part.title);
            text = if text.starts_with(&heading) { heading + &new } else { new };
        }
        if !prompt.text.is_empty() {
            prompt.text += if prompt.text.ends_with('\n') { "\n" } else { "\n\n" };
        }
        let start = prompt.text.len();
        prompt.text += &text;
        prompt.parts.push(Part { start, end: prompt.text.len(), tokens: text::tokens(&text), ..part });
    }
}
