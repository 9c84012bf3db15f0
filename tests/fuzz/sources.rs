//! Source code, as an agent may leave it.

use pipe_blocks::constraints::imports::Project;
use pipe_engine::tasks::inline;
use pipe_host::files::MemoryBlobs;

use crate::files::tree;
use crate::{Target, parts, texts};

const RUST: &str = r##"//! Docs.
use crate::{ui::{self, view as v}, super::*}; extern crate kit;
fn f<'a>() -> char { kit::x(r#"}"#, "\"", b'{'); /* /* */ */ '}' }
mod deep { use super::ui; #[cfg(all(test, unix))] mod tests { #[test] fn t() {} } }
#[test] fn alone() {}
"##;

pub const INLINE_TESTS: Target = Target {
    samples: || texts(&[&format!("{RUST}§mod deep {{ const A: S = S {{}}; }} #[bench] fn own() {{}}")]),
    check: |input| {
        let [source, other] = parts(input);
        let spliced = inline::with_tests(&other, &inline::tests_of(&source));
        assert!(spliced.len() <= 4 * input.len());
        assert!(inline::with_tests(&source, "#[test] fn added() {}\n").contains("fn added"));
    },
};

pub const IMPORTS: Target = Target {
    samples: || {
        texts(&[
            &format!("{RUST}§[package]\nname = \"kit\"\n[lib]\npath = \"lib.rs\"\n"),
            "import a, ui.view as v\nfrom ..app.ui import (\n view, # a\n)\n'''\nimport no''';import_module('.ui') \\\n",
            concat!(
                "import a from './ui/view.js'; x = /'/; require(`@/view`); export * from \"kit/lib?raw\" // no\n§",
                r#"{"name": "kit", "extends": "./tsconfig", "compilerOptions": {"baseUrl": ".", "paths": {"@/*": ["ui/*"],},},}"#,
            ),
        ])
    },
    check: |input| {
        let ([source, manifest], blobs) = (parts(input), MemoryBlobs::default());
        let found = |source: &str| {
            let sources = ["app/main.py", "app/lib.rs", "app/main.ts"];
            let manifests = ["app/Cargo.toml", "app/tsconfig.json", "app/package.json"].map(|path| (path, &*manifest));
            let modules = ["app/ui/view.py", "app/ui/mod.rs", "app/ui/view.ts"].map(|path| (path, ""));
            let files = tree(&[sources.map(|path| (path, source)), manifests, modules].concat(), &blobs);
            let project = Project::new(&files, &blobs);
            sources.map(|path| project.imports(path).unwrap()).concat()
        };
        let plain = source.replace(['\r', '\u{feff}'], "");
        let imports = found(&plain);
        assert!(imports.iter().all(|import| (1..=plain.lines().count()).contains(&import.line)));
        assert_eq!(found(&format!("\u{feff}{}", plain.replace('\n', "\r\n"))), imports);
    },
};
