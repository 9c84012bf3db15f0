//! The commands that are disturbed, each in a project that can be put back as it was before.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::rig::{FIDDLE, FIX, GATE, Project};
use crate::state::Outcome;
use crate::{studied, tracer};

/// Notes the call under the name of its step, and leaves a detached process behind.
const CALLED: &str =
    r#"echo "$PIPE_RUN $PIPE_CANDIDATE $PIPE_STAGE.$PIPE_ATTEMPT" >> $PROBE/steps; setsid sleep 99 & echo at work >&2"#;
/// The same for a gate, with what tells one baseline from another.
const JUDGED: &str =
    r#"echo "$PIPE_RUN $PIPE_CANDIDATE g2.$PIPE_ATTEMPT $(cat *.* | cksum)" >> $PROBE/steps; echo at work"#;
/// Edits, adds and removes files and folders, and makes a file where a folder was.
const RESHAPE: &str =
    "sed -i s/^1$/one/ list; rm -rf gone swap; echo s > swap; mkdir -p new/deep; echo n > new/deep/file";
const LIST: &str = "1\n2\n3\n4\n5\n";

#[derive(Clone, Copy)]
pub struct Script {
    pub name: &'static str,
    prepare: fn() -> Project,
    pub command: &'static [&'static str],
}

pub const RUN: Script = script("a run that asks, retries, learns and applies", learner, &["run", "mend", "--apply"]);
pub const PIPES: Script = script("a run of sub-pipes", composed, &["run", "mend", "--apply"]);
pub const RACE: Script = script("a run of candidates", racing, &["run", "mend"]);
pub const BATCH: Script = script("a batch", learner, &["run", "--tasks", "tasks.jsonl"]);
pub const WIDE_BATCH: Script = script("a batch, -j 3", plain, &["run", "--tasks", "tasks.jsonl", "-j", "3"]);
pub const APPLIED_BATCH: Script =
    script("a batch, --apply", plain, &["run", "--tasks", "tasks.jsonl", "--apply", "--allow-green"]);
pub const STUDY: Script =
    script("a study that promotes, -j 2", unstudied, &["evolve", "--rng-seed=1", "--promote", "-j2"]);
pub const ABLATE: Script = script("an ablation", unstudied, &["ablate", "history", "--pairs", "3", "--rng-seed=1"]);
pub const APPLY: Script = script("apply", verified, &["apply", "last"]);
pub const PROMOTE: Script = script("promote", proven, &["promote", "last"]);
pub const ROLLBACK: Script = script("rollback", promoted, &["rollback"]);
pub const APPROVE: Script = script("approve", waiting, &["approve", "last"]);
pub const APPROVE_PIPE: Script = script("approve, for a sub-pipe", waiting_in_a_pipe, &["approve", "last"]);
pub const APPROVE_EXPLANATION: Script = script("approve, at G3", explained, &["approve", "last"]);
pub const REJECT: Script = script("reject", waiting, &["reject", "last", "--reason", "not so"]);

const fn script(name: &'static str, prepare: fn() -> Project, command: &'static [&'static str]) -> Script {
    Script { name, prepare, command }
}

/// A script's project, with what an undisturbed command does to it.
pub struct Scene {
    pub project: Project,
    pub command: &'static [&'static str],
    pub before: Outcome,
    pub after: Outcome,
    pub code: i32,
    pub moments: usize,
}

impl Script {
    pub fn rehearse(self) -> Scene {
        let project = (self.prepare)();
        copy(&project, &project.dir, &project.top.join("saved"));
        let before = Outcome::of(&project);
        let tracer::Traced { ran, moments } = tracer::run(&project, self.command, 0, drop);
        let after = Outcome::of(&project);
        assert!([0, 1, 4].contains(&ran.code) && before != after, "{}: {ran:?}", self.name);
        Scene { project, command: self.command, before, after, code: ran.code, moments }
    }
}

impl Scene {
    /// Begins anew, kills the command at `moment`, and tells whether what is left `holds`.
    pub fn kill_and_tell(&self, moment: usize, holds: impl Fn(&Self) -> bool) -> bool {
        self.reset();
        tracer::run(&self.project, self.command, moment, tracer::kill);
        holds(self)
    }

    /// For something that `holds` after a kill at one moment, and at every later one.
    pub fn first_moment_when(&self, holds: impl Fn(&Self) -> bool) -> usize {
        1 + Vec::from_iter(1..self.moments).partition_point(|moment| !self.kill_and_tell(*moment, &holds))
    }

