//! `pipe serve`.

use pipe_engine::harness::{Harness, Overrides};
use pipe_engine::record::{Record, Report};
use pipe_engine::run::Runner;
use pipe_host::{Halt, Result};
use pipe_report::dashboard::Findings;
use pipe_report::dashboard::server::{Host, Server};
use serde_json::json;

use super::{findings, project_name};
use crate::app::App;
use crate::commands::scheduler;
use crate::exit::{self, Ended};
use crate::terminal::verdict;

#[derive(clap::Args)]
pub struct Serve {
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 7473)]
    port: u16,
}

impl Serve {
    pub fn run(self, app: &App) -> Ended {
        // A record is worth reading though its harness has an error, but with neither this is the wrong folder.
        if !app.record()?.dir().exists() {
            app.harness(&Overrides::default())?;
        }
        let server = Server::bind(self.port)?;
        // The first runner begins to listen for Ctrl-C.
        app.runner()?;
        let (record, port, token) = (Record::open(app.project())?, server.port, server.token());
        let url = format!("http://127.0.0.1:{port}/?token={token}");
        app.result("server", &json!({"url": url, "port": port, "token": token}), || url.clone());
        app.screen.note("Open that address. Whoever has its token can run and approve work. Ctrl-C ends the server.");
        server.run(app, &record, &project_name(app), &app.cancel)?;
        Ok(exit::OK)
    }
}

impl Host for App {
    fn harness(&self) -> Result<Harness> {
        Harness::load(&self.file, &Overrides::default(), &self.registry)
    }

    fn runner(&self) -> Result<Runner> {
        App::runner(self)
    }

    fn findings(&self, record: &Record) -> Result<Findings> {
        findings::read(self, record)
    }

    fn tick(&self) -> Result<(), Halt> {
        scheduler::tick(self, 1).map(drop)
    }

    fn ran(&self, report: &Report) {
        self.result("run", report, || verdict::line(report));
    }

    fn warn(&self, warning: &str) {
        self.screen.warn(warning);
    }
}
