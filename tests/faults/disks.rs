//! A full disk and a read-only folder: a clear error, no verdict, and nothing lost.

use std::cell::OnceCell;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::mounts::{Mount, with_own_mounts};
use crate::rig::{FIX, GATE, Project, Ran};
use crate::scenes::{self, Scene};
use crate::state::{Outcome, Wreck};
use crate::tracer;

const FULL: [&str; 2] = ["no space left", "disk is full"];
const READ_ONLY: [&str; 1] = ["read-only"];
const READERS: [&[&str]; 9] = [
    &["runs"],
    &["show", "last"],
    &["diff", "last"],
    &["check"],
    &["status"],
    &["report"],
    &["failures"],
    &["trace", "inspect", "last"],
    &["trace", "export", "last", "--format", "atif"],
];

fn ran(command: &mut Command) -> Ran {
    let done = command.output().unwrap();
    let [out, err] = [done.stdout, done.stderr].map(|printed| String::from_utf8(printed).unwrap());
    Ran { code: done.status.code().unwrap(), out, err }
}

#[track_caller]
fn must_name(ran: &Ran, causes: &[&str], place: &Path) {
    let names = |line: &str| {
        line.contains(place.to_str().unwrap()) && causes.iter().any(|cause| line.to_lowercase().contains(cause))
    };
    assert!(ran.code == 3 && ran.out.lines().chain(ran.err.lines()).any(names), "{ran:#?}");
}

/// Goes on as the message says: a single run that ended in an error is resumed by its name.
fn must_recover(scene: &Scene, ran: &Ran) {
    let is_named = ran.out.contains("next: pipe resume");
    scene.must_recover(if is_named { &["resume", "last"] } else { &["resume"] }, &[Wreck::of(&scene.project, None)]);
}

