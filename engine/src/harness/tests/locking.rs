use serde_json::json;

use super::{Project, assert_says, flags};
use crate::harness::lock::{Generation, Lock};

const HARNESS: &str = "agent: claude\nstages: {answer: {attempts: 3}}\nblocks: {wiki: true, seed: true}\n";

fn promote(project: &Project, file: &str, line: &[&str]) {
    let (harness, mut lock) = (project.open(file, &[]).unwrap(), Lock::read(&project.path(file)).unwrap());
    lock.push(Generation::new(&harness, &flags(line), "12e4", "ann", json!({"gain": 0.3, "note": "a: b"})).unwrap());
    lock.write().unwrap();
}

fn roll_back(project: &Project, file: &str) -> Option<Generation> {
    let mut lock = Lock::read(&project.path(file)).unwrap();
    let generation = lock.pop();
    lock.write().unwrap();
    generation
}

#[test]
fn generations_build_on_each_other_and_roll_back_one_at_a_time() {
    let project = Project::with(HARNESS);
    let state = |line| (project.load(line).blocks_on().join(" "), project.load(line).spec.stages.answer.attempts);
    promote(&project, "harness.yaml", &["-wiki", "+gates", "stages.answer.attempts=5"]);
    promote(&project, "harness.yaml", &["+wiki", "stages.answer.attempts=1"]);
    assert_eq!((state(&[]), project.load(&[]).warnings), (("wiki gates seed".into(), 1), vec![]));
    assert_eq!(state(&["-gates", "stages.answer.attempts=9"]), ("wiki seed".into(), 9));
    let undone = roll_back(&project, "harness.yaml").unwrap();
    assert_eq!((&*undone.study, &undone.evidence["gain"]), ("12e4", &json!(0.3)));
    assert_eq!(state(&[]), ("gates seed".into(), 5));
    roll_back(&project, "harness.yaml").unwrap();
    assert_eq!((state(&[]), roll_back(&project, "harness.yaml")), (("wiki seed".into(), 3), None));
    assert!(!project.path("harness.lock").exists());
    assert_eq!(std::fs::read_to_string(project.path("harness.yaml")).unwrap(), HARNESS);
}

#[test]
fn a_key_that_was_edited_or_removed_since_wins_with_a_warning() {
    let project = Project::with(HARNESS);
    promote(&project, "harness.yaml", &["-seed", "stages.answer.attempts=5", "blocks.wiki.recall=1", "agent.model=x"]);
    project
        .write("harness.yaml", "agent: {kind: command, run: y}\nstages: {answer: {attempts: 4}}\nblocks: {seed: on}");
    let harness = project.load(&[]);
    assert_eq!((harness.blocks_on().len(), harness.spec.stages.answer.attempts), (0, 4));
    let expected = [
        "harness.lock sets agent.model to \"x\", but agent.kind has been edited since: the edit wins",
        "harness.lock sets blocks.wiki.recall to 1, but blocks.wiki.enabled has been edited since: the edit wins",
        "harness.lock sets stages.answer.attempts to 5, but stages.answer.attempts has been edited since: the edit wins",
    ];
    assert_eq!(harness.warnings, expected);
}

#[test]
fn two_harnesses_in_one_folder_keep_their_own_generations() {
    let project = Project::with(HARNESS);
    project.write("other.yaml", HARNESS);
    promote(&project, "harness.yaml", &["-wiki"]);
    promote(&project, "other.yaml", &["-seed"]);
    assert_eq!(project.open("other.yaml", &[]).unwrap().blocks_on(), ["wiki"]);
    roll_back(&project, "other.yaml").unwrap();
    assert_eq!(project.load(&[]).blocks_on(), ["seed"]);
}

#[test]
fn a_newer_or_damaged_lock_is_refused_and_left_untouched() {
    let project = Project::with(HARNESS);
    let opened_earlier = Lock::read(&project.path("harness.yaml")).unwrap();
    for (text, cause) in [("version: 2\nnovelty: 1\n", "needs a newer pipe"), ("harnesses: 3\n", "or delete it")] {
        assert_says(&project.write("harness.lock", text).refusal(&[]), "harness.lock:1: ", cause);
        assert!(opened_earlier.write().is_err());
        assert_eq!(std::fs::read_to_string(project.path("harness.lock")).unwrap(), text);
    }
}
