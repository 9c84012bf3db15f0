//! `pipe catalog`: the built-in compositions and Seeds.

use pipe_engine::config::settings;
use pipe_host::Error;
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

const COMPOSITION: &str = "composition";
const SEED: &str = "seed";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the built-in compositions and Seeds, or print one
    Catalog {
        /// The one to print
        name: Option<String>,
    },
}

struct Item {
    kind: &'static str,
    name: &'static str,
    /// A composition's opening comment, or a Seed's first sentence.
    summary: &'static str,
    text: &'static str,
}

impl Item {
    fn new(&(path, text): &(&'static str, &'static str)) -> Option<Self> {
        let (kind, name, summary) = match path.strip_prefix("seeds/") {
            Some(file) => (SEED, file.strip_suffix(".md")?, text.lines().skip(1).find(|line| !line.is_empty())?),
            None => (COMPOSITION, path.strip_suffix(".yaml")?, text.lines().next()?.trim_start_matches("# ")),
        };
        Some(Self { kind, name, summary, text })
    }

    fn emit(&self, app: &App) {
        app.emit(self.kind, &json!({"name": self.name, "summary": self.summary, "text": self.text}));
    }
}

impl Command {
    pub fn run(self, app: &App) -> Ended {
        let Self::Catalog { name } = self;
        let items: Vec<Item> = app.registry.builtin.iter().filter_map(Item::new).collect();
        match name {
            Some(name) => {
                let unknown = || settings::unknown("composition or Seed", &name, items.iter().map(|item| item.name));
                let item = items.iter().find(|item| item.name.eq_ignore_ascii_case(&name));
                let item = item.ok_or_else(|| Error::input(unknown()))?;
                if app.json { item.emit(app) } else { app.print(item.text) }
            }
            None if app.json => items.iter().for_each(|item| item.emit(app)),
            None => app.print(&list(&items)),
        }
        Ok(exit::OK)
    }
}

fn list(items: &[Item]) -> String {
    let table = |kind: &str, header: [&str; 2]| {
        let rows =
            items.iter().filter(|item| item.kind == kind).map(|item| vec![item.name.into(), item.summary.into()]);
        terminal::table(&header, &Vec::from_iter(rows))
    };
    format!(
        "{}\n\n{}\n\nTo use a composition, add `extends: NAME` to the harness. `pipe catalog NAME` prints one.\n\
         To start from a Seed: pipe catalog NAME > SEED.md",
        table(COMPOSITION, ["COMPOSITION", "DOES"]),
        table(SEED, ["SEED", "IS FOR"])
    )
}
