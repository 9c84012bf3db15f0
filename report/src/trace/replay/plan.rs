//! From a step's number and a change to what the engine replays. All that can be refused is refused here, unspent.

use std::collections::BTreeSet;

use pipe_engine::agent::Event;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::{self, Kind, Status, StepKind, StoredRun};
use pipe_engine::run::Runner;
use pipe_engine::run::replay::{Edit, REPLAYS, Replay};
use pipe_engine::run::steps::{AgentCall, Part};
use pipe_host::{Error, Result, text};

use crate::trace::model::{Facts, Role, Trace};
use crate::trace::of_run;

/// What a replay does otherwise than its original.
#[derive(Debug, Clone, Default)]
pub struct Change {
    pub settings: Overrides,
    /// Parts of the prompt by name, each with its new text or with none.
    pub sections: Vec<(String, Option<String>)>,
    pub reply: Option<String>,
    /// What the step's tool or gate printed.
    pub result: Option<String>,
    /// Whether the step's tool or gate succeeded.
    pub passed: Option<bool>,
    /// The state card.
    pub card: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ReplayPlan {
    pub replay: Replay,
    /// The step that it really starts at.
    pub from: usize,
    /// Why that is not the step that was asked for.
    pub note: Option<String>,
    /// The original's question and answer calls from there on.
    pub(in crate::trace) calls: Vec<AgentCall>,
}

struct Original {
    id: String,
    trace: Trace,
    steps: Vec<record::Step>,
}

impl ReplayPlan {
    pub fn new(runner: &Runner, run: &StoredRun, from: usize, change: &Change) -> Result<Self> {
        let (original, order) = (Original::load(runner, run)?, runner.request_of(run)?);
        let changed = order.harness.with(&change.settings)?;
        changed.warnings.iter().filter(|it| !order.harness.warnings.contains(it)).for_each(|it| runner.warn(it));
        runner.validate(&changed, [&pipe_engine::tasks::Task { base: None, ..order.task }])?;
        let facts = original.facts(from)?;
        let replay = Replay {
            of: original.id.clone(),
            from: facts.key.clone(),
            settings: change.settings.clone(),
            ..Replay::default()
        };
        let mut plan = Self { replay, from, note: None, calls: original.calls_from(from)? };
        let alters_result = change.result.is_some() || change.passed.is_some();
        match facts.role {
            _ if change.reply.is_some() && facts.stage.is_none() => {
                return Err(original.misfit(from, "reply", &[Role::Reply]));
            }
            Some(Role::Gate) if alters_result => {
                let passed = change.passed.or(facts.passed).unwrap_or_default();
                plan.replay.edits.push(Edit::Gate { passed, output: change.result.clone() });
            }
            _ if alters_result && facts.result.is_none() => {
                return Err(original.misfit(from, "result", &[Role::Tool, Role::Gate]));
            }
            Some(Role::Tool | Role::Notice | Role::Reply) if change.reply.is_none() => {
                plan.start_within_call(&original, &facts, change, [&*order.harness, &changed])?;
            }
            Some(Role::Pipe) => plan.start_at_pipe(&original),
            _ => plan.replay.edits.extend(change.reply.clone().map(|text| Edit::Reply { text })),
        }
        let earlier = original.trace.steps.iter().take(plan.from - 1).map(|step| step.facts());
        plan.replay.pipes =
            earlier.filter(|facts| facts.role == Some(Role::Pipe)).filter_map(|facts| facts.key).collect();
        plan.edit_prompts(&original, change)?;
        Ok(plan)
    }

    fn start_within_call(
        &mut self,
        original: &Original,
        facts: &Facts,
        change: &Change,
        harnesses: [&Harness; 2],
    ) -> Result<()> {
        let alters_result = change.result.is_some() || change.passed.is_some();
        let replays = |harness: &&Harness| {
            let stage = harness.question.as_ref().filter(|_| facts.stage.as_deref() == Some("question"));
            stage.unwrap_or(&harness.answer).agent.replays_events()
        };
        if !harnesses.iter().all(replays) {
            let prompt =
                original.trace.steps.iter().find(|step| step.facts().key == facts.key).map_or(1, |step| step.step_id);
            let why = "only the `api` agent can go on from the middle of a call";
            if alters_result {
                return Err(Error::input(format!(
                    "a tool's result cannot be changed here, as {why}; replay from step {prompt}"
                )));
            }
            let attempt = facts.attempt.unwrap_or(1);
            (self.from, self.note) =
                (prompt, Some(format!("it starts at step {prompt}, where attempt {attempt} begins: {why}")));
            return Ok(());
        }
        let events = self.calls.first().map(|call| call.events.as_slice()).unwrap_or_default();
        self.replay.events = match facts.result.filter(|_| alters_result) {
            Some(result) => with_result(events, result, change),
            None => before(events, facts.event.unwrap_or(0)),
        };
        Ok(())
    }

