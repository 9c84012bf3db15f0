//! The README, the manual and the examples' pages say only what the program takes.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use rig::Project;

/// What the snippets name. They are tried in a folder `project`, beside `shared`.
const NAMED_FILES: [(&str, &str); 7] = [
    ("AGENTS.md", "Be brief."),
    ("SEED.md", "Add numbers."),
    (".agents/skills/add/SKILL.md", "---\nname: add\ndescription: Adds.\n---\nAdd."),
    ("plan.yaml", "name: plan"),
    ("build.yaml", "name: build"),
    ("../shared/base.yaml", "name: base"),
    ("tasks.jsonl", r#"{"signal": "add() subtracts"}"#),
];

struct Page {
    path: PathBuf,
    /// All that lies outside fenced blocks.
    prose: String,
    /// Each fenced block's language and text.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (mut prose, mut blocks, mut open) = (String::new(), Vec::new(), None::<(String, String)>);
        for line in fs::read_to_string(path).unwrap().lines() {
            match (line.strip_prefix("```"), &mut open) {
                (Some(language), None) => open = Some((language.to_owned(), String::new())),
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (None, Some((_, text))) => *text += &format!("{line}\n"),
                (None, None) => prose += &format!("{line}\n"),
            }
        }
        Self { path: path.to_owned(), prose, blocks }
    }

    fn blocks_in<'a>(&'a self, languages: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.blocks.iter().filter(|(language, _)| languages.contains(&&**language)).map(|(_, text)| &**text)
    }

    fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    fn links(&self) -> Vec<String> {
        let text: String = self.prose.split('`').step_by(2).collect();
        text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap().to_owned()).collect()
    }

    /// As GitHub makes them of headings.
    fn anchors(&self) -> Vec<String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let is_kept = |letter: &char| letter.is_alphanumeric() || "-_".contains(*letter);
        let anchor = |line: &str| line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        headings.map(|line| anchor(line).chars().filter(is_kept).collect()).collect()
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    root().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path())
}

fn manual() -> impl Iterator<Item = PathBuf> {
    entries("docs").filter(|path| path.extension().is_some_and(|ending| ending == "md"))
}

fn pages() -> Vec<Page> {
    let examples = entries("examples").map(|folder| folder.join("README.md"));
    [root().join("README.md")].into_iter().chain(manual()).chain(examples).map(|path| Page::read(&path)).collect()
}

/// Each command's words, such as `trace replay`, with its `--help`. `pipe` itself has none.
fn helps(project: &Project) -> BTreeMap<String, String> {
    let (mut helps, mut pending) = (BTreeMap::new(), vec![String::new()]);
    while let Some(command) = pending.pop() {
        let help = project.pipe(&Vec::from_iter(command.split_whitespace().chain(["--help"]))).exits(0).out;
        let groups =
            help.split("\n\n").filter(|group| group.starts_with("Commands") || group.starts_with("Other commands"));
        let listed = groups.flat_map(|group| group.lines().skip(1));
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        pending.extend(names.map(|name| format!("{command} {name}").trim().to_owned()));
        helps.insert(command, help);
    }
    helps
}

/// The arguments of the `pipe` command that a shell line starts with, as the shell splits them.
fn arguments(project: &Project, line: &str) -> Option<Vec<String>> {
    let line = line.trim_start_matches("$ ").strip_prefix("pipe ")?;
    let line = [" | ", " && ", " > ", " >> "].iter().fold(line, |line, end| line.split(end).next().unwrap());
    let split = project.command("sh").args(["-fc", &format!("printf '%s\\0' {line}")]).output().unwrap();
    assert!(split.status.success(), "no shell can read: {line}");
    Some(String::from_utf8(split.stdout).unwrap().split_terminator('\0').map(String::from).collect())
}

#[test]
fn every_command_line_parses() {
    let (project, mut parsed) = (Project::empty(), 0);
    for page in pages() {
        let script = page.blocks_in(&["sh", "console"]).collect::<String>().replace("\\\n", " ");
        for mut words in script.lines().filter_map(|line| arguments(&project, line)) {
            if let Some(flag) = words.iter().position(|word| word == "-C") {
                words.drain(flag..flag + 2);
            }
            // A command enters its folder right after parsing, so this one gets no further.
            let words = Vec::from_iter(["-C", "nowhere"].into_iter().chain(words.iter().map(String::as_str)));
            let said = project.pipe(&words).err;
            assert!(said.contains("cannot enter nowhere"), "{}: {words:?}\n{said}", page.path.display());
            parsed += 1;
        }
    }
    assert!(parsed >= 30, "only {parsed} command lines were found");
}

