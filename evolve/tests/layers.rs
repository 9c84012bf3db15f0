//! The crate's modules form no cycle.
#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::fs;
use std::path::Path;

use regex::Regex;

/// A module may use only those before it.
const LAYERS: &str = "display fingerprint settings switches variants search stats text_files promotion mining phoenix \
    trials texts ablation comparison study scheduler";

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn each_module_uses_only_the_layers_below_it() {
    let rank = |name: &str| LAYERS.split(' ').position(|layer| layer == name);
    let import = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        assert!(rank(module).is_some() || module == "lib", "give `{module}` a place in LAYERS");
        for found in import.captures_iter(&source(&path)) {
            for used in found[1].split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
                assert!(rank(used) <= rank(module), "`{module}` uses `{used}`, which is a layer above it");
            }
        }
    }
}
