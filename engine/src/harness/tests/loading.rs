use serde_json::{Value, json};

use super::{Harness, Project, assert_says, flags, registry};
use crate::config::yaml;
use crate::harness::{Template, schema};

const FULL: &str = r#"version: 1
name: café
vars: {style: terse, examples: 0}
env: {N: 1, V: 1.10, EMPTY: }
secrets: [MY_API_KEY]
agent: {kind: command, run: ./agent.sh}
workspace: {from: none, protect: ["tests/**"], sandbox: off}
stages:
  question:
  answer: {prompt: "{{ vars.style }}: {{ question }}", retry: restart, allow_empty: yes, agent: claude}
limits: {attempt: 90, run: 2h, tokens: 2e6}
blocks:
  custom:
    hints: {recall: 1}
  seed: off
  gates:
    g2:
      - run: pytest -q
  wiki: {enabled: no, recall: 2}
notify: ./tell-me.sh
"#;

#[test]
fn every_key_reads_to_its_value() {
    let harness = Project::with(FULL).load(&[]);
    let slots: Vec<_> = harness.blocks.iter().map(|slot| (&*slot.path, slot.on)).collect();
    assert_eq!(
        slots,
        [("blocks.wiki", false), ("blocks.gates", true), ("blocks.seed", false), ("blocks.custom.hints", true)]
    );
    assert_eq!(harness.blocks_on(), ["gates", "hints"]);
    assert_eq!(harness.get("env"), Some(json!({"EMPTY": "", "N": "1", "V": "1.10"})));
    assert_eq!(harness.get("stages.answer.agent"), Some(json!({"kind": "claude"})));
    assert_eq!(harness.get("stages.answer.allow_empty"), Some(json!(true)));
    assert_eq!(harness.get("limits.tokens"), Some(json!(2_000_000)));
    assert_eq!(harness.get("blocks.gates.g2.0.run"), Some(json!("pytest -q")));
    assert_eq!(harness.section("notify"), Some(&json!("./tell-me.sh")));
    assert_eq!((harness.agent.commands(), harness.answer.agent.commands()), (vec!["./agent.sh"], vec![""]));
    assert!(harness.from_dir().is_none() && harness.question.unwrap().template.mentions("signal"));
}

#[test]
fn the_effective_harness_has_the_defaults_and_loads_as_itself() {
    let project = Project::with("agent: claude\nblocks:\n  gates:\n");
    let harness = project.load(&[]);
    assert_eq!(harness.document(), &json!({"agent": {"kind": "claude"}, "blocks": {"gates": {"enabled": true}}}));
    assert_eq!(harness.get("stages.answer.prompt"), Some(json!("{{ question }}")));
    assert_eq!((harness.get("stages.answer.attempts"), harness.get("stages.question")), (Some(json!(3)), None));
    assert_eq!(harness.from_dir(), Some(project.path("")));
    let full = Project::with(FULL).load(&[]).effective();
    assert_eq!(Project::with(&full.to_string()).load(&[]).effective(), full);
}