#[test]
fn the_text_names_every_command_and_no_command_or_flag_that_is_not_there() {
    let (helps, mut named) = (helps(&Project::empty()), BTreeSet::new());
    for page in pages() {
        for span in page.code_spans() {
            let (words, is_call) = span.strip_prefix("pipe ").map_or((span, false), |rest| (rest, true));
            let words = Vec::from_iter(words.split([' ', '\n', '[', ']', '|', '\\']).filter(|word| !word.is_empty()));
            let commands = (1..=words.len().min(2)).map(|count| words[..count].join(" "));
            named.extend(commands.clone());
            if !is_call || !words[0].starts_with(char::is_lowercase) {
                continue;
            }
            let help = commands.rev().find_map(|command| helps.get(&command));
            let help = help.unwrap_or_else(|| panic!("{}: `{span}` is no command", page.path.display()));
            for flag in words.iter().filter(|word| word.starts_with("--")) {
                let is_listed = help.split([' ', '\n']).any(|word| word == *flag);
                assert!(is_listed, "{}: `{span}` has no {flag}", page.path.display());
            }
        }
    }
    let unnamed = Vec::from_iter(helps.keys().filter(|command| !command.is_empty() && !named.contains(*command)));
    assert!(unnamed.is_empty(), "no page names {unnamed:?}");
}

#[test]
#[cfg_attr(not(feature = "local"), ignore = "a snippet names the local agent")]
fn every_harness_and_tasks_snippet_loads() {
    let (project, mut loaded) = (Project::empty(), 0);
    for (path, text) in NAMED_FILES {
        project.write(path, text);
    }
    for page in pages() {
        let mut load = |text: &str, args: &[&str]| {
            let ran = project.pipe(args);
            assert_eq!(ran.code, 0, "{}:\n{text}\n{}", page.path.display(), ran.err);
            loaded += 1;
        };
        for yaml in page.blocks_in(&["yaml"]) {
            let keys: Value = serde_yaml::from_str(yaml).unwrap();
            if keys.get("jobs").is_some() {
                // A workflow for GitHub Actions.
                continue;
            } else if keys.get("harnesses").is_some() {
                project.write("locked/harness.yaml", "agent: claude").write("locked/harness.lock", yaml);
                load(yaml, &["-C", "locked", "check"]);
            } else {
                let agent = if keys.get("agent").is_some() { "" } else { "agent: claude\n" };
                project.write("harness.yaml", format!("{agent}{yaml}"));
                load(yaml, &["check"]);
            }
        }
        project.harness("true", json!({}));
        let is_tasks =
            |text: &&str| !text.starts_with('{') || text.contains(r#""signal""#) && !text.contains(r#""type""#);
        for tasks in page.blocks_in(&["json", "csv"]).filter(is_tasks) {
            project.write("snippet", tasks);
            load(tasks, &["run", "--tasks", "snippet", "--dry-run"]);
        }
    }
    assert!(loaded >= 25, "only {loaded} snippets were found");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_leads_to_every_page() {
    for page in pages() {
        for link in page.links().iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').map_or((&**link, None), |(file, anchor)| (file, Some(anchor)));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has = |anchor: &str| Page::read(&target).anchors().iter().any(|it| it == anchor);
            assert!(target.exists() && anchor.is_none_or(has), "{}: {link} leads nowhere", page.path.display());
        }
        // An example is copied away from the manual, so it names a page where others link to it.
        let is_example = page.path.starts_with(root().join("examples"));
        for named in page.code_spans().filter(|span| span.starts_with("docs/") && is_example) {
            assert!(root().join(named).exists(), "{}: {named} is no page", page.path.display());
        }
    }
    let linked = Vec::from_iter(Page::read(&root().join("README.md")).links().iter().map(|link| root().join(link)));
    let unlinked = Vec::from_iter(manual().filter(|page| !linked.contains(page)));
    assert!(unlinked.is_empty(), "the README has no link to {unlinked:?}");
}
