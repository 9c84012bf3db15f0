use super::{Project, assert_says};
use crate::config::ConfigError;

#[test]
fn a_mistyped_key_is_shown_with_its_file_line_and_nearest_name() {
    assert_eq!(
        Project::with("agent: claude\nblocks:\n  gatse:\n    g2: []\n").refusal(&[]),
        "harness.yaml:3: blocks.gatse: unknown block `gatse`; did you mean `gates`? \
         (known: wiki, gates, seed, custom)\n  3 | gatse:"
    );
}

#[test]
fn each_kind_of_fault_names_its_line_and_cause() {
    let cases = [
        ("notfy: x", 2, "did you mean `notify`"),
        ("notify: [x]", 2, "expected text, found a list"),
        ("wiki: true", 2, "move it under `blocks`"),
        ("agent: claude", 2, "the key `agent` is repeated"),
        ("vars:\n  a: 1\n  b: 2\n  a: 3", 5, "the key `a` is repeated"),
        ("version: 2\nnovelty: 1", 2, "needs a newer pipe"),
        ("stages:\n  answer:\n    attempts: many", 4, "expected a whole number from 0 to 4294967295, found the text"),
        ("stages:\n  answer:\n    attempts: 0", 4, "from 1 to 1000 attempts"),
        ("stages:\n  question:\n    attempts: 0", 4, "from 1 to 1000 attempts"),
        ("stages:\n  answer:\n    retry: restrat", 4, "did you mean `restart`"),
        ("stages:\n  answer:\n    output: ../x", 4, "leaves the workspace"),
        ("stages:\n  answer:\n    prompt: a\n    prompt_file: b", 5, "not both"),
        ("stages:\n  answer:\n    prompt_file: gone.md", 4, "cannot read gone.md: there is no such file"),
        ("stages:\n  answer:\n    prompt: '{{ questoin }}'", 4, "did you mean `question`"),
        ("stages:\n  answer:\n    prompt: '{{ question | shout }}'", 4, "unknown filter"),
        ("stages:\n  answer:\n    prompt: '{% if signal %}'", 4, "syntax error"),
        ("stages:\n  answer:\n    prompt: {{ question }}", 4, "put a template in quotes"),
        ("stages:\n  answer:\n    prompt: {{ question }} now", 4, "put a template in quotes"),
        ("vars: {style: a}\nstages: {answer: {prompt: '{{ vars.stlye }}'}}", 3, "did you mean `style`"),
        ("stages:\n  answer:\n    agent: cluade", 4, "did you mean `claude`"),
        ("stages:\n  answer:\n    agent: {kind: command}", 4, "the key `run` is missing"),
        ("stages: [a, b]", 2, "expected a map of keys, found a list"),
        ("limits:\n  run: soon", 3, "no length of time"),
        ("limits:\n  cost: -1", 3, "above 0"),
        ("limits:\n  cost: .nan", 3, "expected a number"),
        ("workspace:\n  protect:\n    - ok\n    - 'a[b'", 5, "no glob pattern"),
        ("workspace:\n  protect:\n    - **/x", 4, "starts with `*` in quotes"),
        ("workspace:\n  keep: [/etc]", 3, "leaves the workspace"),
        ("workspace:\n  from: gone", 3, "there is no folder `gone`"),
        ("workspace:\n  setup: ! grep x y", 3, "leading `!`"),
        ("workspace:\n\tfrom: none", 3, "has a tab"),
        ("limits:\n  run:\u{a0}5m\n  gate: 1m", 3, "no-break space"),
        ("limits:\u{a0}{run: 5m}", 2, "no-break space"),
        ("env:\n  A=B: x", 3, "letters, digits"),
        ("env:\n  A: [x]", 3, "expected text"),
        ("vars:\n  my-var: x", 3, "letters, digits"),
        ("vars:\n  a: 1\n  A: 2", 4, "PIPE_VAR_A"),
        ("secrets: ['$KEY']", 2, "letters, digits"),
        ("blocks:\n  wiki: 3", 3, "expected true, false or a map"),
        ("blocks:\n  wiki:\n    enabeld: no", 4, "did you mean `enabled`"),
        ("blocks:\n  wiki:\n    enabled: no\n    recal: 1", 5, "did you mean `recall`"),
        ("blocks:\n  gates:\n    g2:\n      - run: a\n      - rnu: b", 6, "blocks.gates.g2.1.rnu"),
        ("blocks:\n  gates:\n    g2:\n      - run: a\n      - pytest", 6, "expected a map of keys"),
        ("blocks:\n  custom:\n    wiki: true", 4, "another block has the name"),
        ("blocks:\n  custom:\n    a.b: true", 4, "letters and digits"),
        ("vars:\n  a: &a\n    recal: 1\nblocks:\n  wiki:\n    <<: *a", 4, "did you mean `recall`"),
        ("extends: minimla", 2, "did you mean `minimal`"),
        ("extends: gone.yaml", 2, "no such file"),
        ("extends: ./harness.yaml", 2, "cycle"),
        ("---\nname: b", 2, "more than one YAML document"),
    ];
    let project = Project::with("");
    let wrong = cases.iter().filter_map(|(keys, line, cause)| {
        let said = project.write("harness.yaml", format!("agent: claude\n{keys}\n")).refusal(&[]);
        let holds = said.starts_with(&format!("harness.yaml:{line}: ")) && said.contains(cause);
        (!holds).then(|| format!("{keys}\n{said}\n"))
    });
    assert_eq!(wrong.collect::<String>(), "");
}

