//! Every command in turn, on the project in `project/`. It shows the JSON fields, and leaves a record with a little of
//! everything: a format's fixture is a copy of that.

use std::cell::RefCell;

use serde_json::{Value, json};

use crate::ledger::{self, Names};
use crate::rig::{BROKEN, FIX, FIXED, Project, id, until};
use crate::shape::Shapes;
use crate::{dashboard, formats};

/// It needs a server, so `tests/workers` holds its lines.
const NOT_TOURED: [&str; 1] = ["worker"];

struct Tour {
    project: Project,
    shapes: RefCell<Shapes>,
}

impl Tour {
    /// `command` is the command's own words, and `rest` what follows them.
    #[track_caller]
    fn call(&self, command: &str, rest: &[&str], code: i32) -> Vec<Value> {
        self.call_in(&self.project, command, rest, code)
    }

    #[track_caller]
    fn call_in(&self, project: &Project, command: &str, rest: &[&str], code: i32) -> Vec<Value> {
        let words = Vec::from_iter(command.split(' ').chain(rest.iter().copied()).chain(["--json"]));
        let ran = project.pipe(&words).exits(code);
        let lines = ran.lines();
        assert!(!lines.is_empty(), "{words:?} printed nothing: {}", ran.err);
        lines.iter().for_each(|line| self.note(command, line));
        lines
    }

    fn note(&self, command: &str, line: &Value) {
        self.shapes.borrow_mut().add(format!("{command} prints {}", line["type"].as_str().unwrap()), line);
    }

    #[track_caller]
    fn run(&self, rest: &[&str], code: i32) -> Value {
        self.call("run", rest, code).remove(0)
    }

    fn starting(&self) {
        let fresh = Project::new();
        fresh.write("add.sh", FIXED).write("tests/test_add.sh", "test $(sh add.sh 1 1) = 2\n").commit("Make add sum");
        self.call_in(&fresh, "init", &["Daily tickets"], 0);
        self.call_in(&fresh, "tasks mine", &["--test", "sh tests/test_add.sh"], 0);
        self.call_in(&fresh, "example", &[], 0);
        self.call_in(&fresh, "example", &["sql"], 0);
        for command in ["check", "schema", "catalog"] {
            self.call(command, &[], 0);
        }
        self.call("completions", &["bash"], 0);
    }

    /// The composed run has a failed call only when its slower candidate is cut off, so this one always has.
    fn failing(&self) {
        let broken = Project::new();
        let run = broken.harness("exit 127", json!({})).run(&[], 3);
        self.call_in(&broken, "show", &[id(&run)], 0);
    }

    /// The tour's own project is no repository, so its runs have no `base`.
    fn in_a_repository(&self) {
        let project = Project::new();
        project.harness(FIX, json!({}));
        for (command, rest) in [("run", &["add is wrong"][..]), ("show", &["last"]), ("runs", &[])] {
            self.call_in(&project, command, rest, 0);
        }
        project.git(&["config", "user.name", "test"]);
        project.git(&["config", "user.email", "test@example.com"]);
        self.call_in(&project, "reply", &["last", "Say why."], 0);
        self.call_in(&project, "status", &[], 0);
        self.call_in(&project, "apply", &["last", "--branch"], 0);
        self.call_in(&project, "status", &[], 0);
        project.write("calc.py", "def add(a, b):\n    total = a + b\n    return total\n").commit("Add");
        self.call_in(&project, "tasks mutate", &["--test", "grep -q total calc.py"], 0);
    }

    /// In a copy, since a study changes what the tour's own project can show.
    fn comparing_and_rewriting(&self) {
        let project = Project::empty();
        project.copy("tests/promises/project");
        for flags in [&["--dry-run"][..], &[]] {
            self.call_in(&project, "compare", &[&["--set", "vars.fast=1", "--rng-seed", "1"], flags].concat(), 0);
        }
        let proposer = "evolve.proposer={kind: command, run: 'echo - Mind the sign. >> NOTES.md'}";
        self.call_in(&project, "evolve", &["--text", "NOTES.md", "--set", proposer, "--rng-seed", "1"], 0);
    }

    fn running(&mut self) {
        self.run(&["add is wrong", "--dry-run"], 0);
        self.run(&["an early run"], 0);
        self.call("gc", &["--older-than", "0"], 0);
        self.project.set("MOOD", "hopeless");
        for signal in ["no hope", "still no hope", "no hope at all"] {
            self.run(&[signal], 1);
        }
        self.project.set("MOOD", "hard");
        let hard = self.run(&["add is wrong", "--apply"], 0);
        self.project.set("MOOD", "").write("add.sh", BROKEN);
        self.call("apply", &[id(&hard)], 0);
        self.project.write("add.sh", BROKEN);
        let composed = self.run(&["add is wrong", "-f", "composed.yaml"], 0);
        let held = self.run(&["ask me first", "--with", "human"], 4);
        self.call("reject", &[id(&held), "--reason", "Say why."], 4);
        for run in [&hard, &composed, &held] {
            self.call("show", &[id(run)], 0);
        }
        self.call("approve", &[id(&held)], 0);
        self.call("stop", &[id(&self.run(&["never mind", "--with", "human"], 4))], 0);
        self.call("diff", &[id(&hard)], 0);
        self.learning(id(&hard));
        self.tracing(id(&hard));
    }