#[test]
fn saved_forms_and_spellings_give_the_same_harness() {
    let expected = Project::with(FULL).load(&[]).effective();
    let utf16: Vec<u8> = format!("\u{feff}{FULL}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let json = serde_json::to_string_pretty(&expected).unwrap().replace("  ", "\t");
    let spelled = FULL.replace("restart", "Restart").replace("yes", "ON").replace("command", "Command");
    let texts = [
        format!("\u{feff}{}", FULL.replace('\n', "\r\n")),
        format!("---\n{FULL}---\n"),
        FULL.replace("2e6", "2_000_000").replace("sandbox: off", "sandbox: false").replace("from: none", "from: None"),
        FULL.replace("hints: {recall: 1}", "hints: &h {recall: 1}").replace("recall: 2", "recall: 2, <<: [*h]"),
        FULL.replace("tokens: 2e6", "tokens: '2000000', cost: '10.0'"),
        spelled,
        json,
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(Project::with("").write("harness.yaml", bytes).load(&[]).effective(), expected);
    }
    assert_eq!(Project::with("agent: {kind: command, run: true}").load(&[]).agent.commands(), ["true"]);
    assert_eq!(Project::with("agent: {kind: claude, model: 4.10}").load(&[]).agent.commands(), ["4.10"]);
}

#[test]
fn extending_merges_maps_and_replaces_lists_prompts_and_agents_of_another_kind() {
    let project = Project::with(
        "extends: base.yaml\nagent: claude\nsecrets: [B]\nvars: {b: 3}\nlimits:\n\
         stages: {question: off, answer: {prompt_file: ask.md}}\nblocks: {wiki: false, seed: {recall: 1}}",
    );
    project.write("ask.md", "from the file").write(
        "base.yaml",
        "extends: minimal\nagent: {kind: command, run: x}\nsecrets: [A]\nvars: {a: 1, b: 2}\nlimits: {cost: 2}\n\
         stages: {question: {attempts: 1}, answer: {prompt: inline}}\nblocks: {seed: false}",
    );
    let harness = project.load(&[]);
    let expected = json!({
        "extends": "base.yaml", "agent": {"kind": "claude"}, "secrets": ["B"], "vars": {"a": 1, "b": 3},
        "limits": {"cost": 2}, "stages": {"question": false, "answer": {"attempts": 1, "prompt_file": "ask.md"}},
        "blocks": {"wiki": {"recall": 7, "enabled": false}, "seed": {"recall": 1, "enabled": true}},
    });
    assert_eq!(harness.document(), &expected);
    assert!(harness.question.is_none());
    assert_eq!(project.own_files(&harness), ["ask.md", "base.yaml", "harness.lock", "harness.yaml"]);
}

#[test]
fn paths_in_an_extended_file_start_from_its_folder() {
    let project = Project::with("");
    project.write("app/harness.yaml", "extends: ../shared/base.yaml").write("app/ONLY.md", "app's only");
    project.write("app/SEED.md", "app's seed").write("shared/SEED.md", "shared seed").write("shared/ask.md", "asked");
    project.write(
        "shared/base.yaml",
        "agent: claude\nworkspace: {from: ..}\nstages: {answer: {prompt_file: ask.md}}\nnotify: SEED.md\n\
         blocks: {wiki: {file: ONLY.md}, seed: {file: SEED.md}}",
    );
    let harness = project.open("app/harness.yaml", &[]).unwrap();
    assert_eq!(harness.warnings, ["app's only", "shared seed"]);
    assert_eq!((harness.answer.template.source(), harness.from_dir()), ("asked".into(), Some(project.path(""))));
    assert_eq!(harness.resolve("SEED.md"), project.path("shared/SEED.md"));
    assert_eq!(harness.with(&flags(&["blocks.seed.file=SEED.md"])).unwrap().warnings, ["app's only", "app's seed"]);
}

#[test]
fn a_frozen_harness_moves_with_its_project_and_ignores_later_edits() {
    let project = Project::with(
        "agent: claude\nstages: {answer: {prompt_file: ask.md}}\n\
         blocks: {wiki: {folder: skills}, gates: {file: 'builtin:seeds/software.md'}, seed: {file: SEED.md}}",
    );
    project.write("ask.md", "then").write("SEED.md", "old seed").write("skills/a", "");
    std::os::unix::fs::symlink("a", project.path("skills/b")).unwrap();
    let harness = project.load(&[]);
    assert_eq!(harness.warnings, ["a -> None", "b -> Some(\"a\")", "built-in seed", "old seed"]);
    project.write("SEED.md", "new seed");
    assert_eq!(harness.with(&flags(&["-wiki"])).unwrap().warnings, harness.warnings);
    let stored = serde_json::to_string(&harness.freeze()).unwrap();
    assert!(!stored.contains(project.path("").to_str().unwrap()));
    let moved = Project::with("not: valid");
    let thawed =
        Harness::thaw(serde_json::from_str(&stored).unwrap(), &moved.path("harness.yaml"), &registry()).unwrap();
    assert_eq!((&thawed.warnings, thawed.answer.template.source()), (&harness.warnings, "then".into()));
    assert_eq!((thawed.freeze(), thawed.from_dir()), (harness.freeze(), Some(moved.path(""))));
}

fn template(source: &str) -> Template {
    Template::new(source, &["pipes"], json!({"n": 2}).as_object().unwrap()).unwrap()
}

#[test]
fn values_are_inserted_as_text_and_never_evaluated() {
    let signal = "{{ 7*7 }} <b>\"é\" {% if";
    let source = "{% for i in range(vars.n) %}{{ signal }}{% endfor %}{{ vars.other | default('!') }}{{ pipes.a }}";
    let context = json!({"signal": signal, "vars": {"n": 2}, "pipes": {"a": "."}});
    assert_eq!(template(source).render(&context).unwrap(), format!("{signal}{signal}!."));
    assert_eq!(
        ["pipes", "pipes.a", "pipe", "baseline"].map(|name| template(source).mentions(name)),
        [true, true, false, false]
    );
}

#[test]
fn rendering_fails_on_a_missing_field_and_past_its_limits() {
    let context = json!({"task": {"rounds": 2000}, "signal": "x".repeat(1 << 20)});
    let cases = [
        ("{{ task.entry_point }}", "entry_point"),
        ("{% for i in range(task.rounds) %}{{ signal }}{% endfor %}", "64 MB of text"),
        ("{% for i in range(task.rounds) %}{% for j in range(task.rounds) %}{% endfor %}{% endfor %}", "steps"),
    ];
    for (source, cause) in cases {
        assert_says(&template(source).render(&context).unwrap_err().to_string(), "cannot fill in", cause);
    }
}

#[test]
fn the_schema_accepts_what_loads_and_rejects_slips() {
    let validator = jsonschema::validator_for(&schema(&registry())).unwrap();
    let read = |text: &str| -> Value { yaml::parse(text, &|_| false).unwrap() };
    let small = [
        "agent: claude",
        "extends: minimal",
        "blocks: {gates: , wiki: on, seed: {agent: claude}}",
        "stages: {question: false}",
    ];
    for text in small.into_iter().chain([FULL]) {
        assert_eq!(validator.validate(&read(text)).map_err(|error| error.to_string()), Ok(()), "{text}");
    }
    let slips = [
        "agnet: claude",
        "agent: cluade",
        "agent: {kind: claude, run: x}",
        "blocks: {gatse: true}",
        "blocks: {wiki: maybe}",
        "blocks: {wiki: {recal: 1}}",
        "blocks: {custom: {a: {agent: {kind: command, rnu: x}}}}",
        "stages: {answer: {attempts: many}}",
        "notify: [x]",
    ];
    for text in slips {
        assert!(!validator.is_valid(&read(text)), "{text}");
    }
}
