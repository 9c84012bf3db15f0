//! `pipe trace explain`.

use pipe_engine::record::{Status, StoredRun};
use pipe_host::{Halt, text};
use pipe_report::trace;
use pipe_report::trace::explain::{Attribution, Count, Entropy, Experiment, Explanation};
use serde::Serialize;

use super::replay::{exit_code, run_series};
use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, verdict};

#[derive(clap::Args)]
pub struct Explain {
    /// Its id, a prefix of that, or `last`
    run: String,
    /// The step to replay from [default: the first prompt]
    #[arg(long, value_name = "STEP")]
    from: Option<usize>,
    /// Replays for each part [default: the fewest that can show an effect]. With 0, only token entropy is shown
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(0..=1000))]
    times: Option<u16>,
    /// How many replays run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Say what it would cost, and spend nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask before spending
    #[arg(short, long)]
    yes: bool,
}

/// What the replays take if each goes as the whole original did.
#[derive(Serialize)]
struct Estimate {
    parts: Vec<String>,
    times: usize,
    replays: usize,
    work_s: f64,
    cost_usd: Option<f64>,
    tokens: Option<u64>,
}

impl Explain {
    pub fn run(self, app: &App) -> Ended {
        let run = app.record()?.runs().get(&self.run)?;
        let runner = app.runner()?;
        let trace = trace::of_run(runner.record(), &run)?;
        let mut experiment = Experiment::new(&runner, &run, &trace, self.from)?;
        let needed = experiment.times_needed();
        let times = self.times.map_or(needed, usize::from);
        if times == 0 {
            (experiment.parts, experiment.replays) = Default::default();
        }
        let estimate = Estimate::new(&run, &experiment, times);
        if self.dry_run {
            app.result("attribution_plan", &estimate, || estimate.describe(needed));
            return Ok(exit::OK);
        }
        app.screen.note(&estimate.describe(needed));
        if estimate.replays > 0 && !self.yes && !agrees(app)? {
            return Ok(exit::OK);
        }
        let reports = run_series(app, &runner, &run, &experiment.replays, (times, self.jobs.into()))?;
        let explanation = experiment.conclude(&run, &trace, &reports);
        app.result("attribution", &explanation, || describe(&explanation, times));
        exit_code(app, &reports.concat())
    }
}

fn agrees(app: &App) -> Result<bool, Halt> {
    Ok(!terminal::is_attended()
        || terminal::ask("Go on? [y/N]", &app.cancel)?.is_some_and(|answer| answer.starts_with(['y', 'Y'])))
}

impl Estimate {
    fn new(run: &StoredRun, experiment: &Experiment, times: usize) -> Self {
        let (replays, report) = (experiment.replays.len() * times, &run.report);
        Self {
            parts: experiment.parts.iter().map(|part| part.title.clone()).collect(),
            times,
            replays,
            work_s: report.work_s() * replays as f64,
            cost_usd: report.usage.cost_usd.map(|cost| cost * replays as f64),
            tokens: report.usage.tokens().map(|tokens| tokens.saturating_mul(replays as u64)),
        }
    }

    fn describe(&self, needed: usize) -> String {
        let Self { times, replays, .. } = self;
        if *replays == 0 {
            return "This takes no replay, and costs nothing.".into();
        }
        let cost = self.cost_usd.map_or("an unknown cost".into(), text::dollars);
        let tokens = self.tokens.map(|tokens| format!(", {tokens} tokens")).unwrap_or_default();
        let (parts, time) = (text::count(self.parts.len(), "part"), text::seconds(self.work_s));
        let weak = if *times < needed {
            format!("\nThat is too few to be sure of any part: it takes --times {needed}.")
        } else {
            String::new()
        };
        format!(
            "This takes {replays} replays: {times} with the whole prompt, and {times} without each of {parts}.\n\
             Going by the original, that is about {time} of work{tokens} and {cost}.{weak}"
        )
    }
}

fn describe(explanation: &Explanation, times: usize) -> String {
    let Explanation { run, original, control, parts, entropy, usage, .. } = explanation;
    let mut lines = vec![format!("Run {run} is {original}.")];
    if !parts.is_empty() {
        lines.push(format!("With the whole prompt, {} replays verified.\n", share(*control)));
        let header = ["LEFT OUT", "BLOCK", "TOKENS", "VERIFIED", "EFFECT", "95% INTERVAL", "P", "THE PART"];
        lines.push(terminal::table(&header, &parts.iter().map(row).collect::<Vec<_>>()));
        lines.push(
            "\nAn effect is the pass rate with a part, less that without it. `unknown` does not mean that it has none."
                .into(),
        );
        lines.extend(verdict::spent(*usage).map(|spent| format!("The replays took {spent}.")));
    } else if *original == Status::Unverified {
        lines.push("No gate judged it, so it has no outcome to explain.".into());
    } else if times > 0 {
        lines.push("Its prompt is the task alone, so there is no part to leave out.".into());
    }
    lines.extend(entropy.iter().map(unsure));
    lines.extend(
        (entropy.is_empty() && times == 0).then(|| "Its agent recorded no token entropy: only `local` does.".into()),
    );
    lines.join("\n")
}

fn share(count: Count) -> String {
    format!("{} of {}", count.verified, count.judged)
}

fn row(Attribution { part, count, effect, interval, p, verdict, .. }: &Attribution) -> Vec<String> {
    vec![
        text::headline(&part.title, 48),
        text::headline(part.block.as_deref().unwrap_or("-"), 20),
        part.tokens.to_string(),
        share(*count),
        effect.map_or("-".into(), text::gain),
        interval.map_or("-".into(), |(low, high)| text::interval([low, high])),
        format!("{p:.3}"),
        verdict.to_string(),
    ]
}

fn unsure(Entropy { step, tokens, mean, highest }: &Entropy) -> String {
    let rows = highest.iter().map(|it| {
        vec![
            format!("{:.2}", it.entropy),
            text::headline(&format!("{:?}", it.token), 24),
            text::headline(&it.after, 50),
        ]
    });
    let table = terminal::table(&["ENTROPY", "TOKEN", "AFTER"], &rows.collect::<Vec<_>>());
    format!(
        "\nStep {step}: {}, with a mean entropy of {mean:.2} nats. The model was least sure of these:\n{table}",
        text::count(*tokens, "token")
    )
}
