//! The pages: what each reads from the record, and the template that draws it.

use pipe_engine::record::Record;
use pipe_engine::time::Moment;
use pipe_engine::understanding;
use pipe_host::Result;
use serde_json::{Value, json};

use super::compare::Comparison;
use super::findings::Findings;
use super::list::{Filter, Row};
use super::overview::Overview;
use super::run::{self, Detail};
use super::{chart, render};

#[derive(Clone, Copy)]
pub struct Pages<'a> {
    pub record: &'a Record,
    /// The name of the project's folder.
    pub project: &'a str,
    /// What lets a served page's style and script run. A file has none, and no script.
    pub nonce: Option<&'a str>,
}

impl Pages<'_> {
    /// The overview, the studies and the recent runs as one document.
    pub fn report(&self, overview: &Overview) -> Result<String> {
        let read = |row: &Row| Detail::read(self.record, &self.record.runs().get(&row.report.id)?).map(Detail::brief);
        let details = overview.recent.iter().map(read).collect::<Result<Vec<_>>>()?;
        let (trends, forests) = (chart::trends(overview), forests(&overview.findings));
        let context =
            json!({"all": overview, "trends": trends, "forests": forests, "details": details, "now": Moment::now()});
        self.draw("report.html", context)
    }

    pub(super) fn overview(&self, findings: Findings, queued: usize) -> Result<String> {
        let overview = Overview::read(self.record, findings)?;
        let trends = chart::trends(&overview);
        self.draw("overview.html", json!({"all": overview, "trends": trends,  "queued": queued}))
    }

    pub(super) fn studies(&self, findings: &Findings) -> Result<String> {
        self.draw("studies.html", json!({"all": findings, "forests": forests(findings)}))
    }

    pub fn runs(&self, filter: &Filter) -> Result<String> {
        self.draw("runs.html", json!({"listing": filter.list(self.record)?, "wanted": filter}))
    }

    pub fn run(&self, name: &str) -> Result<String> {
        self.draw("run.html", json!({"run": Detail::inspected(self.record, &self.record.runs().get(name)?)?}))
    }

    pub(super) fn compare(&self, names: &[String]) -> Result<String> {
        self.draw("compare.html", json!(Comparison::read(self.record, names)?))
    }

    /// Of the run it is given the signal alone, so nothing of the artifact can be on it.
    pub(super) fn explain(&self, name: &str) -> Result<String> {
        let run = self.record.runs().get(name)?;
        understanding::check_explainable(&run)?;
        let (id, signal) = (&run.report.id, run::signal(self.record, &run)?);
        let tries = understanding::explanations(self.record, id)?;
        self.draw(
            "explain.html",
            json!({"id": id, "signal": signal, "blocks": run.report.blocks, "last": tries.last()}),
        )
    }

    pub(super) fn problem(&self, title: &str, message: &str) -> Result<String> {
        self.draw("problem.html", json!({"title": title, "message": message}))
    }

    fn draw(&self, template: &str, mut context: Value) -> Result<String> {
        context["project"] = json!(self.project);
        context["nonce"] = json!(self.nonce);
        context["live"] = json!(self.nonce.is_some());
        render::page(template, &context)
    }
}

fn forests(findings: &Findings) -> Vec<chart::ForestPlot> {
    findings.studies.iter().map(chart::forest).collect()
}
