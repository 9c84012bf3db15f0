use proptest::prelude::*;
use serde_json::Value;

use super::{Overrides, Project, registry};
use crate::config::yaml;
use crate::harness::Harness;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Values whose keys and texts are often ones that a harness gives a meaning.
fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "claude|off|1\\.10|[ -~é中\n]{0,12}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(KEY, inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

const KEY: &str = "agent|kind|blocks|wiki|custom|enabled|pipes|stages|answer|question|vars|env|workspace|allow|0";

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_value_reads_back_from_yaml_and_json_with_the_line_of_each_key(value in values()) {
        for text in [serde_yaml::to_string(&value).unwrap(), serde_json::to_string_pretty(&value).unwrap()] {
            prop_assert_eq!(&yaml::parse(&text, &|_| false).unwrap(), &value);
            for (key, _) in value.as_object().into_iter().flatten() {
                let (_, line) = yaml::line_of(&text, std::slice::from_ref(key)).unwrap();
                prop_assert!(text.lines().nth(line - 1).unwrap().contains(key));
            }
        }
    }

    #[test]
    fn any_text_is_read_or_refused_with_a_line_that_it_has(text in "([ \t\n:,\\-\\[\\]{}&*!|>'\"#?é]|a|<<|: |\n- ){0,30}") {
        if let Err(yaml::Syntax { line: Some(line), .. }) = yaml::parse(&text, &|_| false) {
            prop_assert!((1..=text.matches('\n').count() + 1).contains(&line));
        }
        prop_assert!(Overrides::parse_set(&["a=", &text].concat()).is_ok());
    }

    #[test]
    fn any_keys_and_flags_load_and_thaw_alike_or_are_refused_as_input(
        keys in prop::collection::btree_map(KEY, values(), 0..2),
        path in prop::collection::vec(KEY, 1..4),
        value in values(),
    ) {
        let mut keys = Value::from_iter(keys);
        keys.as_object_mut().unwrap().entry("agent").or_insert("claude".into());
        let project = Project::with(&keys.to_string());
        let overrides = Overrides { set: vec![(path.join("."), value)], allow: vec!["a".into()], ..Overrides::default() };
        match Harness::load(&project.path("harness.yaml"), &overrides, &registry()) {
            Ok(it) => prop_assert_eq!(Harness::thaw(it.freeze(), &it.file, &registry()).unwrap().effective(), it.effective()),
            Err(error) => prop_assert!(matches!(error, pipe_host::Error::Input(_))),
        }
    }
}
