//! The harness file, and the small languages in it.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use pipe_engine::config::yaml;
use pipe_engine::criteria::scripts::{self, Script};
use pipe_engine::harness::{Harness, Overrides, Registry};
use pipe_engine::time::Span;
use pipe_host::files::RelPath;
use pipe_host::{Error, Result, text};
use serde_json::{Value, json};

use crate::{Target, files_in, parts, texts};

const FULL: &str = "\
version: 1
vars: &vars {style: terse, examples: 3}
env: {<<: *vars, RUST_LOG: warn}
agent: {kind: command, run: ./agent.sh}
workspace: {from: none, protect: ['tests/**'], sandbox: auto}
stages:
  question: {prompt: 'Ask: {{ signal }}', attempts: 2}
  answer:
    prompt: |
      {{ question }} {{ vars.style }}
limits: {attempt: 20m, run: 1h, cost: 10}
blocks:
  wiki: true
  constraints: {rules: [Be brief.], forbid: ['db/**'], max_changed_lines: 400}
  gates: {g1: [{matches: '\\?$'}], g2: [{run: sh test.sh, junit: out.xml}, {score: ./speed, better: lower}, {judge: Good?}]}
  human: {at: [g2]}
  composition: {pipes: {plan: {harness: {agent: {kind: command, run: plan}}, signal: '{{ question }}'}}}
  custom: {hints: {run: ./hints.sh}}
evolve: {objective: cost, settings: {stages.answer.attempts: [1, 3], vars.style: {values: [a, b], when: vars.examples}}}
schedules: [{do: evolve, every: 7d}]
";

pub fn load(text: &str) -> Result<Harness> {
    static REGISTRY: LazyLock<Arc<Registry>> = LazyLock::new(|| {
        let (blocks, agents, sections) = (pipe_blocks::kinds(), pipe_agents::kinds(), pipe_evolve::sections());
        Arc::new(Registry { refresh_instructions: None, blocks, agents, sections, builtin: &[] })
    });
    Harness::from_text(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("harness.yaml"), text, &REGISTRY)
}

/// A refusal blames the input and is safe to print. What is accepted comes back the same from the record.
fn must_be_sound(loaded: Result<Harness>) {
    match loaded {
        Ok(harness) => {
            let frozen = serde_json::from_str(&json!(harness.freeze()).to_string()).unwrap();
            let thawed = Harness::thaw(frozen, &harness.file, harness.registry()).unwrap();
            assert_eq!(thawed.effective(), harness.effective());
        }
        Err(error) => assert!(matches!(&error, Error::Input(said) if text::printable(said) == *said), "{error:?}"),
    }
}

fn harnesses() -> Vec<Vec<u8>> {
    let json = r#"{"agent": {"kind": "api", "model": "openai::m"}, "vars": {"a": [1.5, null, "\ud834\udd1e"]}}"#;
    [texts(&[FULL, json, "agent: claude\n"]), files_in("compositions", ".yaml")].concat()
}

pub const YAML: Target = Target {
    samples: harnesses,
    check: |input| {
        let text = text::decode(input);
        let is_a_line =
            |line: usize| (1..=text.split(['\n', '\u{85}', '\u{2028}', '\u{2029}']).count()).contains(&line);
        match yaml::parse(&text, &|path| path.len() == 3) {
            Err(syntax) => assert!(syntax.line.is_none_or(is_a_line), "{syntax:?}"),
            Ok(value) => {
                assert_eq!(yaml::parse_json(&value.to_string()).as_ref(), Ok(&value));
                let last = value.as_object().and_then(|keys| keys.keys().next_back());
                let found = last.and_then(|key| yaml::line_of(&text, &[key.clone(), "0".into()]));
                assert!(found.is_none_or(|(_, line)| is_a_line(line)), "{found:?}");
            }
        }
    },
};

pub const HARNESS: Target = Target { samples: harnesses, check: |input| must_be_sound(load(&text::decode(input))) };

pub const OVERRIDES: Target = Target {
    samples: || {
        texts(&[
            "stages.answer.attempts=5§blocks.gates.g2[1].better=higher§wiki",
            "blocks.gates.g2.3={run: 'true'}§vars.style=[a, b]§hints",
            "agent.kind=codex§agent.run=null§custom",
            "blocks.composition.pipes.plan.harness.agent=claude§blocks.human=false§history",
        ])
    },
    check: |input| {
        static BASE: LazyLock<Harness> = LazyLock::new(|| load(FULL).unwrap());
        let [first, second, block] = parts(input);
        let set = [first, second].iter().filter_map(|set| Overrides::parse_set(set).ok()).collect();
        let with = Vec::from_iter((!block.is_empty()).then_some(block));
        must_be_sound(BASE.with(&Overrides { set, with, ..Overrides::default() }));
    },
};

