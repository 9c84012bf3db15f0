//! `pipe example`: the repository's examples, for those who have only the binary.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use pipe_engine::config::settings;
use pipe_host::{Context, Error, Result, text};
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};
use crate::terminal;

struct BundledExample {
    name: &'static str,
    summary: &'static str,
    /// The words of the first command to try.
    first: &'static str,
    files: &'static [(&'static str, &'static str)],
}

macro_rules! example {
    ($name:literal, $summary:literal, $first:literal, [$($file:literal),*]) => {
        BundledExample {
            name: $name,
            summary: $summary,
            first: $first,
            files: &[$(($file, include_str!(concat!("../../../examples/", $name, "/", $file)))),*],
        }
    };
}

#[rustfmt::skip]
const KITS: [BundledExample; 5] = [
    example!("sql", "A small local model answers questions in SQL. It needs no key",
        r#"run "How many customers live in Paris?""#,
        ["README.md", "harness.yaml", "NOTES.md", "answers.sql", "check.py", "shop.sql", "tasks.jsonl", "test_check.py"]),
    example!("helpdesk", "A study rewrites the prompt by which a small local model routes messages. It needs no key",
        "evolve --rng-seed 1",
        ["README.md", "harness.yaml", "check.py", "messages.csv", "prompt.md"]),
    example!("bugfix", "Claude Code, or another agent, fixes a bug behind a test suite",
        r#"run "2000 is a leap year, but is_leap says that it is not""#,
        ["README.md", "harness.yaml", ".gitignore", "leap.py", "local.yaml", "test_leap.py"]),
    example!("taxonomy", "Claude Code, or another agent, files messages under topics, with no code",
        "run --tasks incoming.jsonl --apply",
        ["README.md", "harness.yaml", "incoming.jsonl", "taxonomy.md"]),
    example!("phoenix", "A small local model rebuilds a tiny shop from its Seed. It needs no key",
        "phoenix --rng-seed 1",
        ["README.md", "harness.yaml", "SEED.md", "prices.txt", "shop.py", "tests/prices.txt", "tests/test_shipping.py",
         "tests/test_total.py"]),
];

#[derive(clap::Args)]
pub struct Example {
    /// The one to copy
    name: Option<String>,
    /// A new or empty folder to put it in [default: its name]
    folder: Option<PathBuf>,
}

impl Example {
    pub fn run(self, app: &App) -> Ended {
        let Some(name) = self.name else {
            list(app);
            return Ok(exit::OK);
        };
        let unknown = || Error::input(settings::unknown("example", &name, KITS.iter().map(|example| example.name)));
        let example = KITS.iter().find(|example| example.name.eq_ignore_ascii_case(&name)).ok_or_else(unknown)?;
        let folder = self.folder.unwrap_or_else(|| example.name.into());
        example.write(&folder)?;
        let place = folder.to_string_lossy();
        app.result("example", &json!({"name": example.name, "summary": example.summary, "folder": place}), || {
            let (place, first) = (terminal::quoted(&text::printable(&place)), example.first);
            format!("Wrote the example to {place}. Its README.md says more.\n\nnext: cd {place}\n      pipe {first}")
        });
        Ok(exit::OK)
    }
}

fn list(app: &App) {
    if app.json {
        KITS.iter().for_each(|example| {
            app.emit("example", &json!({"name": example.name, "summary": example.summary, "folder": null}))
        });
    } else {
        let rows = Vec::from_iter(KITS.iter().map(|example| vec![example.name.into(), example.summary.into()]));
        app.print(&format!("{}\n\nTo copy one: pipe example NAME", terminal::table(&["EXAMPLE", "SHOWS"], &rows)));
    }
}

impl BundledExample {
    fn write(&self, folder: &Path) -> Result<()> {
        let is_free = match folder.read_dir() {
            Ok(mut entries) => entries.next().is_none(),
            Err(cause) if cause.kind() == ErrorKind::NotADirectory => false,
            Err(cause) if cause.kind() == ErrorKind::NotFound => true,
            Err(cause) => return Err(cause).at("read", folder),
        };
        if !is_free {
            let (taken, name) = (folder.display(), self.name);
            return Err(Error::input(format!("{taken} exists, and is left as it is. Try `pipe example {name} OTHER`")));
        }
        self.files.iter().try_for_each(|(file, content)| {
            let path = folder.join(file);
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&path, content))
                .at("write", &path)
        })
    }
}
