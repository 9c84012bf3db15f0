//! `pipe show`.

use console::style;
use pipe_engine::agent::Event;
use pipe_engine::batch;
use pipe_engine::gate::{Check, Decision, Gate};
use pipe_engine::record::{Kind, Record, Report, StepKind, StoredRun};
use pipe_engine::run::Pending;
use pipe_engine::run::steps::{self, AgentCall, Baseline, GateResult, Hold};
use pipe_engine::tasks::Task;
use pipe_engine::time::Moment;
use pipe_host::files::Blobs;
use pipe_host::{Result, text};
use serde_json::{Value, json};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{indented, verdict};

const SHOWN_BYTES: usize = 1200;

#[derive(clap::Args)]
pub struct Show {
    /// A run or a batch: its id, a prefix of that, a task's id, or `last`
    run: String,
    /// Also show prompts and tool results, and cut nothing short
    #[arg(long)]
    full: bool,
}

/// All that the record has on one run.
struct Detail {
    run: StoredRun,
    signal: String,
    baseline: Option<Baseline>,
    calls: Vec<(AgentCall, Vec<Check>)>,
    /// Those that judged no call.
    other_gates: Vec<GateResult>,
    decisions: Vec<(Hold, Decision)>,
    pipes: Vec<StoredRun>,
    fingerprint: Option<String>,
    trimmed: Option<Moment>,
}

impl Detail {
    fn read(record: &Record, run: StoredRun) -> Result<Self> {
        let steps = record.steps().of(&run.report.id)?;
        let calls = steps::calls(&steps)?;
        let asked = calls.iter().any(|(call, _)| call.stage == "question");
        let answered = |attempt| steps.iter().any(|step| step.attempt == Some(attempt));
        let baseline = steps.iter().find(|step| step.kind == StepKind::Baseline);
        Ok(Self {
            signal: record.sealed().redacted::<Task>(run.inputs.task)?.signal,
            baseline: baseline.map(|step| record.get_json(step.body()?)).transpose()?,
            other_gates: steps::gates(&steps)?
                .into_iter()
                .filter(|result| {
                    if result.gate == Gate::G2 {
                        !answered(result.attempt)
                    } else {
                        !(asked && result.gate == Gate::G1)
                    }
                })
                .collect(),
            decisions: steps::decisions(&steps)?,
            // A study's trials are the work of its answer, and no pipes.
            pipes: if run.kind == Kind::Study { Vec::new() } else { record.runs().children(&run.report.id)? },
            fingerprint: Pending::of(record, &run)?.map(|pending| pending.hold.fingerprint()),
            trimmed: record.runs().trimmed(&run.report.id)?,
            calls,
            run,
        })
    }

    fn json(&self) -> Value {
        let checks = |checks: &[Check]| -> Vec<Value> {
            checks
                .iter()
                .map(|check| json!({"name": check.name, "passed": check.passed, "output": check.output}))
                .collect()
        };
        let call = |(call, gates): &(AgentCall, Vec<Check>)| {
            let sections = call
                .sections
                .iter()
                .map(|part| json!({"block": part.block, "title": part.title, "tokens": part.tokens}));
            json!({
                "stage": call.stage, "attempt": call.attempt, "prompt": call.prompt, "output": call.output, "gates": checks(gates),
                "candidate": call.candidate, "failure": call.failure, "sections": sections.collect::<Value>(), "events": call.events,
                "cost_usd": call.usage.cost_usd, "input_tokens": call.usage.input_tokens, "output_tokens": call.usage.output_tokens,
            })
        };
        let mut value = json!(self.run.report);
        value["signal"] = json!(self.signal);
        value["calls"] = self.calls.iter().map(call).collect();
        value["baseline"] = json!(self.baseline.as_ref().map(|baseline| checks(&baseline.checks)));
        value["other_gates"] = self
            .other_gates
            .iter()
            .map(|result| json!({"gate": result.gate, "gates": checks(&result.checks)}))
            .collect();
        let decision = |(hold, Decision { approved, reason, by }): &(Hold, Decision)| json!({"gate": hold.gate, "attempt": hold.attempt, "approved": approved, "reason": reason, "by": by});
        value["decisions"] = self.decisions.iter().map(decision).collect();
        value["pipes"] = self
            .pipes
            .iter()
            .map(|pipe| json!({"name": name(pipe), "id": pipe.report.id, "status": pipe.report.status}))
            .collect();
        value["fingerprint"] = json!(self.fingerprint);
        value["trimmed"] = json!(self.trimmed.is_some());
        value
    }
}

fn name(pipe: &StoredRun) -> &str {
    pipe.parent.as_ref().map_or("", |parent| &parent.name)
}

/// Where only studies have run, `last` is the latest of them.
fn find(record: &Record, name: &str) -> Result<StoredRun> {
    let study = if name == "last" && record.runs().find(name)?.is_none() {
        record.runs().latest(Kind::Study, 1)?.pop()
    } else {
        None
    };
    study.map_or_else(|| record.runs().named(name), Ok)
}

