use serde_json::json;

use super::{Overrides, Project, assert_says};

const HARNESS: &str = "agent: claude\nvars: {style: terse, brief: true}\nworkspace: {allow: [a]}\n\
    stages: {answer: {attempts: 5, prompt: inline}}\n\
    blocks: {wiki: true, gates: {g2: [{run: x}]}, custom: {hints: true, lint: true}}\n";

#[test]
fn a_set_value_is_yaml_unless_text_was_meant() {
    let typed = [("3", json!(3)), ("0.50", json!(0.5)), ("true", json!(true)), ("null", json!(null))];
    let built = [("[1, a]", json!([1, "a"])), ("{a: 1}", json!({"a": 1})), ("{}", json!({})), ("'3'", json!("3"))];
    let texts = [
        "{{ question }} now",
        "{{ question }}",
        "a: b",
        "- x",
        "3 # four",
        "[ -f x ]",
        "\"$A\" b",
        "",
        "a=b",
        "*.py",
        "~",
        "{ a; b; }",
    ];
    for (typed, value) in typed.into_iter().chain(built).chain(texts.map(|text| (text, json!(text)))) {
        assert_eq!(Overrides::parse_set(&format!("a.b={typed}")).unwrap(), ("a.b".into(), value), "{typed}");
    }
    assert_eq!(Overrides::parse_set("env.V=1.10").unwrap().1, json!("1.10"));
    assert_eq!(Overrides::parse_set("g2[0].run=x").unwrap().0, "g2.0.run");
    assert!(Overrides::parse_set("a.b").unwrap_err().to_string().contains("PATH=VALUE"));
}

#[test]
fn set_reaches_into_short_forms_and_lists() {
    let project = Project::with(HARNESS);
    project.write("ask.md", "from the file");
    let cases = [
        ("blocks.wiki.recall=1", "blocks.wiki", json!({"enabled": true, "recall": 1})),
        ("blocks.gates=off", "blocks.gates", json!({"enabled": false, "g2": [{"run": "x"}]})),
        ("blocks.gates.g2.1.run=y", "blocks.gates.g2", json!([{"run": "x"}, {"run": "y"}])),
        ("blocks.seed.recall=1", "blocks.seed.enabled", json!(true)),
        ("agent.model=x", "agent", json!({"kind": "claude", "model": "x"})),
        ("agent={kind: command, run: x}", "agent", json!({"kind": "command", "run": "x"})),
        ("stages.answer.attempts=null", "stages.answer.attempts", json!(3)),
        ("stages.answer.prompt_file=ask.md", "stages.answer.prompt_file", json!("ask.md")),
        ("stages.question=true", "stages.question.attempts", json!(2)),
        ("vars.brief=no", "vars.brief", json!(false)),
        ("allow tests/**", "workspace.allow", json!(["a", "tests/**"])),
    ];
    for (flag, path, value) in cases {
        assert_eq!(project.load(&[flag]).get(path), Some(value), "{flag}");
    }
}

#[test]
fn blocks_are_switched_by_name_and_keep_their_settings() {
    let project = Project::with(HARNESS);
    assert_eq!(project.load(&["+Seed", "-wiki", "-hints"]).blocks_on(), ["gates", "seed", "lint"]);
    let harness = project.load(&["-custom", "-seed", "-gates"]);
    assert_eq!((harness.blocks_on(), harness.blocks.len()), (vec!["wiki".into()], 5));
    assert_eq!(harness.get("blocks.gates.g2.0.run"), Some(json!("x")));
}

#[test]
fn a_bad_flag_is_named_with_a_suggestion() {
    let cases = [
        ("+wkii", "--with wkii: ", "did you mean `wiki`"),
        ("-hnits", "--without hnits: ", "did you mean `hints`"),
        ("vars.stlye=1", "--set vars.stlye=1: ", "did you mean `style`"),
        ("stagse.answer.attempts=1", "--set stagse.answer.attempts=1: ", "did you mean `stages`"),
        ("stages.answer.attempts=0", "--set stages.answer.attempts=0: ", "from 1 to"),
        ("blocks.wiki.recal=1", "--set blocks.wiki.recal=1: ", "did you mean `recall`"),
        ("blocks.gates.g2.7.run=x", "--set blocks.gates.g2.7.run=x: ", "list of 1"),
        ("agent=command", "--set agent=command: ", "`run` is missing"),
        ("agent.kind=command", "--set agent.kind=command: ", "`run` is missing"),
        ("vars.style.x=1", "--set vars.style.x=1: ", "single value"),
        ("a..b=1", "--set a..b=1: ", "a dot between"),
        ("extends=minimal", "--set extends=minimal: ", "only in the file"),
        ("allow a[", "--allow a[: ", "no glob"),
    ];
    let project = Project::with(HARNESS);
    for (flag, start, cause) in cases {
        assert_says(&project.refusal(&[flag]), start, cause);
    }
    assert_says(&project.load(&["stages.answer.atempts=null"]).warnings[0], "--set stages.", "changes nothing");
    assert_says(&project.refusal(&["+wiki", "-wiki"]), "--with wiki", "contradict");
    project.write("harness.yaml", "agent: claude\nblocks:\n  wiki: {recal: 1}\n");
    assert_says(&project.refusal(&["+wiki"]), "harness.yaml:3: ", "recall");
}

#[test]
fn a_variable_that_is_used_needs_no_default() {
    let project = Project::with("agent: {kind: command, run: echo $PIPE_VAR_SAY}");
    assert_eq!(project.load(&["vars.say=hi"]).get("vars.say"), Some(json!("hi")));
    assert_says(&project.refusal(&["vars.sa=hi"]), "--set vars.sa=hi: ", "unknown variable");
}
