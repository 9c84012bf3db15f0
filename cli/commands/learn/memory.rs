//! `pipe memory`: adaptive state, as a person sees and corrects it.

use pipe_engine::config::settings;
use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::memory::{Author, Memory, Provenance, Version, Writer};
use pipe_engine::record::Record;
use pipe_host::{Error, Result, text, user_name};
use serde_json::{Value, json};

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal::{self, indented};

#[derive(clap::Args)]
pub struct MemoryCommand {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List what is in use, newest first
    List {
        /// Only this block's
        block: Option<String>,
        /// Also what is retired
        #[arg(long)]
        all: bool,
    },
    /// Show one thing, with the provenance of each of its versions
    Show {
        /// BLOCK/KEY, or the start of that or of the key
        name: String,
        /// Show this version's text, and not the latest
        #[arg(long, value_name = "N")]
        at: Option<u32>,
    },
    /// Take one thing out of use. `rollback` brings it back
    Retire {
        /// BLOCK/KEY, or the start of that or of the key
        name: String,
    },
    /// Go back one version, or undo all that a run wrote
    Rollback {
        /// BLOCK/KEY, or the start of that or of the key
        #[arg(required_unless_present = "run")]
        name: Option<String>,
        /// Go to this version
        #[arg(long, value_name = "N")]
        to: Option<u32>,
        /// Undo each version from this run that is still the latest
        #[arg(long, conflicts_with_all = ["name", "to"])]
        run: Option<String>,
    },
}

impl MemoryCommand {
    pub fn run(self, app: &App) -> Ended {
        let (harness, runner) = (app.harness(&Overrides::default())?, app.runner()?);
        // Before, for what people have edited in files; after, so that the files follow.
        runner.gather(&harness)?;
        let (record, user) = (runner.record(), user_name());
        let changed = match self.action.unwrap_or(Action::List { block: None, all: false }) {
            Action::List { block, all } => return list(app, record, &harness, block.as_deref(), all),
            Action::Show { name, at } => return show(app, record, &find(record, &name)?, at),
            Action::Retire { name } => match find(record, &name)? {
                found if found.text.is_none() => Err(Error::input(format!("{} is retired already", found.name())))?,
                found => vec![Writer::person(record, &user, "retired it").retire(&found)?],
            },
            Action::Rollback { name, to, run } => {
                let latest = match run {
                    Some(run) => written_by(record, &record.runs().get(&run)?.report.id)?,
                    None => vec![find(record, &name.unwrap_or_default())?],
                };
                let writer = Writer::person(record, &user, "rolled it back");
                latest.iter().map(|latest| writer.roll_back(latest, to)).collect::<Result<_>>()?
            }
        };
        runner.gather(&harness)?;
        for version in &changed {
            app.result("memory", &fields(version), || match version.restores.filter(|_| version.text.is_some()) {
                Some(number) => format!("{} is back at version {number}", name(version)),
                None => format!("{} is retired", name(version)),
            });
        }
        Ok(exit::OK)
    }
}

fn written_by(record: &Record, run: &str) -> Result<Vec<Version>> {
    let mut heads = record.versions().heads()?;
    heads.retain(|head| head.provenance.source == Author::Run && head.provenance.run.as_deref() == Some(run));
    if heads.is_empty() {
        return Err(Error::input(format!("nothing that run {run} wrote is still the latest version")));
    }
    Ok(heads)
}

fn find(record: &Record, typed: &str) -> Result<Version> {
    let (heads, typed) = (record.versions().heads()?, typed.trim_end_matches(".md"));
    let exact: Vec<&Version> = heads.iter().filter(|head| head.name() == typed || head.key == typed).collect();
    let starts = |head: &&Version| !typed.is_empty() && (head.name().starts_with(typed) || head.key.starts_with(typed));
    let (found, shown) =
        (if exact.is_empty() { heads.iter().filter(starts).collect() } else { exact }, text::headline(typed, 80));
    match found.as_slice() {
        [only] => Ok((*only).clone()),
        [] => Err(Error::input(format!("nothing is kept as `{shown}`: `pipe memory list --all` has the names"))),
        several => {
            let names = text::headline(&Vec::from_iter(several.iter().map(|head| name(head))).join(", "), 300);
            Err(Error::input(format!("`{shown}` could be any of {names}: give more of it")))
        }
    }
}