impl Show {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        let run = match find(&record, &self.run) {
            Ok(run) => run,
            Err(error) => {
                let batch =
                    record.jobs().find(&self.run)?.filter(|job| job.kind == batch::KIND && !self.run.is_empty());
                return super::run::show_batch(app, &record, &batch.ok_or(error)?);
            }
        };
        let detail = Detail::read(&record, run)?;
        if app.json {
            app.emit("run", &detail.json());
        } else {
            app.print(&self.text(app, &record, &detail)?);
        }
        Ok(exit::OK)
    }

    fn text(&self, app: &App, record: &Record, detail: &Detail) -> Result<String> {
        let Report { blocks, sandboxed, refused, .. } = &detail.run.report;
        let blocks = if blocks.is_empty() { "none".to_owned() } else { text::headline(&blocks.join(", "), 400) };
        let contained = if *sandboxed { "in the sandbox" } else { "with no sandbox" };
        let mut lines = vec![verdict::describe(&detail.run.report)];
        lines.push(format!("  started {}, {contained}; blocks: {blocks}", detail.run.started.local()));
        lines.extend(refused.iter().map(|refusal| format!("  {}", text::headline(refusal, 600))));
        lines
            .extend(detail.fingerprint.iter().map(|fingerprint| format!("  fingerprint of what waits: {fingerprint}")));
        let trimmed =
            |at: &Moment| format!("  `pipe gc` freed its prompts, tool calls and long outputs on {}", at.local());
        lines.extend(detail.trimmed.iter().map(trimmed));
        lines.extend([heading("signal"), self.quote(&detail.signal, 2)]);
        if let Some(baseline) = &detail.baseline {
            lines.push(heading("baseline"));
            lines.extend(self.checks(record, &baseline.checks)?);
        }
        for pipe in &detail.pipes {
            lines.extend([heading(&format!("pipe {}", name(pipe))), format!("  {}", verdict::line(&pipe.report))]);
        }
        for (call, checks) in &detail.calls {
            lines.extend(self.call(call));
            lines.extend(self.checks(record, checks)?);
        }
        for result in &detail.other_gates {
            lines.push(heading(&result.gate.to_string()));
            lines.extend(self.checks(record, &result.checks)?);
        }
        lines.extend((!detail.decisions.is_empty()).then(|| heading("decisions")));
        for (Hold { gate, attempt, is_question, .. }, Decision { approved, reason, by }) in &detail.decisions {
            let word = if *is_question {
                style("answered")
            } else if *approved {
                style("approved").green()
            } else {
                style("rejected").red()
            };
            lines.push(format!("  {word} attempt {attempt} at {gate}, by {}", text::headline(by, 40)));
            lines.extend(reason.iter().map(|reason| self.quote(reason, 4)));
        }
        lines.extend(verdict::next(app, &detail.run.report).map(|next| format!("\n{next}")));
        Ok(lines.join("\n"))
    }

    fn call(&self, call: &AgentCall) -> Vec<String> {
        let mut title = vec![call.stage.clone(), format!("attempt {}", call.attempt)];
        title.extend(
            call.candidate
                .map(|candidate| format!("candidate {candidate}"))
                .into_iter()
                .chain(verdict::billed(call.usage, call.cost_estimated)),
        );
        let mut shares: Vec<(String, usize)> = Vec::new();
        for part in &call.sections {
            let source = part.block.clone().unwrap_or_else(|| part.title.to_lowercase());
            match shares.iter_mut().find(|(known, _)| *known == source) {
                Some((_, tokens)) => *tokens += part.tokens,
                None => shares.push((source, part.tokens)),
            }
        }
        let shares: String =
            shares.iter().map(|(source, tokens)| format!("; {} {tokens}", text::headline(source, 40))).collect();
        let mut lines = vec![heading(&title.join(", "))];
        if !call.prompt.is_empty() {
            lines.push(format!("  prompt: about {} tokens{shares}", text::tokens(&call.prompt)));
            lines.extend(self.full.then(|| self.quote(&call.prompt, 4)));
        }
        lines.extend(call.events.iter().filter_map(|event| match event {
            Event::ToolCall { name, input, .. } => Some(format!(
                "  tool: {}",
                text::headline(&format!("{name} {input}"), if self.full { 4000 } else { 140 })
            )),
            Event::ToolResult { output, .. } if self.full => Some(self.quote(output, 4)),
            Event::Notice { text } => Some(format!("  notice:\n{}", self.quote(text, 4))),
            _ => None,
        }));
        lines.extend((!call.output.trim().is_empty()).then(|| format!("  reply:\n{}", self.quote(&call.output, 4))));
        lines.extend(
            call.failure.iter().map(|failure| format!("  {}\n{}", style("failed:").red(), self.quote(failure, 4))),
        );
        lines
    }

    fn checks(&self, record: &Record, checks: &[Check]) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for check in checks {
            let word = if check.passed {
                style("passed").green()
            } else {
                style(if check.unsure { "unsure" } else { "failed" }).red()
            };
            lines.push(format!("  {word} {}", text::headline(&check.name, 100)));
            let log = match check.log {
                Some(log) if self.full && record.has(log)? => Some(record.get(log)?),
                _ => None,
            };
            let output = log.as_deref().map_or(check.output.as_str().into(), String::from_utf8_lossy);
            lines.extend(((self.full || !check.passed) && !output.is_empty()).then(|| self.quote(&output, 4)));
        }
        Ok(lines)
    }

    fn quote(&self, text: &str, spaces: usize) -> String {
        indented(&text::excerpt(text, if self.full { usize::MAX } else { SHOWN_BYTES }), spaces)
    }
}

fn heading(title: &str) -> String {
    format!("\n{}", style(text::headline(title, 200)).bold())
}
