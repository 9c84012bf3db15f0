use pipe_host::files::{MemoryBlobs, Tree};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Import, Project};
use crate::testing::edited;

const FILES: &[(&str, &str)] = &[
    ("src/app/__init__.py", ""),
    ("src/app/json.py", ""),
    ("src/app/ui/__init__.py", ""),
    ("src/app/ui/view.py", ""),
    ("src/app/ui/menu.py", ""),
    ("libs/kit/pyproject.toml", ""),
    ("libs/kit/src/kit/tool.py", ""),
    ("http/notes.md", ""),
    ("one/Cargo.toml", "[package]\nname = \"one\"\n"),
    ("one/src/lib.rs", ""),
    ("one/src/ui/mod.rs", ""),
    ("one/src/ui/view.rs", ""),
    ("one/src/core.rs", ""),
    ("one/src/core/db/inner.rs", ""),
    ("two/Cargo.toml", "[package]\nname = \"the-two\"\n[lib]\npath = \"code/lib.rs\"\n"),
    ("two/code/lib.rs", ""),
    ("two/code/net.rs", ""),
    (
        "base.json",
        "{\"compilerOptions\": {\"paths\": {\"@/*\": [\"./web/*\"], /* why */ \"@/x/*\": [\"web/ui/*\"],},},}",
    ),
    ("web/tsconfig.json", "// shared\n{\"extends\": \"../base\"}"),
    ("web/ui/index.ts", ""),
    ("web/ui/view.tsx", ""),
    ("kit/package.json", "{\"name\": \"@acme/kit\"}"),
    ("kit/src/index.js", ""),
];

fn imports(path: &str, source: &str) -> Vec<Import> {
    let blobs = MemoryBlobs::default();
    let tree = edited(&Tree::default(), &[FILES, &[(path, source)]].concat(), &blobs);
    Project::new(&tree, &blobs).imports(path).unwrap()
}

#[track_caller]
fn finds(path: &str, cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        let targets: Vec<String> = imports(path, source).into_iter().map(|import| import.target).collect();
        assert_eq!(targets.join(" "), *expected, "{source}");
    }
}

#[test]
fn python_imports_lead_to_their_modules() {
    finds(
        "src/app/core.py",
        &[
            ("import json, http, app.ui.view as v", "src/app/ui/view.py"),
            ("from app.ui import (\r\n  view,  # a\r\n  menu as m,\r\n)", "src/app/ui/view.py src/app/ui/menu.py"),
            ("from .ui import thing", "src/app/ui/__init__.py"),
            ("\u{feff}from . import ui", "src/app/ui/__init__.py"),
            ("from ..app.ui.view \\\n  import *", "src/app/ui/view.py"),
            ("if x: import kit.tool; y = 1", "libs/kit/src/kit/tool.py"),
            ("importlib.import_module('app.ui.menu')", "src/app/ui/menu.py"),
            ("# import app\n'''\nimport app\n'''\nx = \"; import app\"\nraise E from app", ""),
        ],
    );
}

#[test]
fn rust_paths_lead_to_their_modules_and_crates() {
    finds(
        "one/src/core/db.rs",
        &[
            (
                "use crate::{ui::{self, view::View as V}, core::*};",
                "one/src/ui/mod.rs one/src/ui/view.rs one/src/core.rs",
            ),
            ("fn f<'a>(x: &'a u8) { super::super::ui::view::show::<u8>('\"') }", "one/src/ui/view.rs"),
            ("mod tests { fn f() {} use super::*; } use super::X;", "one/src/core/db.rs one/src/core.rs"),
            ("use inner::X; use std::fmt; use ui::Y;", "one/src/core/db/inner.rs"),
            ("pub(crate) use ::the_two::net::Socket; extern crate the_two;", "two/code/net.rs two/code/lib.rs"),
            ("/* /* */ use crate::ui; */ // crate::ui\nconst A: &str = r#\"\" crate::ui\"#;", ""),
        ],
    );
    finds("one/tests/api.rs", &[("use one::ui::view;", "one/src/ui/view.rs")]);
}

#[test]
fn javascript_imports_lead_to_their_files_aliases_and_packages() {
    finds(
        "web/core/db.ts",
        &[
            ("import type {\n  A,\n} from '../ui/view.js'; import \"../ui\"", "web/ui/view.tsx web/ui/index.ts"),
            ("export * from '@/ui'; const a = await import(`@/x/view`)", "web/ui/index.ts web/ui/view.tsx"),
            ("const r = /[`'\"]/, kit = require('@acme/kit'), s = `a`", "kit/src/index.js"),
            ("import '../ui/generated'; import 'react'; import '../../../out'", "web/ui/generated"),
            ("// import '../ui'\n/* require('../ui') */ const s = \"from '../ui'\"; Array.from('../ui')", ""),
        ],
    );
}

#[test]
fn an_import_has_the_line_on_which_it_stands() {
    assert_eq!(imports("src/a.py", "'''\n\n'''\n# x\nimport app")[0].line, 5);
    assert_eq!(imports("one/src/a.rs", "/*\n*/ \"\n\";\nuse crate::ui;")[0].line, 4);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_is_read_to_its_end(pieces in prop::collection::vec(prop::sample::select(&[
        "import ", "from ", "use ", "mod ", "crate", "super", "app", "ui", "as ", "::", ".", ",", "{", "}", "(", ")", "*",
        "'", "\"", "`", "\\", "/", "/*", "*/", "#", "r#", "é", "\n", " ", "=",
    ][..]), 0..40)) {
        let source = pieces.concat();
        for path in ["src/a.py", "one/src/a.rs", "web/a.ts"] {
            prop_assert!(imports(path, &source).iter().all(|import| (1..=source.lines().count()).contains(&import.line)));
        }
    }
}