    /// The workspaces stay as the last fault left them.
    pub fn reset(&self) {
        let Project { top, dir, probe, .. } = &self.project;
        assert!(self.project.command("find").args([".", "-mindepth", "1", "-delete"]).status().unwrap().success());
        copy(&self.project, &top.join("saved"), dir);
        fs::write(probe.join("steps"), "").unwrap();
    }
}

fn copy(project: &Project, from: &Path, to: &Path) {
    assert!(project.command("cp").arg("-a").arg(from.join(".")).arg(to).status().unwrap().success());
}

/// An agent whose first answer is wrong.
fn mender(mend: &str) -> String {
    format!(
        r#"{CALLED}; case $PIPE_STAGE.$PIPE_ATTEMPT in
            question.1) echo vague;;
            question.*) echo "Why is add wrong for $PIPE_TASK_ID?";;
            wiki.*) printf '# Adding %s\n\nUse a plus.\n' $PIPE_TASK_ID;;
            answer.1) {FIDDLE};;
            *) {FIX}; {mend};;
        esac"#
    )
}

fn project(agent: &str, keys: Value) -> Project {
    let mut harness = json!({"blocks": {"gates": {"g2": [{"name": "tests", "run": format!("{JUDGED}; {GATE}")}]}}});
    crate::rig::merge(&mut harness, keys);
    let project = Project::new();
    project.write("list", LIST).write("gone/deep/file", "g").write("swap/file", "s").harness(agent, harness);
    project.tasks(["a", "b", "c"].map(|id| json!({"id": id, "signal": format!("mend add for {id}")})));
    project
}

fn plain() -> Project {
    project(&mender("echo done > $PIPE_TASK_ID.txt"), json!({}))
}

fn learner() -> Project {
    let blocks =
        json!({"gates": {"g1": [{"matches": "Why"}]}, "wiki": {"dir": "wiki"}, "history": true, "context": true});
    let keys = json!({"stages": {"question": {"prompt": "{{ signal }}"}}, "blocks": blocks});
    project(&mender(&format!("{RESHAPE}; echo did $PIPE_TASK_ID > .pipe/card.md")), keys)
}

fn composed() -> Project {
    let pipe = |name: &str, needs: &[&str]| {
        let agent = json!({"kind": "command", "run": format!("{CALLED}; echo {name} > {name}")});
        json!({"needs": needs, "harness": {"agent": agent}})
    };
    let pipes = json!({"top": pipe("top", &[]), "left": pipe("left", &["top"]), "right": pipe("right", &["top"])});
    project(&mender(RESHAPE), json!({"blocks": {"composition": {"pipes": pipes}}}))
}

/// No candidate passes, since a winner would cut off the others at a moment of its own.
fn racing() -> Project {
    let keys = json!({"stages": {"answer": {"attempts": 2}}, "blocks": {"composition": {"parallel": 2}}});
    project(&format!("{CALLED}; {FIDDLE}"), keys)
}

/// The user has since edited a file that the patch changes too.
fn verified() -> Project {
    let project = project(&mender(RESHAPE), json!({}));
    project.run(&[], 0);
    project.write("list", format!("{LIST}mine\n"));
    project
}

fn waiting() -> Project {
    let project = project(&mender(RESHAPE), json!({"blocks": {"human": {"at": ["g2"]}}}));
    project.run(&["--apply"], 4);
    project
}

fn waiting_in_a_pipe() -> Project {
    let agent = json!({"kind": "command", "run": format!("{CALLED}; echo plan > plan")});
    let pipes = json!({"plan": {"harness": {"agent": agent, "blocks": {"human": {"at": ["g2"]}}}}});
    let project = project(&mender(RESHAPE), json!({"blocks": {"composition": {"pipes": pipes}}}));
    project.run(&[], 4);
    project
}

fn explained() -> Project {
    let project = project(&mender(RESHAPE), json!({"blocks": {"human": {"at": ["g3"]}}}));
    project.run(&[], 0);
    project.pipe(&["understand", "last", "--explain", "It subtracted.", "--note", "history=Mind the sign."]).exits(4);
    project
}

fn unstudied() -> Project {
    let keys = json!({"blocks": {"history": true}, "evolve": {"trials": 6, "confirm": 6, "blocks": []}});
    studied::study(&format!("{CALLED}; {}", studied::CHEAP_WHEN_FAST), keys)
}

fn proven() -> Project {
    let project = unstudied();
    project.pipe(&["evolve", "--rng-seed=1"]).exits(0);
    project
}

fn promoted() -> Project {
    let project = proven();
    project.pipe(&["promote", "last"]).exits(0);
    project
}
