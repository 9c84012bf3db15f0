use proptest::prelude::*;
use serde_json::json;

use super::*;

fn saved(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<Task>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let inside = |error: Error| error.to_string().replace(&format!("{}/", folder.path().display()), "");
    read(&folder.path().join(name)).map_err(inside)
}

fn rows(name: &str, content: impl AsRef<[u8]>) -> Value {
    saved(name, content).unwrap().iter().map(Task::to_row).collect()
}

#[test]
fn all_formats_and_saved_forms_give_the_same_tasks() {
    let first = json!({"id": "7", "signal": "café, \"now\"\nplease", "files": {"a.py": "1.10"}, "split": "holdout", "area": "x"});
    let second = json!({"id": "12e3", "signal": "b; c", "area": "y"});
    let expected = json!([first, second]);
    let csv = "id,signal,files,split,area\n7,\"café, \"\"now\"\"\nplease\",\"{\"\"a.py\"\": \"\"1.10\"\"}\",holdout,x\n12e3,b; c,,,y\n";
    let excel = "sep=;\nMy tasks;;\n\n ID ;Signal;FILES;Split;Area;\n;;;;;\n\
        7;\"café, \"\"now\"\"\nplease\";{a.py: 1.10};Holdout;x;\n\n12e3;\"b; c\";;;y\n;;;;;\n";
    let yaml = "- id: 7\n  signal: \"café, \\\"now\\\"\\nplease\"\n  files: {./a.py: 1.10}\n  split: holdout\n  area: x\n\
        - {ID: 12e3, Signal: b; c, area: y, check: }\n";
    let forms = [
        ("t.jsonl", format!("{}\n\n# a note\n{second}", first.to_string().replace("\"7\"", "7.0"))),
        ("t.json", format!("{expected:#}")),
        ("t.json", format!("{first}\n{second}\n")),
        ("t.json", json!({"tasks": expected}).to_string()),
        ("t.YML", yaml.into()),
        ("t.csv", csv.into()),
        ("t.csv", csv.replace(", ", "_").replace([',', '_'], ", ")),
        ("t.csv", excel.into()),
        ("t.tsv", excel.replace(';', "\t").replace("b\t c", "b; c")),
    ];
    for (name, text) in forms {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(rows(name, &text), expected, "{text}");
        assert_eq!(rows("no-ending", &windows), expected, "{text}");
        assert_eq!(rows(name, Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))), expected);
    }
}

