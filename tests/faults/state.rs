//! What a fault has left, and what must hold once `pipe resume` has run.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;

use crate::rig::Project;
use crate::scenes::Scene;

/// Each names what it finds in the same way whichever process did the work.
const SUMMARIES: [&str; 7] = [
    "SELECT concat_ws(' ', topic, body ->> 'grade', (SELECT json_type(report, '$.ttu_s') != 'null' FROM runs WHERE id = key),
        (SELECT count(*) FROM memory WHERE kind = 'note')) FROM entries
     WHERE topic = 'explanation' AND body ->> 'grade' != 'waiting'",
    "SELECT concat_ws(' ', kind, name, status, report ->> 'attempts', report -> 'changed', report -> 'applied',
        (SELECT group_concat(iif(kind = 'decision', kind, key), ' ' ORDER BY key) FROM steps
         WHERE run = runs.id AND key NOT LIKE '%~%' AND key != 'wiki')) FROM runs",
    "SELECT concat_ws(' ', kind, state, result ->> 'verdict', result ->> 'trials') FROM jobs",
    "SELECT concat_ws(' ', topic, body ->> 'name') FROM entries WHERE topic IN ('trial', 'study choice')",
    "SELECT concat_ws(' ', topic, body -> 'promoted', body ->> 'generation') FROM entries WHERE topic = 'promotion'",
    "SELECT concat_ws(' ', 'memory', block, kind, provenance ->> 'source') FROM memory WHERE kind IN ('page', 'card')",
    "SELECT 'a request to stop' FROM stops",
];
/// The record declares no foreign keys, so these find the rows that refer to nothing.
const ORPHANS: [&str; 5] = [
    "SELECT \"table\" FROM pragma_foreign_key_check",
    "SELECT key FROM steps WHERE run NOT IN (SELECT id FROM runs)",
    "SELECT id FROM runs WHERE parent NOT IN (SELECT id FROM runs UNION SELECT id FROM jobs)",
    "SELECT runs.id FROM runs, json_each(terms) AS term
     WHERE term.key IN ('harness', 'task', 'source') AND unhex(term.value) NOT IN (SELECT hash FROM blobs)",
    "SELECT key FROM memory_heads WHERE seq NOT IN (SELECT seq FROM memory)",
];

/// A copy of the record, since to open the record itself would mend it before `pipe` has to.
struct Copy(Option<Connection>);

impl Copy {
    fn of(project: &Project) -> Self {
        let folder = project.top.join("copy");
        let _absent = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        for name in ["record.db", "record.db-wal", "record.db-journal"] {
            let _absent = fs::copy(project.dir.join(".pipe").join(name), folder.join(name));
        }
        let record = Self(Some(Connection::open(folder.join("record.db")).unwrap()));
        assert_eq!(record.texts("PRAGMA integrity_check"), ["ok"]);
        if record.texts("SELECT name FROM sqlite_schema").is_empty() {
            return Self(None);
        }
        ORPHANS.iter().for_each(|sql| assert_eq!(record.texts(sql), [""; 0], "{sql}"));
        record
    }

    fn texts(&self, sql: &str) -> Vec<String> {
        let rows = |db: &Connection| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect();
        self.0.as_ref().map_or(Ok(Vec::new()), rows).unwrap()
    }
}

/// The record and the user's files, less ids and times.
#[derive(Debug, PartialEq)]
pub struct Outcome(Vec<String>);

impl Outcome {
    pub fn of(project: &Project) -> Self {
        let record = Copy::of(project);
        let mut facts: Vec<String> = SUMMARIES.iter().flat_map(|sql| record.texts(sql)).collect();
        list(&project.dir, "", &mut facts);
        facts.sort();
        Self(facts)
    }

    #[track_caller]
    pub fn must_be(&self, expected: &Self) {
        let beyond = |one: &Self, other: &Self| {
            let count = |facts: &Self, fact| facts.0.iter().filter(|known| **known == fact).count();
            Vec::from_iter(one.0.iter().filter(|it| count(one, it.to_string()) > count(other, it.to_string())).cloned())
        };
        assert!(self == expected, "missing: {:#?}\nextra: {:#?}", beyond(expected, self), beyond(self, expected));
    }
}

