//! Tests within source files.

use super::*;

fn rust(body: &str, example: &str, tests: &str) -> String {
    format!(
        "/// Adds.\n///\n/// ```\n{example}/// ```\n#[inline]\npub fn add(a: i32, b: i32) -> i32 {{\n    {body}\n}}\n\n\
         #[cfg(test)]\nmod tests {{\n{tests}}}\n\npub struct Last;\n"
    )
}

const EXAMPLE: &str = "/// assert_eq!(calc::add(2, 3), 5);\n";
const TEST: &str = "    #[test]\n    fn adds() {\n        assert_eq!(super::add(2, 3), 5);\n    }\n";

#[test]
fn a_rust_file_is_taken_apart_into_its_source_and_its_tests() {
    let project = Project::new("cargo test", &[("src/lib.rs", &rust("a - b", EXAMPLE, TEST))]);
    let more = format!("{TEST}\n{}", TEST.replace("adds", "more").replace("2, 3", "3, 2"));
    let longer = format!("{EXAMPLE}/// assert_eq!(calc::add(1, 1), 2);\n");
    for (example, tests, kept_example, kept_tests) in [
        (&*longer, &*more, &*longer, &*more),
        (&EXAMPLE.replace('5', "-1"), &more, EXAMPLE, &more),
        (&longer, &more.replacen('5', "-1", 1), &longer, &more),
        (&format!("/// # return;\n{EXAMPLE}"), "", EXAMPLE, TEST),
    ] {
        let layers = project.split(&[("src/lib.rs", &rust("a + b", example, tests))]);
        let text = |layer| project.text(layer, "src/lib.rs");
        assert_eq!(text(&layers.source), rust("a + b", EXAMPLE, TEST));
        assert_eq!(text(&layers.checks), rust("a - b", example, tests));
        assert_eq!(text(&layers.additions), rust("a + b", kept_example, kept_tests));
        assert_eq!(layers.altered.is_empty(), (example, tests) == (kept_example, kept_tests));
    }
    let ignored = rust("a - b", EXAMPLE, TEST).replacen("```", "```ignore", 1);
    assert!(project.split(&[("src/lib.rs", &ignored)]).source.is_empty());
}

#[test]
fn a_test_in_new_code_counts_only_if_it_uses_that_code() {
    let project = Project::new("cargo test", &[("src/lib.rs", "pub fn old() {}\n")]);
    for (path, text, counts) in [
        ("src/new.rs", "pub fn new() {}\n#[test]\nfn works() { new() }\n", true),
        ("src/new.rs", "pub fn new() {}\n#[test]\nfn works() {}\n", false),
        ("src/lib.rs", "pub fn old() {}\n/// ```\n/// calc::new();\n/// ```\npub fn new() {}\n", true),
        ("src/lib.rs", "/// ```\n/// calc::old();\n/// ```\npub fn old() {}\n", false),
    ] {
        assert_eq!(project.split(&[(path, text)]).tests_new_code, counts, "{text}");
    }
}

#[test]
fn a_python_example_is_a_test_only_where_a_gate_runs_it() {
    let python = |sum: &str, body: &str| {
        format!(
            "class A:\n    def add(\n        a, b\n    ):\n        \"\"\"\n        >>> add(2, 3)\n        {sum}\n        \"\"\"\n        return {body}\n"
        )
    };
    let (before, after) = (python("5", "a - b"), python("-1", "b - a"));
    for (gate, settings, sum) in [
        ("pytest --doctest-modules", "", "5"),
        ("pytest", "[tool.pytest.ini_options]\naddopts = '--doctest-modules'\n", "5"),
        ("pytest", "", "-1"),
    ] {
        let project = Project::new(gate, &[("calc.py", &before), ("pyproject.toml", settings)]);
        assert_eq!(project.text(&project.split(&[("calc.py", &after)]).source, "calc.py"), python(sum, "b - a"));
    }
    let readme = [("README.md", ">>> add(2, 3)\n5\n")];
    assert!(Project::new("python -m doctest README.md", &readme).is_check("README.md"));
    assert!(!Project::new("pytest --doctest-modules", &readme).is_check("README.md"));
}

#[test]
fn vitests_in_source_block_is_a_test() {
    let source = |body: &str, sum: i32| {
        format!(
            "export const add = (a, b) => {body};\nif (import.meta.vitest) {{\n  expect(add(2, 3)).toBe({sum});\n}}\n"
        )
    };
    let project = Project::new("vitest run", &[("calc.ts", &source("a - b", 5))]);
    let layers = project.split(&[("calc.ts", &source("b - a", 1))]);
    assert_eq!((project.text(&layers.source, "calc.ts"), layers.altered.len()), (source("b - a", 5), 1));
}