fn list(app: &App, record: &Record, harness: &Harness, block: Option<&str>, all: bool) -> Ended {
    let mut heads = record.versions().heads()?;
    if let Some(block) = block {
        let kinds = app.registry.blocks.iter().map(|kind| kind.name);
        let known = std::collections::BTreeSet::from_iter(kinds.chain(harness.blocks.iter().map(|slot| &*slot.name)));
        if !known.contains(block) && heads.iter().all(|head| head.block != block) {
            return Err(Error::input(settings::unknown("block", block, known)).into());
        }
    }
    heads.retain(|head| block.is_none_or(|block| head.block == block) && (all || head.text.is_some()));
    if app.json {
        heads.iter().for_each(|head| app.emit("memory", &fields(head)));
    } else if heads.is_empty() {
        app.screen.note("nothing is kept yet: it comes from verified runs, and from `pipe understand --note`");
    } else {
        let row = |head: &Version| {
            vec![name(head), head.number.to_string(), head.at.local(), author(&head.provenance), gist(head)]
        };
        app.print(&terminal::table(
            &["NAME", "VERSION", "WRITTEN", "BY", "TEXT"],
            &heads.iter().map(row).collect::<Vec<_>>(),
        ));
    }
    Ok(exit::OK)
}

fn show(app: &App, record: &Record, latest: &Version, at: Option<u32>) -> Ended {
    let versions = Memory::live(record).versions(&latest.block, &latest.key, u32::MAX)?;
    let shown = versions.iter().find(|version| at.is_none_or(|at| version.number == at));
    let shown = shown.ok_or_else(|| Error::input(format!("{} has versions 1 to {}", name(latest), latest.number)))?;
    let mut line = fields(shown);
    line["versions"] = versions.iter().map(fields).collect();
    app.result("memory", &line, || {
        let row = |version: &Version| {
            let Provenance { run, agent, evidence, approver, .. } = &version.provenance;
            let cell = |text: &Option<String>| text.as_deref().map_or("-".into(), |text| text::headline(text, 32));
            let mut what = evidence.clone();
            what.extend(version.restores.filter(|number| *number > 0).map(|number| format!("to version {number}")));
            what.extend(version.text.is_none().then(|| "(retired)".to_owned()));
            let what = text::headline(&what.join(", "), 80);
            vec![version.number.to_string(), version.at.local(), cell(run), cell(agent), cell(approver), what]
        };
        let header = ["VERSION", "WRITTEN", "RUN", "AGENT", "APPROVER", "EVIDENCE"];
        let table = terminal::table(&header, &versions.iter().map(row).collect::<Vec<_>>());
        let text = indented(shown.text.as_deref().unwrap_or("(retired)"), 2);
        format!("{}, version {}\n\n{text}\n\n{table}", name(shown), shown.number)
    });
    Ok(exit::OK)
}

fn name(version: &Version) -> String {
    text::headline(&version.name(), 200)
}

fn author(provenance: &Provenance) -> String {
    match provenance {
        Provenance { source: Author::Person, approver: Some(person), .. } => text::headline(person, 24),
        Provenance { run, .. } => format!("run {}", run.as_deref().unwrap_or_default()),
    }
}

fn gist(version: &Version) -> String {
    let first = version.text.as_deref().map(|text| text.lines().next().unwrap_or_default().trim_start_matches("# "));
    text::headline(first.unwrap_or("(retired)"), 50)
}

fn fields(version: &Version) -> Value {
    json!({
        "name": version.name(), "block": version.block, "kind": version.kind, "version": version.number,
        "written": version.at.timestamp().to_string(), "retired": version.text.is_none(), "restores": version.restores,
        "text": version.text, "provenance": version.provenance, "lineage": version.lineage,
    })
}
