//! Exports, checked by the code of those who define the formats.

use serde_json::{Value, json};

use crate::files::FOREIGN;
use crate::rig::{FIDDLE, FIX, Project, id};
use crate::trial::{Mock, done, shell};
use crate::{column, with_api};

fn python(project: &Project, args: &[&str]) -> std::process::Output {
    let program = std::env::var_os("PIPE_TEST_TRACE_PYTHON").expect(".ci/traces.sh sets PIPE_TEST_TRACE_PYTHON");
    project.command(program).arg("-B").args(args).output().unwrap()
}

/// The names of traces of every kind, a failed run with tool calls first.
fn traces(project: &Project) -> Vec<String> {
    let mock = Mock::start(&json!([shell("exit 3"), shell(FIDDLE), done()]), "");
    with_api(project, &mock);
    let with_tools = project.run(&[], 1);
    let plan = json!({"agent": {"kind": "command", "run": "echo plan"}});
    let judge = json!({"judge": "Is it clear?", "agent": {"kind": "command", "run": "echo PASS"}});
    let blocks = json!({"gates": {"g1": [judge]}, "composition": {"pipes": {"plan": {"harness": "plan.yaml"}}}});
    let nested = project.write("plan.yaml", plan.to_string()).harness(FIX, json!({"blocks": blocks})).run(&[], 0);
    let broken = project.harness(FIX, json!({"workspace": {"setup": "false"}})).run(&[], 3);
    let v2 = project.write("v1.json", FOREIGN).export("v1.json", "atif2");
    // As another tool would have written it.
    project.write("v2.jsonl", v2.replace("urn:pipe-harness:atif-v1", "com.example"));
    let streams = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/agents/tests/presets/streams")).unwrap();
    let streams = streams.map(|entry| entry.unwrap().path().display().to_string()).filter(|it| it.contains("success"));
    [id(&with_tools), id(&nested), id(&broken), "v1.json", "v2.jsonl"]
        .map(String::from)
        .into_iter()
        .chain(streams)
        .collect()
}

#[test]
#[ignore = "needs Harbor: .ci/traces.sh"]
fn harbors_validator_takes_every_atif_export() {
    let project = Project::new();
    let validate =
        |text: String| python(project.write("t.json", text), &["-m", "harbor.utils.trajectory_validator", "t.json"]);
    for name in traces(&project) {
        let done = validate(project.export(&name, "atif"));
        assert!(done.status.success(), "{name}: {done:?}");
    }
    assert!(!validate(FOREIGN.replace("\"step_id\": 3", "\"step_id\": 5")).status.success());
}

#[test]
#[ignore = "needs opentelemetry-proto: .ci/traces.sh"]
fn opentelemetrys_definitions_take_every_otlp_export() {
    let project = Project::new();
    let decode = |text: String| {
        python(project.write("t.json", text), &[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/trace/otlp.py"), "t.json"])
    };
    let decoded = traces(&project).into_iter().map(|name| {
        let done = decode(project.export(&name, "otlp"));
        assert!(done.status.success(), "{name}: {}", String::from_utf8_lossy(&done.stderr));
        serde_json::from_slice(&done.stdout).unwrap()
    });
    let spans = &decoded.collect::<Vec<Value>>()[0];
    let (chat, tool) = ("chat mock-1", "execute_tool bash");
    assert_eq!(column(spans, "name"), json!(["invoke_agent pipe", chat, tool, chat, tool, chat, "gate g2"]));
    assert_eq!(column(spans, "failed"), json!([true, false, true, false, false, false, true]));
    assert!(
        spans[0]["gen_ai.provider.name"] == "anthropic" && spans[0]["gen_ai.usage.input_tokens"].as_u64() > Some(0)
    );
    assert!(!decode(project.export("v1.json", "otlp").replace("stringValue", "textValue")).status.success());
}
