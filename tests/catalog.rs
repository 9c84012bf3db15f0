//! The built-in compositions and Seeds, and what holds of all blocks together.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use pipe_engine::run::seed_for;
use serde_json::{Value, json};

use rig::{FIX, Project, id};

const NINE: [&str; 9] =
    ["context", "history", "wiki", "constraints", "gates", "human", "phoenix", "seed", "composition"];

fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let paths =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(path) } else { vec![path] }).collect()
}

fn extending(name: &str, agent: &str) -> Project {
    let project = Project::new();
    project.harness(agent, json!({"extends": name}));
    project
}

fn blocks(run: &Value) -> BTreeSet<&str> {
    run["blocks"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

#[test]
fn every_file_of_both_folders_is_listed_and_printed_as_it_is() {
    let (project, mut files) = (Project::empty(), BTreeMap::new());
    for kind in ["composition", "seed"] {
        for path in files_in(format!("{kind}s")) {
            files.insert(
                path.file_stem().unwrap().to_str().unwrap().to_owned(),
                (kind, fs::read_to_string(path).unwrap()),
            );
        }
    }
    let (lines, table) = (project.pipe(&["catalog", "--json"]).lines(), project.pipe(&["catalog"]).out);
    assert_eq!(lines.len(), files.len());
    for line in lines {
        let (name, summary) = (line["name"].as_str().unwrap(), line["summary"].as_str().unwrap());
        assert_eq!((line["type"].as_str().unwrap(), project.pipe(&["catalog", name]).out), files[name]);
        assert!(table.contains(name) && table.contains(summary) && summary.ends_with('.'), "{summary}");
    }
    assert!(project.pipe(&["catalog", "ralf"]).exits(2).err.contains("did you mean `ralph`"));
}

#[test]
fn each_seed_reaches_the_agent() {
    for path in files_in("seeds") {
        let (project, file) = (Project::new(), format!("builtin:seeds/{}", path.file_name().unwrap().display()));
        let run = project.harness(FIX, json!({"blocks": {"seed": {"file": file}}})).run(&[], 0);
        assert!(project.prompts(&run, "answer")[0].contains(fs::read_to_string(path).unwrap().trim()));
    }
}

#[test]
fn minimal_is_the_gates_alone() {
    assert_eq!(blocks(&extending("minimal", FIX).run(&[], 0)), ["gates"].into());
}

#[test]
fn autonomous_keeps_within_its_bounds_and_asks_nobody() {
    let project =
        extending("autonomous", &format!("{FIX}; if test $PIPE_ATTEMPT -lt 5; then touch .env; else rm .env; fi"));
    let run = project.run(&[], 0);
    assert_eq!(blocks(&run), ["context", "constraints", "gates", "history", "composition"].into());
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(5), &json!(["add.sh"])));
}

#[test]
fn research_has_all_nine_blocks_and_ends_with_a_person() {
    let project = extending("research", &format!("{FIX}; echo mended"));
    let run = project.run(&[], 4);
    assert_eq!(blocks(&run), NINE.into());
    project.pipe(&["approve", id(&run)]).exits(0);
}

#[test]
fn ralph_carries_its_progress_from_round_to_round_on_disk_alone() {
    let agent = format!(
        "echo reply-$PIPE_ATTEMPT; for card in .pipe/*.md; do echo step >> $card; done; echo x >> work; test $(grep -c '^step' $card) -lt 6 || {FIX}"
    );
    let project = extending("ralph", &agent);
    let run = project.run(&[], 0);
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(6), &json!(["add.sh", "work"])));
    let last = &project.prompts(&run, "answer")[5];
    assert!(last.contains("round 6") && !last.contains("reply-5"), "{last}");
}

#[test]
fn plan_execute_verify_hands_the_plan_on_and_drops_the_planners_changes() {
    let agent = format!("case $(cat) in *'Plan this task'*) touch scribble; echo the-plan;; *the-plan*) {FIX};; esac");
    assert_eq!(extending("plan-execute-verify", &agent).run(&[], 0)["changed"], json!(["add.sh"]));
}

#[test]
fn explore_narrow_builds_one_of_several_approaches_though_an_explorer_fails() {
    let agent = format!(
        "case $(cat) in *'Explore the smallest'*) touch scribble; echo idea-1;; *'Explore the cause'*) exit 1;;
         *'explore another'*) echo idea-3;; *'Choose one'*idea-3*idea-1*) echo the-choice;; *the-choice*) {FIX};; esac"
    );
    let project = extending("explore-narrow", &agent);
    let run = project.run(&[], 0);
    assert!(run["changed"] == json!(["add.sh"]) && !project.prompts(&run, "answer")[0].contains("idea-"));
}

#[test]
fn maker_checker_sends_the_checkers_objection_back_to_the_maker() {
    let checker = "if test -e notes; then echo PASS; else echo add-notes; echo FAIL; fi";
    let agent =
        format!("if test $PIPE_STAGE = judge; then {checker}; else {FIX}; ! grep -q add-notes || touch notes; fi");
    let run = extending("maker-checker", &agent).run(&[], 0);
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(2), &json!(["add.sh", "notes"])));
}

#[test]
fn hill_climb_keeps_each_step_up_and_none_down() {
    let agent =
        "cat height >> $PROBE/from; set -- 5 3 4 7 6 6; shift $(($(wc -l < $PROBE/from) - 1)); echo $1 > height";
    let project = Project::new();
    project
        .write("height", "1\n")
        .harness(agent, json!({"extends": "hill-climb", "blocks": {"gates": {"g2": [{"score": "cat height"}]}}}));
    project.run(&["--apply"], 0);
    assert_eq!((project.noted("from").join(" "), project.read("height")), ("1 5 5 5 7 7".into(), "7\n".into()));
}

