//! `pipe trace inspect`.

use std::collections::BTreeSet;

use console::style;
use pipe_engine::harness::Overrides;
use pipe_host::{Halt, text};
use pipe_report::trace::inspect::{Line, second_opinion};
use pipe_report::trace::{self, Inspection, Source, Trace, replay};
use serde::Serialize;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::verdict;

/// A longer episode shows only its ends and its marked steps.
const EPISODE_LINES: usize = 6;

#[derive(clap::Args)]
pub struct Inspect {
    /// A run, an imported trace or a file: ATIF, or the JSON output of an agent CLI
    #[arg(value_name = "RUN|FILE")]
    trace: String,
    /// Ask the harness's agent, in one call. The rules answer where it cannot
    #[arg(long)]
    ask: bool,
    /// Inspect one of its subagents
    #[arg(long, value_name = "ID")]
    subagent: Option<String>,
    /// List every step of a long episode
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Findings<'a> {
    #[serde(flatten)]
    inspection: Inspection,
    run: Option<String>,
    status: Option<&'a str>,
    fragile: BTreeSet<usize>,
    subagents: Vec<&'a str>,
}

impl Inspect {
    pub fn run(self, app: &App) -> Ended {
        let (trace, run) = super::find(app, &self.trace)?;
        let (trace, run) = (super::narrow(trace, self.subagent.as_deref())?, run.filter(|_| self.subagent.is_none()));
        let by_rule = trace::inspect(&trace);
        let findings = Findings {
            inspection: if self.ask { ask(app, &trace, by_rule)? } else { by_rule },
            fragile: run
                .as_ref()
                .map(|run| replay::fragile_steps(&*app.record()?, run))
                .transpose()?
                .unwrap_or_default(),
            run,
            status: trace.status(),
            subagents: trace.subagents().iter().filter_map(|subagent| subagent.trajectory_id.as_deref()).collect(),
        };
        app.result("inspection", &findings, || findings.describe(app, &trace, self.all));
        Ok(exit::OK)
    }
}

fn ask(app: &App, trace: &Trace, by_rule: Inspection) -> Result<Inspection, Halt> {
    let harness = app.harness(&Overrides::default())?;
    let report = second_opinion::ask(&app.runner()?, &harness, trace, &by_rule)?;
    app.cancel.check()?;
    verdict::spent(report.usage).inspect(|it| app.screen.note(&format!("asking took {it}")));
    let reply = report.output.filter(|reply| !reply.trim().is_empty()).ok_or(report.reason.unwrap_or_default());
    Ok(reply.and_then(|reply| second_opinion::adopt(&reply, trace, &by_rule)).unwrap_or_else(|flaw| {
        app.screen
            .warn(&format!("the rules answer, as the model's answer is of no use: {}", text::headline(&flaw, 300)));
        by_rule
    }))
}

impl Findings<'_> {
    fn describe(&self, app: &App, trace: &Trace, all: bool) -> String {
        let Inspection { episodes, steps, failure_step, failure_reason, by, .. } = &self.inspection;
        let name = self.run.as_ref().map_or_else(|| text::headline(trace.agent_name(), 60), |run| format!("run {run}"));
        let status = self.status.map(|status| format!(", {}", text::headline(status, 40))).unwrap_or_default();
        let mut lines = vec![format!(
            "{name}{status}: {}, read by {}",
            text::count(steps.len(), "step"),
            if *by == "model" { "a model" } else { "rule" }
        )];
        for episode in episodes {
            lines.push(format!(
                "{} {}",
                style(&episode.name).bold(),
                style(format!("({:.2})", episode.confidence)).dim()
            ));
            let mut hidden = 0;
            for line in &steps[episode.from - 1..episode.to] {
                let (marks, is_end) = (self.marks(line), [episode.from, episode.to].contains(&line.step));
                if all || is_end || episode.to - episode.from < EPISODE_LINES || !marks.is_empty() {
                    lines.extend((hidden > 0).then(|| style(format!("      and {hidden} more")).dim().to_string()));
                    let source = match line.source {
                        Source::System => "system",
                        Source::User => "user",
                        Source::Agent => "agent",
                    };
                    lines.push(format!(
                        "{:>4}  {:6}  {}{marks}",
                        line.step,
                        style(source).dim(),
                        text::headline(&line.summary, 72)
                    ));
                    hidden = 0;
                } else {
                    hidden += 1;
                }
            }
        }
        lines.push(match failure_step {
            Some(step) => format!(
                "\n{} step {step}: {}",
                style("likeliest cause:").red().bold(),
                failure_reason.as_deref().unwrap_or_default()
            ),
            None => "\nNo step looks like the cause of a failure.".into(),
        });
        if !self.subagents.is_empty() {
            lines.push(format!("subagents, for --subagent: {}", text::headline(&self.subagents.join(", "), 400)));
        }
        if let Some(original) = trace.replay_of() {
            lines.push(format!("It is a replay of run {}.", text::headline(original, 40)));
        } else if let Some((run, step)) = self.run.as_ref().zip(*failure_step) {
            lines.push(app.next([format!("trace replay {run} --from {step}")]));
        }
        lines.join("\n")
    }

    fn marks(&self, line: &Line) -> String {
        let marks = [
            line.failed.then(|| style("failed").red()),
            line.decision.as_deref().map(|decision| style(decision).cyan()),
            self.fragile.contains(&line.step).then(|| style("fragile").yellow()),
            (self.inspection.failure_step == Some(line.step)).then(|| style("likeliest cause").red().bold()),
        ];
        marks.into_iter().flatten().map(|mark| format!("  [{mark}]")).collect()
    }
}
