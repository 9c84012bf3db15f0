//! JavaScript: the package's `test` script.

use serde_json::Value;

use super::{Folder, REPORT, Suite};

/// A lock file, the manager that wrote it, and how that installs from it.
const MANAGERS: [(&str, &str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
];

pub fn suite(folder: &Folder) -> Option<Suite> {
    let package: Value = serde_json::from_str(&folder.text("package.json")).ok()?;
    let script = package["scripts"]["test"].as_str().map(str::trim);
    let script = script.filter(|script| !script.is_empty() && !script.contains("no test specified"))?;
    let locked = MANAGERS.into_iter().find(|(lock, ..)| folder.has(lock));
    let manager = locked.map_or("npm", |(_, manager, _)| manager);
    let lists = [&package["dependencies"], &package["devDependencies"]];
    let has_dependencies = lists.iter().any(|list| list.as_object().is_some_and(|list| !list.is_empty()));
    let install = locked
        .map(|(.., install)| install)
        .or((has_dependencies || package.get("workspaces").is_some()).then_some("npm install"));

    let command = match manager {
        "bun" => "bun run test".to_owned(),
        // It would watch for changes for ever.
        _ if script.contains("react-scripts") => format!("CI=true {manager} test"),
        _ => format!("{manager} test"),
    };
    let setup = install.filter(|_| !folder.has("node_modules")).map(String::from);
    let suite = Suite { setup, ..Suite::new("package.json", &command) }.needing(folder, manager);
    let flags = format!("--reporter=junit --reporter-outfile={REPORT}");
    Some(if script == "bun test" { suite.reporting(format!("bun test {flags}")) } else { suite })
}

/// Tests for Node's own runner, with no package around them.
pub fn loose(folder: &Folder) -> Option<Suite> {
    let is_test = |path: &&str| [".js", ".mjs", ".cjs"].iter().any(|it| path.ends_with(it)) && path.contains("test");
    let sign = folder.files().filter(is_test).find(|path| folder.text(path).contains("node:test"))?;
    Some(Suite::of_program(folder, sign, "node --test"))
}