#[test]
fn stand_ins_give_the_signal_and_id_and_stay_fields() {
    let tasks = saved("t.jsonl", r#"{"task_id": "HumanEval/0", "input": "b", "prompt": " a\n"}"#).unwrap();
    assert_eq!((tasks[0].id.as_deref(), &*tasks[0].signal), (Some("HumanEval/0"), " a\n"));
    assert_eq!(Value::from(tasks[0].extra.clone()), json!({"task_id": "HumanEval/0", "input": "b", "prompt": " a\n"}));
    assert_eq!(saved("t.csv", "```csv\nsignal\na\n```\n").unwrap().len(), 1);
    assert_eq!(saved("t.csv", "Question\nwhat, then?\n").unwrap()[0].signal, "what, then?");
    assert_eq!(saved("t.csv", "Task ID,prompt,Entry Point\n007,a\n").unwrap()[0].visible()["entry_point"], "");
}

#[test]
fn allow_and_allow_green_are_read_from_every_format_and_not_stored_at_their_defaults() {
    let first = json!({"id": "1", "signal": "a", "allow_green": true, "allow": ["Makefile", "t/*.{c,h}"]});
    let expected = json!([first, {"id": "2", "signal": "b"}]);
    let forms = [
        ("t.json", expected.to_string()),
        (
            "t.yaml",
            "- {id: 1, signal: a, allow-green: yes, allow: [Makefile, 't/*.{c,h}']}\n- {id: 2, signal: b, allow: []}"
                .into(),
        ),
        ("t.csv", "id,signal,Allow Green,Allow\n1,a,TRUE,\"Makefile, t/*.{c,h}\"\n2,b,,\n".into()),
        ("t.csv", "id;signal;allow_green;allow\n1;a;1;['Makefile', 't/*.{c,h}']\n2;b;0;[]\n".into()),
    ];
    for (name, text) in forms {
        assert_eq!(rows(name, &text), expected, "{text}");
    }
    assert!(!serde_json::to_string(&Task::from_signal("a")).unwrap().contains("allow"));
}

#[test]
fn a_task_without_an_id_keeps_the_one_it_gets_through_reordering() {
    let ids = |name, text| Vec::from_iter(saved(name, text).unwrap().into_iter().filter_map(|task| task.id));
    let (before, after) = (ids("t.csv", "signal\na\nb\na\n"), ids("t.yaml", "- {signal: b, check: x}\n- signal: a\n"));
    assert_eq!(before, [after[1].clone(), after[0].clone(), format!("{}-2", after[1])]);
    assert_ne!(after[0], after[1]);
}

#[test]
fn each_broken_row_is_named_with_its_line_and_cause() {
    let cases = [
        ("t.jsonl", "{\"signal\": \"a\"}\n\n{\"signal\": \n", 3, "no valid JSON"),
        ("t.jsonl", "{\"signal\": \"a\"}\n[1]\n", 2, "a task is a map"),
        ("t.jsonl", "{\"signal\": \"a\", \"signal\": \"b\"}\n", 1, "repeated"),
        ("t.jsonl", "{\"signal\": \"a\", \"Signal\": \"b\"}\n", 1, "the same field"),
        (
            "t.jsonl",
            "{\"signal\":\"a\",\"id\":1}\n{\"signal\":\"b\",\"id\":\"1\"}",
            2,
            "the id `1`: task 2 here, and task 1 on line 1",
        ),
        ("t.json", "[\n{\"signal\": \"a\"},\n{\"sginal\": \"b\"}\n]", 3, "it has sginal"),
        ("t.json", "[\n{\"signal\": \"a\"},\n{\"signal\": \"b\",\n\"split\": \"later\"}]", 4, "search, holdout"),
        ("t.json", "[\n{\"signal\": \"a\"}\n{\"signal\": \"b\"}]", 3, "expected"),
        ("t.yaml", "- signal: a\n  files:\n    ok: x\n    ../up: x\n", 4, "leaves the workspace"),
        ("t.yaml", "- signal: a\n  hidden: {/etc/x: x}\n", 2, "leaves the workspace"),
        ("t.yaml", "- signal: a\n  files: {'..\\x': x}\n", 2, "leaves the workspace"),
        ("t.yaml", "- signal: a\n  files: {.git/hooks/x: x}\n", 2, "git's own folder"),
        ("t.yaml", "- signal: a\n  files: {a: x, a/b: y}\n", 2, "both a file and"),
        ("t.yaml", "- signal: a\n  files: {a: x, ./a: y}\n", 2, "named twice"),
        ("t.yaml", "- signal: a\n  chekc: x\n", 2, "did you mean `check`"),
        ("t.yaml", "- signal: a\n  base: --all\n", 2, "does not start with"),
        ("t.yaml", "- signal: a\n  id: \"a\\nb\"\n", 2, "one line"),
        ("t.yaml", "- signal: a\n- id: 2\n  signal: ' '\n", 3, "the signal is empty"),
        ("t.json", "[{\"signal\": \"a\",\n// note\n, \"id\": 1}]", 3, "key must be a string"),
        ("t.csv", "signal,allow_green\na,maybe\n", 2, "true or false"),
        ("t.yaml", "- signal: a\n  allow: ../up\n", 2, "leaves the workspace"),
        ("t.yaml", "- signal: [a]\n", 1, "expected text"),
        ("t.csv", "id,text\n1,a\n", 1, "no column is named `signal`"),
        ("t.csv", "kind,text\nquestion,a\nquestion,b\n", 1, "no column is named `signal`"),
        ("t.yaml", "```yaml\n- signal: a\n```\n", 1, "Markdown fence"),
        ("t.csv", "signal,Signal\na,b\n", 1, "two columns"),
        ("t.csv", "id,signal\n1,\"a\nb\"\n\n2,c,d\n", 5, "3 cells for 2 columns"),
        ("t.csv", "id,signal\n1,\"a\n2,b\n", 2, "never closed"),
        ("t.csv", "id,signal\n1,\"a\" b\n", 2, "follows a closing quote"),
        ("t.csv", "signal,files\na,b\n", 2, "expected a JSON map"),
        ("t.csv", "signal,group,split\na,g,search\nb,g,holdout\n", 3, "differ in `split`"),
    ];
    for (name, text, line, cause) in cases {
        let said = saved(name, text).unwrap_err();
        assert!(said.starts_with(&format!("{name}:{line}: ")) && said.contains(cause), "{text}\n{said}");
    }
}

#[test]
fn empty_binary_and_oversized_input_is_refused() {
    for (name, text) in [("t.jsonl", "\n"), ("t.json", "[]"), ("t.csv", "signal\n"), ("t.yaml", "# none\n")] {
        assert_eq!(saved(name, text), Err(format!("{name}: there are no tasks in it")));
    }
    assert!(saved("t.xlsx", b"PK\x03\x04\0").unwrap_err().contains("no text file"));
    assert!(saved("t.csv", format!("signal\n{}", "a\n".repeat(100_001))).unwrap_err().contains("limit of 100000"));
    assert!(saved("t.json", "[".repeat(100_000)).unwrap_err().contains("nest deeper"));
    assert!(read_signal(std::io::repeat(b'x')).unwrap_err().to_string().contains("limit of 8 MiB"));
    assert!(read_signal(&b" \n"[..]).unwrap_err().to_string().contains("empty"));
    assert_eq!(read_signal("\u{feff}a\r\nb".as_bytes()).unwrap(), "a\nb");
}

#[test]
fn a_long_list_is_refused_in_every_format_before_it_fills_the_memory() {
    let list = |items: usize| format!("[{}0]", "0,".repeat(items));
    let cases = [
        ("t.jsonl", format!(r#"{{"signal": "a", "x": {}}}"#, list(100_000)), "limit of 100000 values"),
        ("t.json", list(2_000_000), "limit of 2000000 values"),
        ("t.yaml", format!("- signal: a\n  x: {}", list(2_000_000)), "up to 2000000 keys"),
        ("t.csv", format!("id,signal\n1,a{}", ",".repeat(2_000_001)), "limit of 2000000 values"),
        ("t.csv", format!("signal,allow\na,{}", "a;".repeat(40_000)), "64 KiB of globs"),
    ];
    for (name, text, cause) in cases {
        let said = saved(name, text).unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn another_encoding_is_refused_with_its_line_and_the_remedy() {
    assert_eq!(
        saved("t.csv", b"signal\na\ncaf\xe9\n"),
        Err("t.csv: line 3 is not valid UTF-8; save the file as UTF-8".into())
    );
    assert!(read_signal(&b"caf\xc3\xa9\n\xff"[..]).unwrap_err().to_string().contains("line 2 is not valid UTF-8"));
}

fn tasks() -> impl Strategy<Value = Vec<Task>> {
    let text = || "[a-z\"{][ -~é中\n\t]{0,20}";
    let files =
        prop::collection::btree_map("(src/)?[a-z]{1,3}\\.py".prop_map(|it| RelPath::new(&it).unwrap()), text(), 0..3);
    let split = prop::option::of(prop_oneof![Just(Split::Search), Just(Split::Holdout)]);
    let task =
        (text(), files, prop::option::of(text()), split, text()).prop_map(|(signal, files, check, split, note)| Task {
            signal,
            hidden: files.clone(),
            files,
            check,
            split,
            extra: Map::from_iter([("note".into(), note.into())]),
            ..Task::default()
        });
    let named = |(task, id): (Task, usize)| Task { id: Some(id.to_string()), ..task };
    prop::collection::vec(task, 1..4).prop_map(move |tasks| tasks.into_iter().zip(0..).map(named).collect())
}

fn as_csv(rows: &[Value], separator: u8) -> String {
    let names = ["id", "signal", "files", "check", "hidden", "split", "note"];
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
    writer.write_record(names).unwrap();
    for row in rows {
        writer.write_record(names.map(|name| row.get(name).map(cell).unwrap_or_default())).unwrap();
    }
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn tasks_read_back_from_every_format(tasks in tasks(), separator in prop::sample::select(&b",;\t"[..])) {
        let rows: Vec<Value> = tasks.iter().map(Task::to_row).collect();
        let lines = Vec::from_iter(rows.iter().map(Value::to_string)).join("\n");
        let forms = [
            ("jsonl", lines),
            ("json", serde_json::to_string_pretty(&rows).unwrap()),
            ("yaml", serde_yaml::to_string(&rows).unwrap()),
            ("csv", as_csv(&rows, separator)),
        ];
        for (ending, text) in forms {
            prop_assert_eq!(&file::parse(&text, ending).unwrap(), &tasks, "{}", text);
            prop_assert_eq!(&file::parse(&text, "").unwrap(), &tasks, "{}", text);
        }
    }

    #[test]
    fn any_text_gives_named_tasks_or_a_line_that_it_has(text in "([ \t\n:,;\\[\\]{}\"é]|signal|id|files|\n- |: |\n){0,24}") {
        for ending in ["", "jsonl", "json", "yaml", "csv"] {
            match file::parse(&text, ending) {
                Ok(tasks) => prop_assert!(tasks.iter().all(|task| task.id.is_some() && !task.signal.trim().is_empty())),
                Err(syntax) => prop_assert!(syntax.line.unwrap_or(1) <= text.matches('\n').count() + 1),
            }
        }
    }
}

#[test]
fn numbers_that_would_lose_digits_stay_as_typed_and_comments_are_skipped() {
    let json = r#"{"signal": "a // b", /* x */ "v": 3.10, "n": 123456789012345678901234, "k": [0.5, 1e-05, 7, 3.0]}"#;
    let yaml = "- {signal: a // b, v: 3.10, n: 123456789012345678901234, k: [0.5, 1.0e-05, 7, 3.0]}";
    for (name, text) in [
        ("t.json", &*format!("// Mine\n[{json}]")),
        ("t.json", &format!("[{json}, // x\n]")),
        ("t.jsonl", &format!("{json}\n\n# x")),
        ("t.yaml", yaml),
    ] {
        let task = saved(name, text).unwrap().remove(0);
        let expected = serde_json::json!({"v": "3.10", "n": "123456789012345678901234", "k": [0.5, 1e-5, 7, 3.0]});
        assert_eq!((&*task.signal, task.extra.into()), ("a // b", expected), "{name}");
    }
}

#[test]
fn an_issue_is_a_task_and_a_number_that_repeats_is_no_id() {
    let issue = r#"[{"number": 7, "title": "T", "body": "B\r\nC", "comments": [{"body": "D"}], "split": "test"}]"#;
    let task = saved("t.json", issue).unwrap().remove(0);
    assert_eq!((task.id.as_deref(), &*task.signal), (Some("7"), "T\n\nB\nC\n\nA comment:\nD"));
    assert_eq!(task.split, Some(super::Split::Holdout));
    assert_eq!(saved("t.csv", "Number,Title\n7.0,T\n").unwrap()[0].id.as_deref(), Some("7"));
    assert_ne!(saved("t.csv", "number,signal\n7,a\n7,b\n").unwrap()[0].id.as_deref(), Some("7"));
    assert!(saved("t.json", r#"{"signal": "a", "base": "x", "base_commit": "y"}"#).is_err());
}
