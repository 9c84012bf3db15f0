//! Folders that are deleted or moved while a run uses them, folders that others could read, and a huge file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::rig::{BROKEN, FIX, FIXED, GATE, Project, until};

/// Notes its folder, and waits until the test has done its worst.
const HOLD: &str = "pwd > \"$PROBE/in\"; until test -e \"$PROBE/go\"; do sleep 0.05; done";

/// The exit code of `pipe run --apply`, with `mishap` happening while a command holds.
fn run_through(project: &Project, mishap: impl FnOnce(&str)) -> Option<i32> {
    let mut run = project.start(&["run", "add is wrong", "--apply"]);
    until("the command", || !project.noted("in").is_empty());
    mishap(&project.noted("in")[0]);
    fs::write(project.probe.join("go"), "").unwrap();
    run.0.wait().unwrap().code()
}

#[test]
fn whatever_is_deleted_under_an_agent_or_a_gate_the_run_ends_in_an_error() {
    for holder in ["agent", "gate"] {
        for what in ["cache", "project/.pipe", "the workspace"] {
            let project = Project::new();
            let gate = json!({"blocks": {"gates": {"g2": [{"run": format!("{GATE} && {{ {HOLD}; }}")}]}}});
            if holder == "agent" {
                project.harness(&format!("{FIX}; {HOLD}"), json!({}));
            } else {
                project.harness(FIX, gate);
            }
            let doomed = |root: &str| project.top.join(if what == "the workspace" { root } else { what });
            let code = run_through(&project, |root| fs::remove_dir_all(doomed(root)).unwrap());
            assert_eq!((code, project.read("add.sh").as_str()), (Some(3), BROKEN), "{what} under the {holder}");
            assert_eq!(project.git(&["status", "--porcelain"]), "?? harness.yaml\n");
        }
    }
}

#[test]
fn a_run_in_a_project_that_is_moved_resumes_there_and_pays_the_agent_once() {
    let mut project = Project::new();
    let agent = format!("echo called >> \"$PROBE/calls\"; {HOLD}; {FIX}; head -c 400000 /dev/zero > large");
    project.harness(&agent, json!({}));
    let (old, new) = (project.dir.clone(), project.top.join("elsewhere"));
    assert_eq!(run_through(&project, |_| fs::rename(&old, &new).unwrap()), Some(3));
    project.dir = new;
    project.pipe(&["resume", "last"]).exits(0);
    assert_eq!((project.read("add.sh").as_str(), project.read("large").len()), (FIXED, 400_000));
    assert_eq!((project.noted("calls").len(), old.exists()), (1, false));
}

#[test]
fn the_record_and_the_cache_are_private_and_a_folder_with_other_uses_is_left_alone() {
    let project = Project::new();
    project.harness(FIX, json!({})).run(&[], 0);
    let folders = ["project/.pipe", "cache", "cache/slots", "cache/templates"].map(|name| project.top.join(name));
    let open_and_run = || {
        folders.iter().for_each(|folder| fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap());
        project.run(&[], 0);
        folders.each_ref().map(|folder| folder.metadata().unwrap().permissions().mode() & 0o777)
    };
    assert_eq!(open_and_run(), [0o700; 4]);
    project.write("../cache/something-else", "");
    assert_eq!(open_and_run(), [0o700, 0o755, 0o700, 0o700]);
}

/// The store refuses to hand out a content of this size whole.
#[test]
fn a_huge_file_is_removed_with_no_part_of_pipe_reading_it_whole() {
    let project = Project::new();
    fs::File::create(project.dir.join("huge")).unwrap().set_len(257 << 20).unwrap();
    let limits = json!({"max_changed_lines": 10, "forbid_patterns": ["TODO"]});
    project.harness(&format!("{FIX}; rm huge"), json!({"blocks": {"constraints": limits, "wiki": true}}));
    assert_eq!(project.run(&[], 0)["changed"], Value::from(["add.sh", "huge"]));
    assert!(project.pipe(&["diff", "last"]).exits(0).out.contains("deleted file mode"));
    project.pipe(&["report", "--html", "../report.html"]).exits(0);
    project.pipe(&["apply", "last"]).exits(0);
    assert!(!project.dir.join("huge").exists());
}
