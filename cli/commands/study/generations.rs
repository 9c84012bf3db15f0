//! `pipe promote` and `pipe rollback`.

use pipe_engine::harness::lock::{self, Generation, Lock};
use pipe_evolve::display;
use pipe_evolve::promotion::{self, PromotionChange, PromotionOutcome};
use pipe_evolve::study::{self, StudyResult};
use pipe_host::{OrRefused, text, user_name};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Args)]
pub struct Promote {
    /// The study's id, a prefix of that, or `last`
    study: String,
}

impl Promote {
    pub fn run(self, app: &App) -> Ended {
        let job = app.record()?.jobs().get(study::KIND, &self.study)?;
        let record = app.own_record()?;
        let Some(result) = StudyResult::of(&record, &job)? else {
            let resume = app.command(&format!("resume {}", job.id));
            return refuse(&format!("study {} has not finished, so nothing is proven: `{resume}` goes on", job.id));
        };
        let (change, said) = match result.promote(&record, &app.file, &app.registry, &user_name())? {
            PromotionOutcome::Now(change) => (change, "is now in effect"),
            PromotionOutcome::Already(change) => (change, "was already promoted"),
            PromotionOutcome::Refused(reason) => return refuse(&reason),
        };
        app.result("promotion", &change, || {
            let (title, undo) = (format!("study {} {said}", job.id), app.command("rollback"));
            let (number, overrides) = (change.generation, overrides(&change));
            format!("{title}, as generation {number} in {}{overrides}\n`{undo}` goes back", lock::NAME)
        });
        Ok(exit::OK)
    }
}

pub fn rollback(app: &App) -> Ended {
    // Looked at first, so that no record is made in a folder that has nothing to undo.
    let undone = match Lock::read(&app.file)?.generations() {
        [] => None,
        _ => match promotion::rollback(&*app.own_record()?, &app.file, &user_name()) {
            Ok(undone) => undone,
            Err(OrRefused::Refused(conflict)) => {
                return refuse(&format!("cannot undo the promotion: {conflict}. Nothing was changed"));
            }
            Err(OrRefused::Failed(error)) => return Err(error.into()),
        },
    };
    let Some(change) = undone else { return refuse("nothing has been promoted here, so there is nothing to undo") };
    app.result("rollback", &change, || {
        let now = match change.generation {
            0 => "the harness is as you wrote it".to_owned(),
            number => format!("generation {number} is in effect"),
        };
        let noun = if change.study.starts_with(Generation::PROPOSAL) { "" } else { "study " };
        format!("undid {noun}{}, which had set{}\n{now}", text::headline(&change.study, 40), overrides(&change))
    });
    Ok(exit::OK)
}

fn overrides(change: &PromotionChange) -> String {
    let line = |(path, value): (&String, _)| format!("\n  {}: {}", text::headline(path, 100), display::value(value));
    let file = |path: &String| format!("\n  {}: the file's text", text::headline(path, 100));
    change.overrides.iter().map(line).chain(change.texts.iter().map(file)).collect()
}

fn refuse(reason: &str) -> Ended {
    terminal::complain(reason);
    Ok(exit::REFUSED)
}
