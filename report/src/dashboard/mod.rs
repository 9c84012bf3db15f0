//! The report and the dashboard: the record as pages, in one file or served live.

mod chart;
mod compare;
mod diff;
mod findings;
mod grid;
mod list;
mod overview;
mod pages;
mod render;
mod run;
pub mod server;
mod settings;
mod timeline;

pub use diff::Diff;
pub use findings::{
    Cause, Effect, Findings, Holdout, Pair, Phoenix, Promotion, Rebuilt, Schedule, Side, StatusView, Study,
};
pub use grid::Grid;
pub use list::Filter;
pub use overview::{Figures, Overview};
pub use pages::Pages;