#[test]
fn the_taxonomy_example_files_each_message_on_top_of_the_last() {
    let filer = "echo \"  - Topic $PIPE_TASK_ID: its like. [$PIPE_TASK_ID]\" >> taxonomy.md; echo 'Filed under: Topic'";
    let agent =
        json!({"kind": "command", "run": format!("if test $PIPE_STAGE = judge; then echo PASS; else {filer}; fi")});
    let project = Project::empty();
    let args = ["run", "--tasks", "incoming.jsonl", "--apply", "--json", "--set", &format!("agent={agent}")];
    let runs = project.copy("examples/taxonomy").pipe(&args).exits(0).lines();
    let tree = project.read("taxonomy.md");
    assert_eq!(runs.len(), 8);
    for run in runs {
        let task = run["task"].as_str().unwrap();
        assert_eq!([run["status"] == "verified", tree.contains(&format!("[{task}]"))], [task != "m6"; 2], "{run}");
    }
}

#[test]
fn a_seeded_sample_of_the_512_compositions_runs_with_off_meaning_off() {
    let settings = json!({
        "context": {"files": ["AGENTS.md"]}, "history": true, "wiki": true, "constraints": {"rules": ["from-constraints"]},
        "human": true, "phoenix": {"artifacts": {"from-phoenix": {"paths": ["add.sh"]}}}, "seed": true,
        "composition": {"parallel": 2, "pipes": {"p": {"harness": {"agent": {"run": "echo from-composition"}}}}},
    });
    let project = Project::new();
    project.write("AGENTS.md", "from-context\n").write("SEED.md", "from-seed\n");
    project.harness(&format!("{FIX}; echo mended"), json!({"blocks": settings}));
    for bits in (0..14).map(|draw| seed_for(1, &draw.to_string())).chain([0, u32::MAX]) {
        let (on, off): (Vec<_>, Vec<_>) = NINE.into_iter().zip(0..).partition(|(_, bit)| bits >> bit & 1 == 1);
        let on: BTreeSet<&str> = on.into_iter().map(|(name, _)| name).collect();
        let flags: Vec<&str> = off.into_iter().flat_map(|(name, _)| ["--without", name]).collect();
        let mut run = project.run(
            &flags,
            if on.contains("human") {
                4
            } else if on.contains("gates") {
                0
            } else {
                5
            },
        );
        if on.contains("human") {
            run = project.pipe(&["approve", id(&run), "--json"]).exits(0).one();
        }
        assert_eq!((blocks(&run), &run["changed"]), (on.clone(), &json!(["add.sh"])));
        let prompt = &project.prompts(&run, "answer")[0];
        for name in ["context", "constraints", "phoenix", "seed", "composition"] {
            assert_eq!(prompt.contains(&format!("from-{name}")), on.contains(name), "{name} in {on:?}:\n{prompt}");
        }
    }
}

#[test]
fn the_engine_names_no_block() {
    let is_code = |path: &&PathBuf| !path.iter().rev().take(2).any(|part| part == "tests" || part == "tests.rs");
    // Reporters use the words of test runners, and the sandbox closes a shell's history.
    let is_code =
        |path: &&PathBuf| is_code(path) && !path.iter().any(|part| part == "reporters" || part == "credentials.rs");
    let files = files_in("engine/src");
    assert!(files.iter().filter(is_code).count() > 50);
    for path in files.iter().filter(is_code) {
        let source = fs::read_to_string(path).unwrap();
        let code = source
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !["//", "--"].iter().any(|mark| line.trim().starts_with(mark)));
        for (line, name) in code.flat_map(|line| NINE.into_iter().chain(["custom"]).map(move |name| (line, name))) {
            // The others are plain words too, such as a random seed or a template's context.
            let is_only_a_name = ["wiki", "phoenix"].contains(&name);
            let forms = [format!("\"{name}\""), format!("'{name}'"), format!("blocks.{name}")];
            let named =
                forms.iter().any(|form| line.contains(form)) || is_only_a_name && line.to_lowercase().contains(name);
            assert!(!named, "{} names `{name}`: {line}", path.display());
        }
    }
}

#[test]
fn a_harness_with_every_part_loads_and_fits_the_schema_and_a_slip_does_not() {
    let full = include_str!("catalog/full.yaml");
    let project = Project::new();
    project.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\n---\n");
    project.write("full.yaml", full).write("AGENTS.md", "a").write("SEED.md", "b").write("part.yaml", "{}");
    project.tasks([json!({"signal": "a"})]).write("schema.json", project.pipe(&["schema"]).exits(0).out);
    assert_eq!(blocks(&project.pipe(&["-f", "full.yaml", "check", "--json"]).exits(0).one()).len(), 10);

    // A `schema` criterion does the validating.
    project.harness("cat candidate.json", json!({"blocks": {"gates": {"g2": [{"schema": "schema.json"}]}}}));
    let builtin = files_in("compositions").into_iter().map(|path| (fs::read_to_string(path).unwrap(), 0));
    for (text, code) in builtin.chain([(full.to_owned(), 0), (full.replace("needs:", "neds:"), 1)]) {
        let mut keys: serde_yaml::Value = serde_yaml::from_str(&text).unwrap();
        keys.apply_merge().unwrap();
        project.write("candidate.json", json!(keys).to_string()).run(&["--set", "stages.answer.attempts=1"], code);
    }
}
