use pipe_harness::{Artifact, Block, BlockError, Brief, Error, Harness, Run, Status, Verdict};

struct Changelog;

impl Block for Changelog {
    fn brief(&self, _: &Brief<'_>) -> Result<Option<String>, BlockError> {
        Ok(Some("Add a line to CHANGELOG.md.".into()))
    }

    fn check(&self, artifact: &Artifact<'_>) -> Result<Verdict, BlockError> {
        let is_logged = artifact.changed.iter().any(|path| path == "CHANGELOG.md");
        Ok(if is_logged { Verdict::Pass } else { Verdict::Fail("CHANGELOG.md has no new line.".into()) })
    }

    fn learn(&self, signal: &str, run: &Run) -> Result<(), BlockError> {
        eprintln!("{signal}: {:?} after {} attempts", run.status, run.attempts);
        Ok(())
    }
}

pub fn main() -> Result<(), Error> {
    let harness = Harness::builder("harness.yaml").block("changelog", Changelog).load()?;
    let run = harness.run("add() subtracts")?;
    if run.status == Status::Verified {
        harness.apply(&run.id)?;
    }
    Ok(())
}
