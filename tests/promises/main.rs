//! The two promises: what a program relies on keeps working, and what users stored opens whole.
//!
//! The flags are held by `cli/promised_flags.rs`, since only the binary knows them.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a test may panic")]

mod commands;
#[path = "../dashboard/mod.rs"]
mod dashboard;
mod formats;
mod ledger;
mod library;
#[path = "../rig/mod.rs"]
mod rig;
mod routes;
mod schema;
mod shape;
mod tour;
