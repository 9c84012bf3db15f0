//! `pipe compare`, `pipe evolve`, `pipe ablate`, `pipe promote` and `pipe rollback`.

pub mod ablate;
pub mod compare;
mod edits;
pub mod evolve;
pub mod figures;
mod generations;

use pipe_engine::harness::Overrides;
use pipe_evolve::settings::MOST_RUNS;
use pipe_evolve::trials::{JobEvent, TwoWayOptions};
use pipe_host::{Error, Halt};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find out whether a model, a setting, a text or a skill is better, by paired trials
    Compare(compare::Compare),
    /// Find out whether each block, skill or file helps, by paired trials with it and without
    Ablate(ablate::Ablate),
    /// Search for a better harness, and test it on held-out tasks
    Evolve(evolve::Evolve),
    /// Put a study's proven composition in effect
    Promote(generations::Promote),
    /// Undo the latest promotion
    Rollback,
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        match self {
            Self::Compare(command) => command.run(app),
            Self::Ablate(command) => command.run(app),
            Self::Evolve(command) => command.run(app),
            Self::Promote(command) => command.run(app),
            Self::Rollback => generations::rollback(app),
        }
    }
}

/// The options of all that runs trials.
#[derive(clap::Args)]
struct Running {
    /// How many trials or pairs run at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Make the choices and the runs' seeds repeatable
    #[arg(long, value_name = "N")]
    rng_seed: Option<u64>,
    /// Show what it would take and could prove, and spend nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
struct Set {
    /// Change a setting, such as stages.answer.attempts=5
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
}

impl Set {
    fn overrides(&self) -> Result<Overrides, Error> {
        let set = self.set.iter().map(|argument| Overrides::parse_set(argument)).collect::<Result<_, _>>()?;
        Ok(Overrides { set, ..Overrides::default() })
    }
}

#[derive(clap::Args)]
#[group(skip)]
struct Pairs {
    /// The most pairs of trials for each question [default: evolve.confirm]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_RUNS)))]
    pairs: Option<u32>,
    #[command(flatten)]
    running: Running,
}

impl Pairs {
    fn options(&self) -> TwoWayOptions {
        TwoWayOptions {
            pairs: self.pairs.map(|pairs| pairs as usize),
            seed: self.running.seed(),
            jobs: self.running.jobs.into(),
        }
    }
}

impl Running {
    fn seed(&self) -> u64 {
        self.rng_seed.unwrap_or_else(rand::random)
    }

    /// Shows a plan: as the result of a dry run, and else beside the progress. Tells whether to go on, which a
    /// person at a terminal is asked.
    fn announce(
        &self,
        app: &App,
        kind: &str,
        plan: &impl serde::Serialize,
        text: String,
        warnings: &[String],
    ) -> Result<bool, Halt> {
        if self.dry_run {
            app.result(kind, plan, || text)
        } else {
            app.screen.note(&text)
        }
        warnings.iter().for_each(|warning| app.screen.warn(warning));
        if self.dry_run || !terminal::is_attended() {
            return Ok(!self.dry_run);
        }
        let answer = terminal::ask("Start? [Y/n]", &app.cancel)?;
        let agrees = answer.is_some_and(|answer| ["", "y", "yes"].contains(&answer.to_lowercase().as_str()));
        if !agrees {
            app.screen.note("nothing was spent");
        }
        Ok(agrees)
    }
}

/// Runs a job's trials with its progress on the screen, and prints what came of them.
pub fn conduct<T>(
    app: &App,

    (kind, id): (&str, &str),
    job: impl FnOnce(&mut dyn FnMut(JobEvent<'_>)) -> Result<T, Halt>,
    print: fn(&App, &T),
) -> Ended {
    app.screen.note(&format!("{kind} {id}"));
    let ended = job(&mut |event| show(app, event));
    app.screen.end_count();
    match ended {
        Ok(result) => print(app, &result),
        Err(halt) => return cut_short(app, kind, id, halt),
    }
    Ok(exit::OK)
}

pub fn show(app: &App, event: JobEvent<'_>) {
    match event {
        JobEvent::Phase { noun, done, total } => app.screen.start_count(noun, done, total, true),
        JobEvent::Advanced => app.screen.count(),
        JobEvent::Note(note) => app.screen.note(&pipe_host::text::printable(note)),
        _ => {}
    }
}

/// Says why a job has no result, and how to go on with it.
fn cut_short(app: &App, kind: &str, id: &str, halt: Halt) -> Ended {
    let state = match &halt {
        Halt::Error(Error::Input(_)) => return Err(halt),
        Halt::Error(error) => {
            terminal::complain(&error.to_string());
            "paused"
        }
        Halt::Stopped(_) => "stopped",
        _ => "interrupted",
    };
    let next = app.next([format!("resume {id}")]);
    app.screen.note(&format!("{kind} {id} is {state}, and keeps every finished trial\n{next}"));
    Ok(exit::of_halt(&halt))
}
