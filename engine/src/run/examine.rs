//! Judging files outside any run, as what a rebuild leaves is judged.

use std::sync::Arc;

use pipe_host::files::{Patch, Tree};
use pipe_host::{Halt, OrRefused, Refusable};

use super::commands::{self, Against};
use super::environment::RunEnvironment;
use super::session::{Inheritance, Session};
use super::workspace_handle::SETUP;
use super::{RunContext, RunRequest, Runner, review};
use crate::criteria::Criterion;
use crate::criteria::scripts::{Script, scripts};
use crate::gate::{Check, Gate, Review};
use crate::record::Kind;

/// Command criteria to run, one after the other in one workspace that shares no cache.
pub struct Examination<'a> {
    /// Supplies the environment and the sandbox, which are a gate's.
    pub request: &'a RunRequest,
    /// Exactly what the workspace holds.
    pub files: &'a Tree,
    pub criteria: &'a [Criterion],
    /// The text under review.
    pub reply: &'a str,
}

impl Examination<'_> {
    /// What the criteria changed, if all passed; else the first that failed, which can be `workspace.setup`.
    pub fn run(&self, runner: &Runner) -> Result<Patch, OrRefused<Box<Check>, Halt>> {
        let Examination { request, files, criteria, reply } = *self;
        let mut environment =
            RunEnvironment::new(runner, &RunRequest { kind: Kind::Trial, ..request.clone() }, files.clone())?;
        environment.recipe.isolated = true;
        for script in criteria.iter().filter_map(Criterion::command).flat_map(scripts) {
            if let (Script::BesideHarness(path), Some(policy)) = (script, &mut environment.policy) {
                policy.readable.push(request.harness.dir.join(path));
            }
        }
        let unrecorded = RunRequest { source: Some(Tree::default()), ..request.clone() };
        let session = Session {
            environment: Arc::new(environment),
            ..Session::open(runner, unrecorded, Inheritance::default())?
        };
        let (context, nothing) = (RunContext::new(&session), Patch::default());
        let review = Review { gate: Gate::G2, attempt: 1, question: "", text: reply, patch: &nothing };
        if let Some(said) = context.try_setup()? {
            return Err(OrRefused::Refused(Check::new(SETUP, Err(said)).into()));
        }
        let shell = commands::gate_shell(&context, &review, &nothing)?;
        for criterion in criteria {
            let check = commands::measure(
                &context,
                criterion,
                &shell,
                commands::timeout(&context, criterion).0,
                Against::Nothing,
            )?
            .check;
            if !check.passed {
                // The workspace will be gone when this is read, and its place only buries the file names.
                let output = check.output.replace(&format!("{}/", shell.dir.display()), "");
                return Err(OrRefused::Refused(review::tidy(&context, Check { output, ..check })?.into()));
            }
        }
        Ok(context.scan().unless_refused()?.unwrap_or_default())
    }
}