#[test]
fn lines_are_found_in_json_that_yaml_cannot_read() {
    let json = "{\n\t\"agent\": \"claude\",\n\t\"name\": \"\\ud83d\\ude00\",\n\t\"limits\": {\n\t\t\"rnu\": 5\n\t}\n}";
    assert_says(&Project::with(json).refusal(&[]), "harness.yaml:5: ", "did you mean `run`");
    assert_says(&Project::with(&json.replace("name", "agent")).refusal(&[]), "harness.yaml:3: ", "repeated");
}

#[test]
fn a_fault_is_traced_to_the_file_whose_value_won() {
    let project = Project::with("extends: shared/base.yaml\nlimits:\n  gate: 1m\n");
    project.write("shared/base.yaml", "agent: claude\nlimits:\n  gate: never\n  run: never\n");
    assert_says(&project.refusal(&[]), "shared/base.yaml:4: limits.run", "4 | run: never");
    project.write("shared/base.yaml", "agent: claude\nextends: ../harness.yaml\n");
    assert_says(&project.refusal(&[]), "shared/base.yaml:2: ", "harness.yaml -> shared/base.yaml -> harness.yaml");
}

#[test]
fn a_fault_in_a_prompt_file_names_the_line_there() {
    let project = Project::with("agent: claude\nstages: {answer: {prompt_file: ask.md}}\n");
    project.write("ask.md", "The sginal:\n{{ sginal }}\n");
    assert_says(&project.refusal(&[]), "harness.yaml:2: ", "\nask.md:2: unknown name `sginal`; did you mean `signal`");
}

#[test]
fn a_fault_found_after_loading_is_located_too() {
    let harness = Project::with("agent: claude\n\nnotify: x\n").load(&[]);
    assert!(
        harness
            .locate(&ConfigError::at("notify", "no"))
            .to_string()
            .ends_with("harness.yaml:3: notify: no\n  3 | notify: x")
    );
}

#[test]
fn what_is_no_harness_is_refused_with_the_next_step() {
    let project = Project::with("");
    assert_says(&project.refusal(&[]), "harness.yaml: ", "needs an `agent`, one of command, claude");
    assert_says(&project.write("harness.yaml", "- a\n").refusal(&[]), "harness.yaml:1: ", "a map of keys");
    assert_says(&project.write("harness.yaml", b"a: 1\n\x1b[2J").refusal(&[]), "harness.yaml:2: ", "no text");
    assert!(!project.refusal(&[]).contains('\x1b'));
    std::fs::remove_file(project.path("harness.yaml")).unwrap();
    assert_says(&project.refusal(&[]), "there is no harness.yaml", "`pipe init`");
    assert_says(&project.write("harness.yml", "").refusal(&[]), "there is no harness.yaml", "-f harness.yml");
}

#[test]
fn sizes_past_the_limits_are_refused() {
    let levels = (1..40).map(|level| format!("  a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let wide = format!("vars:\n  a: &a {}\n  b: [{}]\n", "x".repeat(100_000), "*a,".repeat(1000));
    let cases = [
        (format!("vars:\n  a0: &a0 x\n{}", String::from_iter(levels)), "aliases expand"),
        (wide, "aliases expand"),
        ("vars: &a {b: *a}\n".into(), "nest deeper"),
        (format!("vars: {}", "[".repeat(500_000)), "nest deeper"),
        ("[".repeat(500_000), "nest deeper"),
        (format!("vars:\n{}x", "- ".repeat(1000)), "nest deeper"),
        ("#".repeat((1 << 20) + 1), "limit of 1 MiB"),
    ];
    for (text, cause) in cases {
        assert_says(&Project::with(&text).refusal(&[]), "harness.yaml:", cause);
    }
    let project = Project::with("extends: 0.yaml");
    for link in 0..20 {
        project.write(&format!("{link}.yaml"), format!("extends: {}.yaml", link + 1));
    }
    assert_says(&project.refusal(&[]), "14.yaml:1: ", "limit of 16");
}
