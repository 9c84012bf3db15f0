use serde_json::json;

use super::{Harness, Project, assert_says, last_sub_harness, registry};

fn holding(pipes: &str) -> String {
    format!("agent: claude\nblocks:\n  seed:\n    pipes: [{pipes}]\n")
}

#[test]
fn a_sub_harness_takes_what_it_does_not_name_and_thaws_by_itself() {
    let project = Project::with(&format!("vars: {{a: 1, b: 1}}\nlimits: {{cost: 2}}\n{}", holding("pipes/plan.yaml")));
    project
        .write("pipes/plan.yaml", "vars: {b: 2}\nstages: {answer: {prompt_file: ask.md}}")
        .write("pipes/ask.md", "plan");
    let (parent, plan) = (project.load(&[]), last_sub_harness());
    assert_eq!((plan.get("vars"), plan.spec.limits.cost), (Some(json!({"a": 1, "b": 2})), 2.0));
    assert_eq!((&plan.dir, plan.from_dir(), plan.blocks.len()), (&project.path("pipes"), parent.from_dir(), 0));
    assert_eq!(project.own_files(&parent), ["harness.lock", "harness.yaml", "pipes/ask.md", "pipes/plan.yaml"]);
    project.write("pipes/ask.md", "edited").write("pipes/plan.yaml", "broken: [");
    Harness::thaw(parent.freeze(), &parent.file, &registry()).unwrap();
    assert_eq!(last_sub_harness().freeze(), plan.freeze());
    for file in [&parent.file, &plan.file] {
        let alone = Harness::thaw(plan.freeze(), file, &registry()).unwrap();
        assert_eq!((&alone.file, alone.answer.template.source()), (&plan.file, "plan".into()));
    }
}

#[test]
fn a_sub_harness_may_be_built_in_or_inline() {
    for which in ["minimal", "{extends: minimal}", "{blocks: {wiki: {recall: 7}}}"] {
        let (parent, inner) = (Project::with(&holding(which)).load(&[]), last_sub_harness());
        assert_eq!((inner.get("blocks.wiki.recall"), &inner.dir), (Some(json!(7)), &parent.dir));
    }
}

#[test]
fn a_fault_in_a_sub_harness_names_its_own_line() {
    let project = Project::with(&holding("plan.yaml"));
    project.write("plan.yaml", "name: plan\nlimits: {rnu: 1}\n");
    assert_says(&project.refusal(&[]), "harness.yaml:4: ", "\nplan.yaml:2: limits.rnu");
    project.write("harness.yaml", holding("{name: a,\n      limits: {rnu: 1}}"));
    assert_says(&project.refusal(&[]), "harness.yaml:5: blocks.seed.pipes.0.limits.rnu", "`run`");
}

#[test]
fn cycles_depth_and_breadth_of_sub_harnesses_are_refused() {
    let project = Project::with(&holding("0.yaml"));
    assert_says(&project.write("0.yaml", holding("harness.yaml")).refusal(&[]), "harness.yaml:4", "cycle");
    assert_says(&project.write("0.yaml", "extends: harness.yaml").refusal(&[]), "harness.yaml:4", "cycle");
    for level in 0..12 {
        project.write(&format!("{level}.yaml"), holding(&format!("{}.yaml", level + 1)));
    }
    assert_says(&project.refusal(&[]), "harness.yaml:4", "limit of 8");
    project.write("0.yaml", holding(&"minimal,".repeat(300)));
    assert_says(&project.refusal(&[]), "harness.yaml:4", "limit of 256");
}
