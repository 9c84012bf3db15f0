//! `pipe failures` and `pipe proposals`.

use console::style;
use pipe_blocks::history::{self, Cause, Proposal, ProposalState, Trend};
use pipe_engine::harness::Overrides;
use pipe_engine::record::Kind;
use pipe_host::{Error, Result, text, user_name};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, indented};

#[derive(clap::Args)]
pub struct Failures {
    /// How many of the latest runs to look at
    #[arg(long, value_name = "N", default_value_t = history::RECENT_RUNS)]
    limit: u32,
}

impl Failures {
    pub fn run(self, app: &App) -> Ended {
        let record = app.record()?;
        let runs = record.runs().latest(Kind::Real, self.limit)?;
        let causes = history::causes(&record, &runs)?;
        if app.json {
            causes.iter().for_each(|cause| app.emit("cause", cause));
        } else if causes.is_empty() {
            app.screen.note(&format!("no failures in {}", text::count(runs.len(), "run")));
        } else {
            let rows: Vec<Vec<String>> = causes.iter().map(row).collect();
            app.print(&terminal::table(&["RUNS", "MENDED", "TREND", "LATEST", "CAUSE"], &rows));
        }
        Ok(exit::OK)
    }
}

fn row(cause: &Cause) -> Vec<String> {
    let trend = match cause.trend {
        Trend::Unknown => "-".to_owned(),
        trend => format!("{trend} ({} to {})", text::percent(cause.earlier), text::percent(cause.later)),
    };
    let latest = cause.runs.last().cloned().unwrap_or_default();
    vec![cause.runs.len().to_string(), cause.mended.to_string(), trend, latest, text::headline(&cause.title(), 100)]
}

#[derive(clap::Args)]
pub struct Proposals {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the open ones
    List {
        /// Also those that were accepted or dismissed
        #[arg(long)]
        all: bool,
    },
    /// Put one in effect, as a generation of harness.lock. `pipe rollback` undoes it
    Accept {
        /// Its id, or a prefix of that
        id: String,
        /// The rule or the rubric in your own words
        #[arg(long, value_name = "TEXT")]
        text: Option<String>,
    },
    /// Stop listing one
    Dismiss {
        /// Its id, or a prefix of that
        id: String,
    },
}

impl Proposals {
    pub fn run(self, app: &App) -> Ended {
        let harness = app.harness(&Overrides::default())?;
        let proposals = history::proposals(&*app.record()?, &harness)?;
        let (proposal, undo) = match self.action.unwrap_or(Action::List { all: false }) {
            Action::List { all } => return list(app, proposals, all),
            Action::Accept { text: Some(text), .. } if text.trim().is_empty() => Err(Error::input("--text is empty"))?,
            Action::Accept { id, text } => {
                let mut proposal = find(proposals, &id)?;
                proposal.accept(&harness, &user_name(), text.as_deref())?;
                if !harness.blocks_on().iter().any(|block| block == "constraints") {
                    app.screen.note("this also switches constraints on");
                }
                (proposal, "rollback".to_owned())
            }
            Action::Dismiss { id } => {
                let mut proposal = find(proposals, &id)?;
                let name = proposal.dismiss(&*app.own_record()?, &user_name())?;
                (proposal, format!("memory retire {name}"))
            }
        };
        app.result("proposal", &proposal, || format!("{}\nto undo it: {}", describe(&proposal), app.command(&undo)));
        Ok(exit::OK)
    }
}

fn find(mut proposals: Vec<Proposal>, id: &str) -> Result<Proposal> {
    proposals.retain(|proposal| !id.is_empty() && proposal.id.starts_with(&id.to_lowercase()));
    match (proposals.pop(), proposals.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => {
            Err(Error::input(format!("more than one proposal starts with `{id}`: give more of its id")))
        }
        (None, _) => Err(Error::input(format!("there is no proposal `{id}`: `pipe proposals` lists them"))),
    }
}

fn list(app: &App, mut proposals: Vec<Proposal>, all: bool) -> Ended {
    proposals.retain(|proposal| all || proposal.standing == ProposalState::Open);
    for proposal in &proposals {
        app.result("proposal", proposal, || describe(proposal));
    }
    match proposals.iter().find(|proposal| proposal.standing == ProposalState::Open) {
        _ if app.json => {}
        Some(Proposal { id, .. }) => {
            app.print(&app.next(["accept", "dismiss"].map(|verb| format!("proposals {verb} {id}"))))
        }
        None => app.screen.note("no open proposals: one is made when three recent runs fail for one cause"),
    }
    Ok(exit::OK)
}

fn describe(proposal: &Proposal) -> String {
    let Proposal { id, standing, path, cause, .. } = proposal;
    let (standing, runs) = (format!("{standing:?}").to_lowercase(), text::count(cause.runs.len(), "run"));
    let (title, words) = (text::headline(&cause.title(), 200), indented(proposal.words(), 4));
    format!("{}  {standing}\n  in {runs}: {title}\n  for {path}:\n{words}", style(id).bold())
}