pub const TEMPLATE: Target = Target {
    samples: || {
        texts(&[
            "{{ question | upper | indent(2) }} {{ task.a.b | default('x') }} {{ (1 + attempt) * 2 ~ 'é' }}",
            "{% for n in range(3) if vars.a is defined %}{{ loop.index }}{% else %}{{ signal[1:] }}{% endfor %}",
            "{% macro m(a) %}{{ a | tojson }}{% endmacro %}{# no #}{%- set b = [{'c': -1}] -%}{{ m(b) }}",
        ])
    },
    check: |input| {
        let [prompt] = parts(input);
        let written = json!({"agent": "claude", "vars": {"a": 1}, "stages": {"answer": {"prompt": prompt}}});
        if let Ok(harness) = load(&written.to_string()) {
            let context = json!({"signal": "é", "question": "q", "attempt": 1, "vars": {"a": 1}, "task": {}});
            assert!(!matches!(harness.answer.template.render(&context), Err(Error::Machine(_))));
        }
    },
};

#[test]
fn a_template_that_loops_nests_or_grows_without_end_is_refused_and_the_next_one_works() {
    let prompt = |prompt: &str| load(&json!({"agent": "claude", "stages": {"answer": {"prompt": prompt}}}).to_string());
    let deep =
        "{% set n = namespace(x=[]) %}{% for _ in range(40000) %}{% set n.x = [[[[[[[[n.x]]]]]]]] %}{% endfor %}";
    let endless = [
        format!("{deep}{{{{ n.x }}}}"),
        "{% set n = namespace() %}{% set n.x = n %}{{ n }}".into(),
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(),
        "{% for _ in range(9999) %}{% for _ in range(9999) %}.{% endfor %}{% endfor %}".into(),
        "{{ [[1]] | tojson(indent=9999999999) }}".into(),
        "{{ 'x' * 9999999999 }}".into(),
        "{{ [signal] * 9999999999 }}".into(),
        "{{ 'a\\nb' | indent(9999999999) }}".into(),
        "{{ '%9999999999s' | format(signal) }}".into(),
        format!("{{{{ {}1 }}}}", "-".repeat(500_000)),
        format!("{}{{{{ signal signal }}}}", " .".repeat(40_000)),
    ];
    let fill = |source: &str| prompt(source)?.answer.template.render(&json!({"signal": "é"}));
    for source in endless {
        assert!(matches!(fill(&source), Err(Error::Input(_))), "{source:.100}");
        assert_eq!(fill("{{ signal | upper }}"), Ok("É".into()));
    }
    assert_eq!(fill(&format!("{{{{ 1{} }}}}", "+1".repeat(300))), Ok("301".into()));
}

pub const SCHEDULE: Target = Target {
    samples: || {
        texts(&["0 3 1 * *§Europe/Berlin", "*/5 0-23 L JAN-MAR 5#2§UTC", "@hourly", "0 0 15W * +MON§§7d", "§§2d"])
    },
    check: |input| {
        let [cron, zone, every] = parts(input).map(|part| if part.is_empty() { Value::Null } else { part.into() });
        let _either = (pipe_evolve::scheduler::SCHEDULES.validate)(
            &json!([{"do": "phoenix", "cron": cron, "zone": zone, "every": every}]),
        );
    },
};

pub const SPAN: Target = Target {
    samples: || texts(&["90s", "1h 30m", "7d", "86400", "0.25", "1d 500ms", "2 weeks", "1year"]),
    check: |input| {
        if let Ok(span) = Span::parse(&String::from_utf8_lossy(input)) {
            assert_eq!(Span::parse(&span.to_string()), Ok(span));
        }
    },
};

pub const SCRIPTS: Target = Target {
    samples: || {
        texts(&[
            "cd web && A=1 timeout 5 node --require x test.js > out; ./check.sh 'a;b' | python3 -m pytest",
            "if sh \"$PIPE_HARNESS_DIR/gate.sh\"; then (uv run python -W x a\\ b.py); fi",
        ])
    },
    check: |input| {
        for script in scripts::scripts(&String::from_utf8_lossy(input)) {
            if let Script::InWorkspace(path) = script {
                assert_eq!(RelPath::new(path.as_str()), Ok(path));
            }
        }
    },
};
