//! The Rust library, and the two blocks that docs/extending.md shows.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

#[path = "library/changelog.rs"]
mod changelog;
mod rig;

use pipe_harness::{Artifact, Block, BlockError, Brief, Error, Harness, Run, Status, Verdict};
use serde_json::{Value, json};

use rig::{BROKEN, FIX, FIXED, Project};

const PAGE: &str = include_str!("../docs/extending.md");
const INSIDE: &str = "TEST_IS_INSIDE_ITS_PROJECT";

/// The page's first listing in a language.
fn listing(language: &str) -> &'static str {
    PAGE.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

/// A project whose agent writes a changelog only when it has been both asked and reminded.
fn forgetful(keys: Value) -> Project {
    let project = Project::new();
    project
        .harness(&format!("{FIX}; case $(cat) in *'Add a line'*'no new line'*) echo sums > CHANGELOG.md;; esac"), keys);
    project
}

/// The library takes its folder and environment from its process. So the present test is started again in a project
/// that `prepare` makes, and only there does it run `program`.
fn inside(prepare: impl FnOnce() -> Project, program: impl FnOnce()) -> Option<(Project, String)> {
    if std::env::var_os(INSIDE).is_some() {
        program();
        return None;
    }
    let (project, test) = (prepare(), std::thread::current());
    let mut again = project.command(std::env::current_exe().unwrap());
    let done = again.args(["--exact", test.name().unwrap(), "--nocapture"]).env(INSIDE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
    assert!(done.status.success() && printed.contains("1 passed"), "{printed}");
    Some((project, printed))
}

#[test]
#[ignore = "needs python3"]
fn the_block_that_the_page_shows_as_a_command_works() {
    let project = forgetful(serde_yaml::from_str(listing("yaml")).unwrap());
    let run = project.write("changelog.py", listing("python")).run(&[], 0);
    assert_eq!((&run["attempts"], &run["changed"]), (&json!(2), &json!(["CHANGELOG.md", "add.sh"])));
    assert_eq!(project.run(&["--without", "changelog"], 0)["changed"], json!(["add.sh"]));
}

#[test]
fn the_program_that_the_page_shows_works_and_the_command_reads_its_run() {
    assert_eq!(listing("rust"), include_str!("library/changelog.rs"));
    let Some((project, printed)) = inside(|| forgetful(json!({})), || changelog::main().unwrap()) else { return };
    assert!(printed.contains("add() subtracts: Verified after 2 attempts"), "{printed}");
    assert_eq!([project.read("add.sh"), project.read("CHANGELOG.md")], [FIXED, "sums\n"]);
    assert_eq!(project.show(&json!({"id": "last"}))["blocks"], json!(["gates", "changelog"]));
    assert!(project.pipe(&["diff", "last"]).exits(0).out.contains("+sums"));
}

/// Fails at the seam that it names.
struct Faulty(&'static str);

impl Block for Faulty {
    fn brief(&self, _: &Brief<'_>) -> Result<Option<String>, BlockError> {
        if self.0 == "brief" { Err("no luck".into()) } else { Ok(None) }
    }

    fn check(&self, _: &Artifact<'_>) -> Result<Verdict, BlockError> {
        assert_ne!(self.0, "check");
        Ok(Verdict::Pass)
    }

    fn learn(&self, _: &str, _: &Run) -> Result<(), BlockError> {
        if self.0 == "learn" { Err("no luck".into()) } else { Ok(()) }
    }
}

#[test]
fn a_block_that_fails_or_panics_ends_its_run_by_name_unless_it_is_off() {
    inside(
        || forgetful(json!({})),
        || {
            let with = |seam| Harness::builder("harness.yaml").block("mine", Faulty(seam));
            for seam in ["brief", "check", "learn"] {
                let run = with(seam).load().unwrap().run("add").unwrap();
                assert!(
                    run.status == Status::Error && run.reason.unwrap().contains(&format!("`mine` failed at {seam}"))
                );
            }
            assert_eq!(with("brief").without("mine").load().unwrap().run("add").unwrap().status, Status::Verified);
            assert_eq!(with("").without("gates").load().unwrap().run("add").unwrap().status, Status::Unverified);
        },
    );
}

#[test]
fn a_waiting_run_is_answered_and_applied_only_once_it_is_verified() {
    inside(
        || forgetful(json!({})),
        || {
            let builder = Harness::builder("harness.yaml").with("human").set("stages.answer.attempts", "2");
            let harness = builder.block("mine", Faulty("")).load().unwrap();
            let run = harness.run("add").unwrap();
            assert!(run.status == Status::Waiting && run.diff.contains(&format!("+{FIXED}")));
            assert!(matches!(harness.apply(&run.id), Err(Error::Refused(_))));
            assert_eq!(harness.reject(&run.id, "again").unwrap().attempts, 2);
            assert_eq!(harness.approve(&run.id).unwrap().status, Status::Verified);
            assert!(matches!(harness.approve(&run.id), Err(Error::Input(_))));
            std::fs::write("add.sh", "mine\n").unwrap();
            assert!(matches!(harness.apply(&run.id), Err(Error::Refused(_))));
            std::fs::write("add.sh", BROKEN).unwrap();
            harness.apply(&run.id).unwrap();
            assert_eq!(harness.run("add").unwrap().failed_before, Some(false));
        },
    );
}

#[test]
fn a_wrong_call_is_an_error_that_says_why() {
    let project = forgetful(json!({}));
    let builder = || Harness::builder(project.dir.join("harness.yaml"));
    for (builder, told) in [
        (Harness::builder(project.dir.join("gone.yaml")), "there is no"),
        (builder().with("sed"), "did you mean `seed`"),
        (builder().set("stages.answer.atempts", "1"), "did you mean `attempts`"),
        (builder().block("Gates", Faulty("")), "no other has"),
        (builder().block("a.b", Faulty("")), "cannot add the block"),
    ] {
        assert!(matches!(builder.load(), Err(Error::Input(message)) if message.contains(told)), "{told}");
    }
    let harness = builder().with("seed").load().unwrap();
    assert!(harness.blocks() == ["seed", "gates"] && harness.warnings()[0].contains("no Seed"));
    assert!(matches!(harness.run(" "), Err(Error::Input(_))) && !project.dir.join(".pipe").exists());
}