/// The disk under `folder` fills up at seeded moments of each command.
fn fill_during(shares: &[(scenes::Script, usize)], folder: &str) {
    let (mut random, mut refusals) = (ChaCha8Rng::seed_from_u64(1), 0);
    for (script, times) in shares {
        let scene = script.rehearse();
        let place = scene.project.top.join(folder);
        let disk = Mount::small(&place);
        for stretch in 0..*times {
            let moment = 1 + (stretch * scene.moments + random.random_range(0..scene.moments)) / times;
            println!("filling {folder} at moment {moment} of {}", script.name);
            scene.reset();
            let ballast = OnceCell::new();
            let ran = tracer::run(&scene.project, scene.command, moment, |_| ballast.set(disk.fill()).unwrap()).ran;
            drop(ballast);
            if ran.code != scene.code {
                must_name(&ran, &FULL, &place);
                refusals += 1;
            }
            must_recover(&scene, &ran);
        }
    }
    let fills: usize = shares.iter().map(|(_, times)| times).sum();
    println!("{refusals} of {fills} commands met the full disk");
    assert!(refusals >= fills / 3);
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn the_disk_of_the_project_can_fill_at_any_moment() {
    use scenes::{APPLY, APPROVE, PROMOTE, ROLLBACK, RUN, STUDY, WIDE_BATCH};
    let shares = [(RUN, 10), (WIDE_BATCH, 4), (STUDY, 4), (APPLY, 10), (PROMOTE, 12), (ROLLBACK, 6), (APPROVE, 4)];
    with_own_mounts(|| fill_during(&shares, "project"));
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn the_disk_of_the_workspaces_can_fill_at_any_moment() {
    use scenes::{PIPES, RUN, STUDY, WIDE_BATCH};
    with_own_mounts(|| fill_during(&[(RUN, 10), (PIPES, 4), (WIDE_BATCH, 6), (STUDY, 4)], "cache"));
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn a_command_that_runs_out_of_room_is_not_judged_by_that() {
    with_own_mounts(|| {
        let hogs = [
            "cat /dev/zero > $TMPDIR/big 2>&-",
            "cat /dev/zero > $TMPDIR/big; rm $TMPDIR/big",
            "n=0; while true > $TMPDIR/$n; do n=$((n + 1)); done 2>&-",
        ];
        for (hog, (stage, attempt)) in
            hogs.iter().flat_map(|hog| [("agent", 1), ("gate", 0), ("gate", 1)].map(|at| (hog, at)))
        {
            let project = Project::new();
            let once = |own: &str| {
                format!("if test {own}$PIPE_ATTEMPT = {stage}{attempt} && mkdir $PROBE/once; then {hog}; exit 1; fi")
            };
            let gate = json!({"blocks": {"gates": {"g2": [{"run": format!("{}; {GATE}", once("gate"))}]}}});
            project.harness(&format!("{}; {FIX}", once("agent")), gate);
            let (cache, _disk) = (project.top.join("cache"), Mount::small(&project.top.join("cache")));
            must_name(&project.pipe(&["run", "x"]), &FULL, &cache);
            project.pipe(&["gc"]).exits(0);
            assert_eq!(project.pipe(&["resume", "last", "--json"]).exits(0).one()["attempts"], 1, "{hog} in {stage}");
        }
    });
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn a_gate_that_only_speaks_of_a_full_disk_has_failed() {
    with_own_mounts(|| {
        let project = Project::new();
        let _disk = Mount::large(&project.top.join("cache"));
        project.harness(FIX, json!({"blocks": {"gates": {"g2": [{"run": "echo No space left on device; false"}]}}}));
        assert_eq!(project.run(&[], 1)["status"], "rejected");
    });
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn a_read_only_folder_is_named_and_nothing_is_lost() {
    use scenes::{APPLY, APPROVE, BATCH, PROMOTE, ROLLBACK, RUN, STUDY};
    with_own_mounts(|| {
        let cases: [(_, &[&str]); 7] = [
            (RUN, &["project", "cache", "project/gone"]),
            (BATCH, &["cache"]),
            (STUDY, &["cache"]),
            (APPLY, &["project", "project/.pipe", "project/gone", "project/swap"]),
            (APPROVE, &["project/.pipe", "project/gone"]),
            (PROMOTE, &["project", "project/.pipe"]),
            (ROLLBACK, &["project/.pipe"]),
        ];
        for (script, folders) in cases {
            let scene = script.rehearse();
            for place in folders.iter().map(|folder| scene.project.top.join(folder)) {
                println!("{} with {} read-only", script.name, place.display());
                scene.reset();
                let ran = (Mount::read_only(&place), scene.project.pipe(scene.command)).1;
                must_name(&ran, &READ_ONLY, &place);
                must_recover(&scene, &ran);
            }
        }
    });
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn a_lock_file_that_cannot_be_written_leaves_the_record_as_it_was() {
    with_own_mounts(|| {
        for script in [scenes::PROMOTE, scenes::ROLLBACK] {
            let scene = script.rehearse();
            let Project { dir, top, .. } = &scene.project;
            scene.reset();
            std::fs::rename(dir.join(".pipe"), top.join("state")).unwrap();
            std::os::unix::fs::symlink(top.join("state"), dir.join(".pipe")).unwrap();
            let mount = Mount::read_only(dir);
            must_name(&scene.project.pipe(scene.command), &READ_ONLY, &dir.join("harness.lock"));
            drop(mount);
            scene.project.pipe(&["resume"]).exits(0);
            Outcome::of(&scene.project).must_be(&scene.before);
        }
    });
}

#[test]
#[ignore = "mounts file systems: .ci/faults.sh runs it"]
fn a_record_that_cannot_be_written_can_be_read() {
    with_own_mounts(|| {
        let scene = scenes::RUN.rehearse();
        let (project, disk) = (&scene.project, Mount::small(&scene.project.dir));
        let read = |how: &str, status: &str| {
            READERS
                .iter()
                .for_each(|reader| assert_eq!(project.pipe(reader).code, 0, "{how}: {:?}", project.pipe(reader)));
            assert_eq!(project.pipe(&["runs", "--json"]).one()["status"], status, "{how}");
        };
        // After a kill, the latest writes are in the log beside the database.
        for (moment, status) in [(0, "verified"), (scene.moments * 2 / 3, "interrupted")] {
            scene.reset();
            tracer::run(project, scene.command, moment, tracer::kill);
            let mount = Mount::read_only(&project.dir.join(".pipe"));
            read("read-only", status);
            drop(mount);
            let ballast = disk.fill();
            read("full", status);
            // Removing a content that nothing names is a write, so the workspaces go first.
            let workspaces = || std::fs::read_dir(project.top.join("cache/slots")).into_iter().flatten().count();
            assert!(workspaces() > 0);
            let freed = project.pipe(&["gc"]);
            if freed.code != 0 {
                must_name(&freed, &FULL, &project.dir);
            }
            assert_eq!(workspaces(), 0);
            drop(ballast);
            scene.must_recover(&["resume"], &[]);
        }
    });
}

#[test]
#[ignore = "makes a user namespace: .ci/faults.sh runs it"]
fn a_project_that_the_user_may_not_write_is_named_and_can_be_read() {
    let scene = scenes::APPLY.rehearse();
    let project = &scene.project;
    let chmod = |mode| assert!(project.command("chmod").args(["-R", mode, "."]).status().unwrap().success());
    // With no user mapped, not even root is let past the permissions.
    let pipe = |args: &[&str]| ran(project.command("unshare").args(["--user", env!("CARGO_BIN_EXE_pipe")]).args(args));
    scene.reset();
    chmod("a-w");
    let (written, read) = ([pipe(scene.command), pipe(&["run", "x"])], READERS.map(pipe));
    chmod("u+w");
    written.iter().for_each(|ran| must_name(ran, &["permission denied"], &project.dir));
    read.into_iter().for_each(|ran| drop(ran.exits(0)));
    scene.must_recover(&["resume"], &[]);
}

#[test]
fn a_full_standard_output_is_an_error_that_loses_no_work() {
    for script in [scenes::RUN, scenes::WIDE_BATCH, scenes::APPLY] {
        let scene = script.rehearse();
        scene.reset();
        let mut pipe = scene.project.command(env!("CARGO_BIN_EXE_pipe"));
        let ran = ran(pipe.args(scene.command).stdout(File::create("/dev/full").unwrap()));
        must_name(&ran, &FULL, Path::new("standard output"));
        must_recover(&scene, &ran);
    }
}
