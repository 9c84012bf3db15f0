//! `pipe understand`: G3 and TTU.

use console::{Term, style};
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::StoredRun;
use pipe_engine::run::Runner;
use pipe_engine::tasks::Task;
use pipe_engine::understanding::{self, Explanation, Gap, Grade, Note};
use pipe_host::{Error, Halt, Result, text, user_name};
use serde_json::{Value, json};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, indented};

#[derive(clap::Args)]
pub struct Understand {
    /// Its id, a prefix of that, or `last`
    run: String,
    /// What was wrong and what the change does, in your own words. Without it, a terminal asks
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    explain: Option<String>,
    /// What a block should know from now on, such as context, seed, gates, wiki or history
    #[arg(long, value_name = "BLOCK=TEXT")]
    note: Vec<String>,
    /// What you do not understand about it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    gap: Vec<String>,
    /// Only print the run's tries and gaps so far
    #[arg(long, conflicts_with_all = ["explain", "note", "gap"])]
    list: bool,
}

impl Understand {
    pub fn run(mut self, app: &App) -> Ended {
        let run = app.record()?.runs().get(&self.run)?;
        if self.list {
            return list(app, &run.report.id);
        }
        let runner = app.runner()?;
        // The run's own harness serves where today's is gone or broken.
        let harness = Harness::load(&app.file, &Overrides::default(), &app.registry).map(Into::into);
        let harness = harness.or_else(|_| runner.load_harness(run.inputs.harness))?;
        let mut notes = self.note.iter().map(|typed| Note::parse(typed, &harness)).collect::<Result<Vec<_>>>()?;
        if self.gap.iter().any(|gap| gap.trim().is_empty()) {
            return Err(Error::input("--gap is empty: say what you do not understand").into());
        }
        if self.explain.is_none() && notes.is_empty() && self.gap.is_empty() {
            understanding::check_explainable(&run)?;
            if app.json || !terminal::is_attended() {
                return Err(Error::input("there is no terminal to ask at: pass --explain TEXT").into());
            }
            self.explain = Some(interview(app, &runner, &run)?);
            notes.extend(ask_for_note(app, &harness)?);
            let gap = terminal::ask("Is there anything in it that you do not understand? (Enter if not)", &app.cancel)?;
            self.gap.extend(gap.filter(|gap| !gap.is_empty()));
        }
        for Note { block, .. } in notes.iter().filter(|note| !harness.blocks_on().contains(&note.block)) {
            app.screen.warn(&format!("{block} is off, so no agent gets its note until it is on"));
        }
        let (record, by) = (runner.record(), user_name());
        let explanation = match &self.explain {
            Some(text) => Some(understanding::explain(&runner, &run, &by, text, notes.clone())?),
            None => notes
                .iter()
                .try_for_each(|note| understanding::add_note(record, &run, &by, note).map(drop))
                .map(|()| None)?,
        };
        for gap in &self.gap {
            let text = harness.secrets().redact(gap.trim()).into_owned();
            understanding::report_gap(record, &run, &Gap { by: by.clone(), text })?;
        }
        report(app, &run.report.id, explanation.as_ref(), &notes, self.gap.len())
    }
}

fn list(app: &App, id: &str) -> Ended {
    let record = app.record()?;
    let (explanations, gaps) = (understanding::explanations(&record, id)?, understanding::gaps(&record, id)?);
    for explanation @ Explanation { attempt, by, at, text, grade, notes, .. } in &explanations {
        let mut line = verdict(explanation);
        (line["by"], line["text"], line["notes"]) = (json!(by), json!(text), json!(notes));
        line["given"] = json!(at.timestamp().to_string());
        let (by, grade) = (text::headline(by, 40), format!("{grade:?}").to_lowercase());
        app.result("explanation", &line, || {
            format!("try {attempt} by {by}, {}: {grade}\n{}", at.local(), indented(text, 2))
        });
    }
    for gap in gaps.iter().rev() {
        app.result("gap", gap, || format!("a gap of {}:\n{}", text::headline(&gap.by, 40), indented(&gap.text, 2)));
    }
    if explanations.is_empty() && gaps.is_empty() {
        app.screen.note(&format!("nobody has explained run {id} yet"));
    }
    Ok(exit::OK)
}

fn verdict(Explanation { attempt, grade, reason, checks, .. }: &Explanation) -> Value {
    let checks = checks.iter().map(|check| json!({"name": check.name, "passed": check.passed, "output": check.output}));
    json!({"attempt": attempt, "grade": grade, "reason": reason, "gates": checks.collect::<Vec<_>>()})
}

