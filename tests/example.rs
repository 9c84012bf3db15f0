//! `pipe example`.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod rig;

use std::collections::BTreeSet;
use std::path::Path;

use rig::Project;

#[test]
fn each_example_of_the_repository_comes_out_whole_and_valid() {
    let (project, examples) = (Project::empty(), Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"));
    let listed = project.pipe(&["example", "--json"]).exits(0).lines();
    let names = BTreeSet::from_iter(listed.iter().map(|line| line["name"].as_str().unwrap().to_owned()));
    assert_eq!(names, examples.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect());
    for name in &names {
        let said = project.pipe(&["example", &name.to_uppercase()]).exits(0).out;
        let mut compare = project.command("diff");
        let compared =
            compare.args(["-r", "-x", ".pipe", "-x", "__pycache__", name]).arg(examples.join(name)).output().unwrap();
        assert!(compared.status.success(), "{}", String::from_utf8_lossy(&compared.stdout));
        assert!(project.read(&format!("{name}/README.md")).contains(said.lines().last().unwrap().trim()), "{said}");
        project.pipe(&["-C", name, "check"]).exits(0);
    }
}

#[test]
fn a_copy_links_to_its_own_files_and_names_the_manuals_pages() {
    let project = Project::empty();
    for line in project.pipe(&["example", "--json"]).exits(0).lines() {
        let name = line["name"].as_str().unwrap();
        project.pipe(&["example", name]).exits(0);
        for rest in project.read(&format!("{name}/README.md")).split("](").skip(1) {
            assert!(!rest.starts_with(".."), "{name}: {rest}");
        }
    }
    let opening = "from [its Seed](SEED.md) by the default local model (`docs/local-model.md` in pipe's repository).";
    assert!(project.read("phoenix/README.md").contains(opening));
}

#[test]
fn an_example_takes_an_empty_folder_and_overwrites_nothing() {
    let project = Project::empty();
    project.pipe(&["example", "sql", "."]).exits(0);
    project.write("harness.yaml", "mine");
    for taken in [".", "harness.yaml"] {
        assert!(project.pipe(&["example", "bugfix", taken]).exits(2).err.contains("left as it is"));
    }
    assert!(project.pipe(&["example", "bugfx"]).exits(2).err.contains("did you mean `bugfix`"));
    assert_eq!(project.read("harness.yaml"), "mine");
}