    fn learning(&self, run: &str) {
        self.call("understand", &[run, "--explain", "No idea."], 1);
        self.call("understand", &[run, "--explain", "The sign was wrong.", "--note", "context=Mind the sign."], 0);
        self.call("understand", &[run, "--gap", "Why twice?"], 0);
        self.call("understand", &[run, "--list"], 0);
        let kept = self.call("memory", &[], 0);
        let page = kept.iter().find(|kept| kept["block"] == "wiki").unwrap()["name"].as_str().unwrap();
        self.call("memory list", &["--all"], 0);
        for command in ["memory retire", "memory rollback", "memory show"] {
            self.call(command, &[page], 0);
        }
        self.call("failures", &[], 0);
        let proposal = self.call("proposals", &[], 0).remove(0);
        self.call("proposals accept", &[id(&proposal)], 0);
        self.call("rollback", &[], 0);
        self.call("proposals dismiss", &[id(&proposal)], 0);
        self.call("proposals list", &["--all"], 0);
    }

    fn tracing(&self, run: &str) {
        self.call("trace replay", &[run, "--from", "1", "--set", "vars.fast=1"], 0);
        self.call("trace inspect", &[run], 0);
        self.call("trace explain", &[run, "--dry-run"], 0);
        self.call("trace explain", &[run, "--times", "1"], 0);
        let exported = self.call("trace export", &[run], 0).remove(0);
        self.project.write("trace.json", exported["text"].as_str().unwrap());
        self.call("trace import", &["trace.json"], 0);
        std::fs::remove_file(self.project.dir.join("trace.json")).unwrap();
    }

    fn studying(&mut self) {
        for flags in [&["--dry-run"][..], &[]] {
            self.call("ablate", &[&["wiki", "--pairs", "2", "--rng-seed", "1"], flags].concat(), 0);
            self.call("evolve", &[&["--rng-seed", "1"], flags].concat(), 0);
        }
        self.call("phoenix", &["--dry-run"], 0);
        self.call("phoenix", &["--rebuilds", "1"], 1);
        self.call("phoenix report", &[], 0);
        let seed = self.project.read("SEED.md");
        self.call("phoenix accept", &["tuning"], 0);
        self.project.write("SEED.md", seed);
        self.call("status", &[], 0);
        self.plain_runs("cheap", 2);
        self.call("promote", &["last"], 0);
        // What was promoted turns dear, so the next tick tests it again.
        self.project.set("FAST_COST", "40");
        self.plain_runs("dear", 5);
        let schedules = "schedules: [{do: run, every: 7d, signal: a weekly run}]\n";
        self.project.write("harness.yaml", self.project.read("harness.yaml") + schedules);
        assert_eq!(self.call("tick", &[], 0).len(), 2);
        self.project.set("FAST_COST", "1");
    }

    fn plain_runs(&self, word: &str, count: usize) {
        for number in 0..count {
            self.run(&[&format!("a {word} run, number {number}")], 0);
        }
    }

    /// Kills `pipe` in the agent's call for `task`.
    fn cut_off(&mut self, words: &[&str], task: &str) {
        let started = self.project.set("HANG_AT", task).start(words);
        let workspaces = self.project.top.join("cache");
        until("the agent to hang", || holds_file(&workspaces, &format!("hanging-at-{task}")));
        started.kill();
        self.project.set("HANG_AT", "never");
    }

    fn leaving_work_unfinished(&mut self) {
        self.cut_off(&["run", "--tasks", "batch.jsonl"], "a");
        self.call("resume", &[], 0);
        self.cut_off(&["ablate", "history", "--pairs", "3", "--rng-seed", "1"], "seen1");
        self.call("stop", &[&formats::unfinished_job(&self.project)], 0);
        self.cut_off(&["evolve", "--rng-seed", "2", "--confirm", "0"], "seen2");
        self.cut_off(&["run", "--tasks", "batch.jsonl"], "b");
        self.run(&["wait for me", "--with", "human"], 4);
        for command in ["runs", "status", "report"] {
            self.call(command, &[], 0);
        }
    }
}

fn holds_file(folder: &std::path::Path, name: &str) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name() == name || holds_file(&entry.path(), name))
}

#[test]
fn the_json_fields_hold() {
    let mut tour = Tour { project: Project::empty(), shapes: RefCell::default() };
    tour.project.set("USER", "tester").copy("tests/promises/project");
    tour.starting();
    tour.failing();
    tour.in_a_repository();
    tour.comparing_and_rewriting();
    tour.running();
    tour.studying();
    tour.leaving_work_unfinished();
    formats::keep_as_fixture_if_asked(&tour.project);
    let served = Project::new();
    tour.note("serve", &dashboard::Served::start(served.harness("true", json!({}))).line);

    let names = tour.shapes.into_inner().names();
    let toured: Names = names.iter().filter_map(|name| Some(name.split_once(" prints ")?.0.to_owned())).collect();
    for flag in ledger::promised("flags") {
        let Some(command) = flag.strip_prefix("pipe ").and_then(|flag| flag.split_once(" needs ")) else { continue };
        assert!(toured.contains(command.0) || NOT_TOURED.contains(&command.0), "the tour leaves out `{}`", command.0);
    }
    ledger::hold("json", &names);
}
