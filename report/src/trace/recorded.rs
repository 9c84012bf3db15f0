//! A recorded run as a trace.

use pipe_engine::gate::Decision;
use pipe_engine::harness::Frozen;
use pipe_engine::record::{self, Kind, Record, Status, StepKind, StoredRun};
use pipe_engine::run::replay::REPLAYS;
use pipe_engine::run::steps::{AgentCall, GateResult};
use pipe_engine::tasks::Task;
use pipe_engine::time::Moment;
use pipe_host::{Result, text};
use serde_json::{Value, json};

use super::model::{Facts, Role, Source, Step, Trace};
use super::{present, turns};

/// The stages whose calls are the run's own steps. A judge's call, or a block's, is a trace of its own.
const STAGES: [&str; 3] = ["question", "answer", "rebuild"];

/// A run's prompts, tool calls, replies, gates and decisions in order. A run that goes on keeps its steps' numbers.
pub fn of_run(record: &Record, run: &StoredRun) -> Result<Trace> {
    record.runs().require_whole(&run.report.id)?;
    let (id, agent) = (&run.report.id, agent_of(record, run)?);
    let (mut steps, mut subagents) = (Vec::new(), Vec::new());
    for recorded in record.steps().of(id)? {
        match recorded.kind {
            StepKind::Call | StepKind::Outage => {
                let call: AgentCall = recorded.body()?;
                if STAGES.contains(&call.stage.as_str()) {
                    steps.extend(of_call(&recorded, &call));
                } else {
                    let aside = Trace::new(agent.clone(), of_call(&recorded, &call), call.usage);
                    subagents.push(Trace { trajectory_id: Some(format!("{id}/{}", recorded.key)), ..aside });
                }
            }
            StepKind::Gate => steps.push(of_gate(&recorded, &recorded.body()?)),
            StepKind::Decision => steps.push(of_decision(&recorded, &recorded.body()?)),
            _ => {}
        }
    }
    let pipes: Vec<StoredRun> =
        record.runs().children(id)?.into_iter().filter(|child| child.kind == Kind::Child).collect();
    let answering = |step: &Step| step.facts().stage.is_some_and(|stage| stage != "question");
    let place = steps.iter().position(answering).unwrap_or(steps.len());
    steps.splice(place..place, pipes.iter().map(of_pipe));
    subagents.extend(pipes.iter().map(|pipe| of_run(record, pipe)).collect::<Result<Vec<_>>>()?);
    if steps.first().is_none_or(|first| first.facts().role != Some(Role::Prompt)) {
        let (task, facts): (Task, _) =
            (record.sealed().redacted(run.inputs.task)?, Facts { role: Some(Role::Signal), ..Facts::default() });
        steps.insert(0, at(run.started, Step::new(Source::User, &task.signal, &facts)));
    }
    let replay_of = record.entries(REPLAYS).get(id)?.map(|plan| plan.of);
    let (report, failed) =
        (&run.report, matches!(run.report.status, Status::Rejected | Status::Stopped | Status::Error));
    let pipe = present(json!({"run": report, "kind": run.kind, "replay_of": replay_of}));
    Ok(Trace {
        session_id: Some(id.clone()),
        trajectory_id: Some(id.clone()),
        extra: present(
            json!({"status": report.status, "error": report.reason.as_ref().filter(|_| failed), "pipe": pipe}),
        ),
        subagent_trajectories: (!subagents.is_empty()).then_some(subagents),
        ..Trace::new(agent, steps, report.usage)
    })
}

/// Read from the frozen harness as it is stored, so that a run can be shown where its agent cannot be built.
fn agent_of(record: &Record, run: &StoredRun) -> Result<Value> {
    let frozen = json!(record.sealed().redacted::<Frozen>(run.inputs.harness)?);
    let document = &frozen["source"]["document"];
    let agent =
        Some(&document["stages"]["answer"]["agent"]).filter(|own| own.is_object()).unwrap_or(&document["agent"]);
    let extra = present(json!({"kind": agent["kind"], "provider": agent["provider"]}));
    Ok(json!({
        "name": "pipe", "version": env!("CARGO_PKG_VERSION"),
        "model_name": agent["model"].as_str(), "extra": extra,
    }))
}

fn at(moment: Moment, step: Step) -> Step {
    Step { timestamp: Some(moment.timestamp().to_string()), ..step }
}

fn of_call(recorded: &record::Step, call: &AgentCall) -> Vec<Step> {
    let (key, stage) = (Some(recorded.key.clone()), Some(call.stage.clone()));
    let facts = Facts { key, stage, attempt: Some(call.attempt), candidate: call.candidate, ..Facts::default() };
    let began = Moment(recorded.ended.0.saturating_sub((recorded.spent.total_s() * 1000.0) as i64));
    let mut prompt = Step::new(Source::User, &call.prompt, &Facts { role: Some(Role::Prompt), ..facts.clone() });
    prompt.extra["pipe"]["sections"] = json!(call.sections);
    let mut steps = vec![at(began, prompt)];
    steps.extend(turns::steps(&call.events, (&call.output, call.failure.as_deref()), call.usage, &facts));
    if let Some(mut reply) = steps.pop() {
        let listed = |paths: Vec<String>| Some(paths).filter(|paths| !paths.is_empty());
        reply.set_facts(&Facts {
            changed: listed(call.patch.paths()),
            discarded: listed(call.discarded.clone()),
            ..reply.facts()
        });
        steps.push(at(recorded.ended, reply));
    }
    steps
}

fn of_gate(recorded: &record::Step, GateResult { gate, attempt, candidate, checks }: &GateResult) -> Step {
    let failed: Vec<&str> = checks.iter().filter(|check| !check.passed).map(|check| check.name.as_str()).collect();
    let message =
        if failed.is_empty() { format!("{gate} passed") } else { format!("{gate} failed: {}", failed.join(", ")) };
    let facts = Facts {
        role: Some(Role::Gate),
        key: Some(recorded.key.clone()),
        attempt: Some(*attempt),
        candidate: *candidate,
        gate: Some(*gate),
        passed: Some(failed.is_empty()),
        ..Facts::default()
    };
    let results =
        checks.iter().map(|it| json!({"content": it.output, "extra": {"check": it.name, "is_error": !it.passed}}));
    let observation = json!({"results": results.collect::<Vec<_>>()});
    at(recorded.ended, Step { observation, ..Step::new(Source::System, &message, &facts) })
}

fn of_decision(recorded: &record::Step, Decision { approved, reason, by }: &Decision) -> Step {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let message = format!("{by} {} it{reason}", if *approved { "approved" } else { "rejected" });
    let (role, key) = (Some(Role::Decision), Some(recorded.key.clone()));
    at(
        recorded.ended,
        Step::new(Source::User, &message, &Facts { role, key, passed: Some(*approved), ..Facts::default() }),
    )
}

fn of_pipe(run: &StoredRun) -> Step {
    let (name, report) = (run.parent.as_ref().map(|parent| parent.name.clone()).unwrap_or_default(), &run.report);
    let reason = report.reason.as_ref().map(|reason| format!(": {}", text::headline(reason, 300))).unwrap_or_default();
    let message = format!("pipe {name} is {}{reason}", report.status);
    let passed = Some(!matches!(report.status, Status::Rejected | Status::Stopped | Status::Error));
    let facts = Facts { role: Some(Role::Pipe), key: Some(name), passed, ..Facts::default() };
    let result = present(json!({"content": report.output, "subagent_trajectory_ref": [{"trajectory_id": report.id}]}));
    at(run.started, Step { observation: json!({"results": [result]}), ..Step::new(Source::System, &message, &facts) })
}