    /// The baseline is the one recorded step between the question and the sub-pipes.
    fn start_at_pipe(&mut self, original: &Original) {
        self.replay.from =
            original.steps.iter().find(|step| step.kind == StepKind::Baseline).map(|step| step.key.clone());
        let mut earlier = original.trace.steps.iter().take(self.from - 1).map(|step| step.facts().role);
        if self.replay.from.is_none() && earlier.any(|role| !matches!(role, Some(Role::Signal | Role::Pipe))) {
            (self.from, self.note) =
                (1, Some("it starts at step 1, as the run recorded nothing just before its sub-pipes".into()));
        }
    }

    fn edit_prompts(&mut self, original: &Original, change: &Change) -> Result<()> {
        // A part can first show in a replay: where a failure is made up, or a block is switched on.
        let may_be_new =
            change.settings != Overrides::default() || change.passed == Some(false) || change.reply.is_some();
        for (name, text) in &change.sections {
            if !may_be_new && !self.parts().any(|part| part.is_named(name)) {
                let titles: BTreeSet<&str> = self.parts().map(|part| part.title.as_str()).collect();
                let known = Some(Vec::from_iter(titles).join(", ")).filter(|known| !known.is_empty());
                let known = known.map_or("no prompt follows it".into(), |known| format!("their parts are: {known}"));
                return Err(Error::input(format!("no prompt from step {} on has a part `{name}`; {known}", self.from)));
            }
            self.replay.edits.push(Edit::Section { name: name.clone(), text: text.clone() });
        }
        if let Some(text) = &change.card {
            let name = original.calls_from(1)?.into_iter().flat_map(|call| call.notes.into_keys()).next();
            let name = name.ok_or_else(|| {
                Error::input(format!("run {} had no state card: the `context` block keeps it", original.id))
            })?;
            self.replay.edits.push(Edit::Note { name, text: text.clone() });
        }
        Ok(())
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.calls.iter().flat_map(|call| &call.sections)
    }
}

impl Original {
    fn load(runner: &Runner, run: &StoredRun) -> Result<Self> {
        let (record, id) = (runner.record(), run.report.id.clone());
        if let Some(plan) = record.entries(REPLAYS).get(&id)? {
            return Err(Error::input(format!("run {id} is itself a replay: replay its original, {}", plan.of)));
        }
        if run.report.status == Status::Running {
            return Err(Error::input(format!("run {id} is still running: replay it once it has ended")));
        }
        if matches!(run.kind, Kind::Study | Kind::Rebuild | Kind::Replay) {
            return Err(Error::input(format!("{id} is no run of a task, so it cannot be replayed")));
        }
        Ok(Self { trace: of_run(record, run)?, steps: record.steps().of(&id)?, id })
    }

    fn facts(&self, step: usize) -> Result<Facts> {
        let (id, count) = (&self.id, self.trace.steps.len());
        let missing =
            || Error::input(format!("run {id} has no step {step}: `pipe trace inspect {id}` lists steps 1 to {count}"));
        self.trace.step(step).map(|step| step.facts()).ok_or_else(missing)
    }

    /// The call that `step` lies in, if any, and those after it.
    fn calls_from(&self, step: usize) -> Result<Vec<AgentCall>> {
        let later = self.trace.steps.iter().skip(step - 1).map(|step| step.facts());
        let keys: BTreeSet<String> =
            later.filter(|facts| facts.stage.is_some()).filter_map(|facts| facts.key).collect();
        self.steps.iter().filter(|step| keys.contains(&step.key)).map(record::Step::body).collect()
    }

    fn misfit(&self, step: usize, what: &str, roles: &[Role]) -> Error {
        let fits = |facts: Facts| {
            facts.role.is_some_and(|role| roles.contains(&role) && (role != Role::Tool || facts.result.is_some()))
        };
        let fitting: Vec<String> =
            self.trace.steps.iter().filter(|it| fits(it.facts())).map(|it| it.step_id.to_string()).collect();
        let others =
            if fitting.is_empty() { "nor has any other".into() } else { format!("these have: {}", fitting.join(", ")) };
        Error::input(format!("step {step} has no {what} to change; {}", text::headline(&others, 200)))
    }
}

/// The events before `place`, with the results of the calls among them: a turn's calls all come before its results.
fn before(events: &[Event], place: usize) -> Vec<Event> {
    let (earlier, later) = events.split_at(place.min(events.len()));
    let was_called =
        |result: &str| earlier.iter().any(|event| matches!(event, Event::ToolCall { id, .. } if id == result));
    let results = later.iter().filter(|event| matches!(event, Event::ToolResult { id, .. } if was_called(id)));
    earlier.iter().chain(results).cloned().collect()
}

/// The events up to the result at `place`, which is changed.
fn with_result(events: &[Event], place: usize, change: &Change) -> Vec<Event> {
    let mut events: Vec<Event> = events.iter().take(place + 1).cloned().collect();
    if let Some(Event::ToolResult { output, failed, .. }) = events.last_mut() {
        *output = change.result.clone().unwrap_or(std::mem::take(output));
        *failed = change.passed.map_or(*failed, |passed| !passed);
    }
    events
}
