//! Judging files outside any run, as what a rebuild leaves is judged.

use std::sync::Arc;

use super::bench::SETUP;
use super::commands::Against;
use super::ground::Ground;
use super::session::{Inheritance, Session};
use super::{Order, Runner, Scope};
use crate::criteria::Criterion;
use crate::criteria::scripts::{Script, scripts};
use crate::error::Halt;
use crate::gate::{Check, Gate, Review};
use crate::record::Kind;
use crate::workspace::{Patch, Tree};

/// Command criteria to run, one after the other in one workspace that shares no cache.
pub struct Examination<'a> {
    /// Supplies the environment and the sandbox, which are a gate's.
    pub order: &'a Order,
    /// Exactly what the workspace holds.
    pub files: &'a Tree,
    pub criteria: &'a [Criterion],
    /// The text under review.
    pub reply: &'a str,
}

impl Runner {
    /// What the criteria changed, if all passed; else the first that failed, which can be `workspace.setup`.
    pub fn examine(&self, examination: &Examination<'_>) -> Result<Result<Patch, Check>, Halt> {
        let Examination { order, files, criteria, reply } = *examination;
        let mut ground = Ground::new(self, &Order { kind: Kind::Trial, ..order.clone() }, files.clone())?;
        ground.recipe.isolated = true;
        for script in criteria.iter().filter_map(Criterion::command).flat_map(scripts) {
            if let (Script::BesideHarness(path), Some(policy)) = (script, &mut ground.policy) {
                policy.readable.push(order.harness.dir.join(path));
            }
        }
        let unrecorded = Order { source: Some(Tree::default()), ..order.clone() };
        let session = Session { ground: Arc::new(ground), ..Session::open(self, unrecorded, Inheritance::default())? };
        let (scope, nothing) = (Scope::new(&session), Patch::default());
        let review = Review { gate: Gate::G2, attempt: 1, question: "", text: reply, patch: &nothing };
        if let Some(said) = scope.try_setup()? {
            return Ok(Err(Check::new(SETUP, Err(said))));
        }
        let shell = scope.gate_shell(&review, &nothing)?;
        for criterion in criteria {
            let check = scope.measure(criterion, &shell, scope.timeout(criterion).0, Against::Nothing)?.check;
            if !check.passed {
                // The workspace will be gone when this is read, and its place only buries the file names.
                let output = check.output.replace(&format!("{}/", shell.dir.display()), "");
                return Ok(Err(scope.tidy(Check { output, ..check })?));
            }
        }
        Ok(Ok(scope.scan()?.unwrap_or_default()))
    }
}