/// Clears the screen of the artifact and asks about it. Only the answers are judged.
fn interview(app: &App, runner: &Runner, run: &StoredRun) -> Result<String, Halt> {
    let signal = runner.record().sealed().redacted::<Task>(run.inputs.task)?.signal;
    let _unsupported = Term::stderr().clear_screen();
    app.screen.note(&format!("Run {} was asked:\n\n{}\n", run.report.id, indented(&text::excerpt(&signal, 600), 2)));
    app.screen.note("Answer from memory, without the diff or your notes.\n");
    let changed = &run.report.changed;
    let mut questions = vec!["What was the problem, and what caused it?".to_owned()];
    questions
        .extend(changed.iter().take(2).map(|path| format!("What changed in {}, and why?", text::headline(path, 80))));
    questions.extend(changed.is_empty().then(|| "What was the answer, and what does it rest on?".to_owned()));
    questions.extend((run.report.attempts > 1).then(|| "An earlier attempt failed. What did it get wrong?".to_owned()));
    questions.push("When would it be wrong, and how would you notice?".to_owned());
    let mut answers = Vec::new();
    for question in questions {
        let Some(answer) = terminal::ask(&format!("{question}\n>"), &app.cancel)? else { break };
        answers.push(answer);
    }
    Ok(answers.join("\n"))
}

fn ask_for_note(app: &App, harness: &Harness) -> Result<Option<Note>, Halt> {
    let question = "What should the harness know from now on? (such as context=TEXT or wiki=TEXT; Enter if nothing)";
    while let Some(typed) = terminal::ask(question, &app.cancel)?.filter(|typed| !typed.is_empty()) {
        match Note::parse(&typed, harness) {
            Ok(note) => return Ok(Some(note)),
            Err(error) => terminal::complain(&error.to_string()),
        }
    }
    Ok(None)
}

/// Prints the run as it now stands, with what G3 made of the explanation.
pub fn report(app: &App, id: &str, explanation: Option<&Explanation>, notes: &[Note], gaps: usize) -> Ended {
    let (report, grade) = (app.record()?.runs().get(id)?.report, explanation.map(|explanation| explanation.grade));
    let mut line = json!(report);
    line["g3"] = json!(explanation.map(verdict));
    app.result("run", &line, || {
        let mut lines = explanation.map(|explanation| describe(app, id, explanation, report.ttu_s)).unwrap_or_default();
        if grade.is_none_or(Grade::is_understood) {
            lines.extend(
                notes.iter().map(|note| format!("noted for {}: {}", note.block, text::headline(&note.text, 80))),
            );
        } else if !notes.is_empty() {
            lines.push("Notes reach their blocks only with an explanation that passes.".into());
        }
        lines.extend((gaps > 0).then(|| format!("reported {} on run {id}", text::count(gaps, "gap"))));
        lines.join("\n")
    });
    Ok(match grade {
        Some(Grade::Rejected) => exit::REFUSED,
        Some(Grade::Waiting) => exit::WAITING,
        _ => exit::OK,
    })
}

fn describe(app: &App, id: &str, explanation: &Explanation, ttu_s: Option<f64>) -> Vec<String> {
    let (word, next): (_, &[&str]) = match explanation.grade {
        Grade::Passed | Grade::Unjudged => (style("understood").green(), &[]),
        Grade::Rejected => (style("not yet").red(), &["diff ID", "understand ID"]),
        Grade::Waiting => (style("waiting").yellow(), &["approve ID", "reject ID --reason TEXT"]),
    };
    let ttu = ttu_s.map(|ttu| format!(", TTU {}", text::seconds(ttu))).unwrap_or_default();
    let mut lines = vec![format!("{}  run {id}, try {}{ttu}", word.bold(), explanation.attempt)];
    lines.extend(explanation.reason.iter().map(|reason| indented(reason, 2)));
    lines.extend(explanation.checks.iter().filter(|check| !check.passed).map(|check| indented(&check.output, 4)));
    match explanation.grade {
        Grade::Unjudged => lines.push("  Nothing judged it: this run's harness has no criteria under gates.g3.".into()),
        Grade::Waiting => lines.push(indented(&explanation.text, 4)),
        Grade::Passed | Grade::Rejected => {}
    }
    lines.extend((!next.is_empty()).then(|| app.next(next.iter().map(|command| command.replace("ID", id)))));
    lines
}
