use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

/// The layer of each module in `lib.rs`, counted from the bottom.
fn layers() -> BTreeMap<&'static str, usize> {
    let module = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers = include_str!("lib.rs").split("// Layer: ").enumerate();
    let named = |(layer, text)| module.captures_iter(text).map(move |found| (found.get(1).unwrap().as_str(), layer));
    layers.flat_map(named).collect()
}

/// The modules of the engine that `source` names, outside comments and its own tests.
fn imports(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = Regex::new("//.*").unwrap().replace_all(code, "");
    assert!(!code.contains("crate::{"), "import each module of the engine on a line of its own");
    Regex::new(r"crate::(\w+)").unwrap().captures_iter(&code).map(|found| found[1].to_owned()).collect()
}

#[test]
fn no_module_imports_from_a_layer_above_it_and_only_the_core_from_its_own() {
    let layers = layers();
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut allowed = 0;
    let mut refused = Vec::new();
    for entry in ignore::WalkBuilder::new(&root).standard_filters(false).build() {
        let file = entry.unwrap().into_path();
        let parts = file.strip_prefix(&root).unwrap().with_extension("");
        let is_test = parts.iter().any(|part| part == "tests");
        if file.extension().is_none_or(|ending| ending != "rs") || is_test || parts == Path::new("lib") {
            continue;
        }
        let module = parts.iter().next().unwrap().to_str().unwrap();
        for import in imports(&std::fs::read_to_string(&file).unwrap()).iter().filter(|import| *import != module) {
            let (own, other) = (layers[module], layers[import.as_str()]);
            if other < own || other == own && own == layers["run"] {
                allowed += 1;
            } else {
                refused.push(format!("{} imports {import}", parts.display()));
            }
        }
    }
    assert_eq!(refused, Vec::<String>::new());
    assert!(allowed > 0);
}