fn list(folder: &Path, prefix: &str, facts: &mut Vec<String>) {
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().display());
        match name.as_str() {
            ".git" | ".pipe" => {}
            "harness.lock" => {
                let lock: Value = serde_yaml::from_slice(&fs::read(entry.path()).unwrap()).unwrap();
                let generations = lock["harnesses"]["harness.yaml"].as_array().unwrap();
                facts.extend(generations.iter().map(|generation| format!("generation {}", generation["overrides"])));
            }
            "wiki" => facts.extend(entry.path().read_dir().unwrap().map(|_| "a file of the wiki".to_owned())),
            _ if entry.path().is_dir() => {
                facts.push(format!("{name}/"));
                list(&entry.path(), &format!("{name}/"), facts);
            }
            _ => facts.push(format!("{name}: {}", fs::read_to_string(entry.path()).unwrap())),
        }
    }
}

/// A line that an agent or a gate noted as it began.
#[derive(Debug)]
struct Call {
    run: String,
    candidate: String,
    key: String,
    /// What a baseline ran on.
    files: Option<String>,
}

fn calls(project: &Project) -> Vec<Call> {
    let read = |line: &String| {
        let mut words = line.splitn(4, ' ').map(String::from);
        let [run, candidate, key] = [(); 3].map(|()| words.next().unwrap());
        match key.as_str() {
            "g2.0" => Call { run, candidate, key: "baseline".into(), files: words.next() },
            "wiki.1" => Call { run, candidate, key: "wiki".into(), files: None },
            _ => Call { run, candidate, key, files: None },
        }
    };
    let (mut calls, mut latest) = (Vec::from_iter(project.noted("steps").iter().map(read)), BTreeMap::new());
    for call in &mut calls {
        // A gate's step runs a baseline that failed a second time, and that call is a part of the step.
        let lane = latest.entry((call.run.clone(), call.candidate.clone())).or_insert_with(String::new);
        if call.files.is_some() && lane.starts_with("g2.") {
            (call.key, call.files) = (lane.clone(), None);
        }
        lane.clone_from(&call.key);
    }
    calls
}

/// The steps that were finished when a fault struck, and how many calls had begun.
pub struct Wreck {
    steps: BTreeSet<String>,
    calls: usize,
    /// Whether an agent or a gate had begun a step that is not recorded.
    pub cut_a_call: bool,
}

fn steps(project: &Project) -> BTreeSet<String> {
    Copy::of(project).texts("SELECT concat_ws(' ', run, key, ended_ms, body) FROM steps").into_iter().collect()
}

impl Wreck {
    /// Of the calls since `earlier`, only those of the last step in each line of work may lack their step.
    /// The baseline runs before the question, and its step comes after.
    pub fn of(project: &Project, earlier: Option<&Self>) -> Self {
        let calls = calls(project);
        let mut wreck = Self { steps: steps(project), calls: calls.len(), cut_a_call: false };
        let mut lanes = BTreeMap::new();
        for call in &calls[earlier.map_or(0, |earlier| earlier.calls)..] {
            if let Some(previous) = lanes.insert((&call.run, &call.candidate), call)
                && !(previous.key == call.key && call.key.starts_with("g2."))
                && !(previous.files.is_some() && call.key.starts_with("question."))
            {
                assert!(wreck.has_finished(previous), "{previous:?} was lost, though {call:?} came after it");
            }
        }
        wreck.cut_a_call = lanes.values().any(|call| !wreck.has_finished(call));
        wreck
    }

    fn has_finished(&self, Call { run, candidate, key, .. }: &Call) -> bool {
        let names = [format!("{run} {key} "), format!("{run} {key}#{candidate} ")];
        self.steps.iter().any(|step| names.iter().any(|name| step.starts_with(name)))
    }

    fn has_lost_and_repeated_nothing(&self, project: &Project) {
        assert_eq!(Vec::from_iter(self.steps.difference(&steps(project))), [""; 0], "steps were lost or changed");
        let calls = calls(project);
        let (earlier, later) = calls.split_at(self.calls);
        for call in later {
            let is_its_baseline = |done: &Call| call.files.is_some() && done.files == call.files;
            let baseline = earlier.iter().any(|done| is_its_baseline(done) && self.has_finished(done));
            assert!(!self.has_finished(call) && !baseline, "{call:?} was repeated");
        }
    }
}

impl Scene {
    /// After `resume`, all is as if the command had ended undisturbed, or had never begun and can be given again.
    pub fn must_recover(&self, resume: &[&str], wrecks: &[Wreck]) {
        let resumed = self.project.pipe(resume);
        assert!([0, self.code].contains(&resumed.code), "{resumed:?}");
        let mut outcome = Outcome::of(&self.project);
        if outcome == self.before {
            self.project.pipe(self.command).exits(self.code);
            outcome = Outcome::of(&self.project);
        }
        outcome.must_be(&self.after);
        wrecks.iter().for_each(|wreck| wreck.has_lost_and_repeated_nothing(&self.project));
    }
}
