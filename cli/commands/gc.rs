//! `pipe gc`.

use indicatif::HumanBytes;
use pipe_engine::workspace;
use serde_json::json;

use crate::app::App;
use crate::exit::{self, Ended};

pub fn run(app: &App) -> Ended {
    let freed = workspace::collect_garbage(&workspace::cache_dir()?)?;
    app.result("gc", &json!({"freed_bytes": freed}), || format!("freed {} of idle workspaces", HumanBytes(freed)));
    Ok(exit::OK)
}
