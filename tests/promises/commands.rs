//! What the harness's own commands are given: variables, files, and a custom block's JSON.

use serde_json::json;

use crate::ledger;
use crate::rig::{FIX, GATE, Project};
use crate::shape::Shapes;

#[test]
fn what_commands_are_given_holds() {
    let variables = |whose| format!("env | grep -o '^PIPE_[A-Z_]*' | sed 's/^/{whose} gets /' >> $PROBE/variables");
    let blocks = json!({
        "gates": {"g2": [{"run": format!("{}; {GATE}", variables("a criterion"))}]},
        "custom": {"spy": {"run": "cat >> $PROBE/seams; echo >> $PROBE/seams"}},
    });
    let project = Project::new();
    project.harness(&format!("{}; {FIX}", variables("an agent")), json!({"vars": {"name": 1}, "blocks": blocks}));
    project.tasks([json!({"id": "t", "signal": "s"})]).pipe(&["run", "--tasks", "tasks.jsonl"]).exits(0);
    let mut seams = Shapes::default();
    for line in project.noted("seams").iter().filter(|line| !line.is_empty()) {
        let call: serde_json::Value = serde_json::from_str(line).unwrap();
        seams.add(format!("a custom block gets {}", call["seam"].as_str().unwrap()), &call);
    }
    // The test's own setting is inherited, and no promise.
    let variables = project.noted("variables").into_iter().filter(|line| !line.ends_with("PIPE_CACHE_DIR"));
    ledger::hold("commands", &variables.chain(seams.names()).collect());
}
