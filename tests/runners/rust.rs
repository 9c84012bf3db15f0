//! `cargo test` and nextest.

use crate::Suite;

fn lib(body: &str) -> String {
    format!(
        "/// ```\n/// assert_eq!(calc::add(1, 1), 2);\n/// ```\n#[allow(unused)]\npub fn add(a: i32, b: i32) -> i32 {{ {body} }}\n\
         #[test] fn adds() {{ assert_eq!(add(2, 3), 5); }}\n#[test] #[ignore] fn later() {{}}\n"
    )
}

/// Its second test program starts a run of its own, and leaves a process behind.
fn suite() -> Suite {
    let more = r#"use std::process::Command;
        #[test] #[should_panic] fn panics() { panic!() }
        #[test] #[ignore] fn inner() {}
        #[test] fn nests() {
            assert!(Command::new(std::env::current_exe().unwrap()).arg("--ignored").status().unwrap().success());
            Command::new("sleep").arg("1000").spawn().unwrap();
        }"#;
    let mut suite = Suite::new(&[
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n"),
        ("src/lib.rs", &lib("a - b")),
        ("tests/more.rs", more),
    ]);
    suite.0.set("RUST_TEST_THREADS", "1");
    suite
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn cargo_names_the_tests_of_every_target_also_when_quiet() {
    let suite = suite();
    let all = ["-adds", "~later", "+panics", "~inner", "+nests", "-src/lib.rs - add"];
    let before = suite.run("cargo test").shows(&all).says("left: -1 right: 5").complete(true);
    let quiet = suite.run("cargo test -q > out.txt").shows(&all).complete(true);
    assert!(!quiet.passed && !quiet.output.contains("Running") && !suite.0.read("out.txt").contains("panics"));
    suite.run(&format!("{} test", env!("CARGO"))).shows(&all[..2]).complete(false);

    let unbuilt =
        suite.write("src/lib.rs", &lib("c")).run("cargo test").shows(&["-!(build)"]).says("cannot find value `c`");
    let now = suite.write("src/lib.rs", &format!("\n\n{}", lib("a + b"))).run("cargo test --quiet");
    now.fixes(&before, &["adds", "src/lib.rs - add"]);
    now.fixes(&unbuilt, &["adds", "nests", "panics", "src/lib.rs - add"]);
    let early = suite.write("src/lib.rs", &lib("std::process::exit(0)")).run("cargo test --tests");
    assert!(early.shows(&["-adds", "+panics", "~inner", "+nests"]).says("ended during").complete(false).passed);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn nextest_goes_on_after_a_failure_and_keeps_its_own_report() {
    let (suite, line) = (suite(), "cargo nextest run -j 1");
    let all = ["-adds", "+panics", "+nests"];
    let before = suite.run(line).shows(&all).says("left: -1 right: 5").complete(true);
    suite.write(".config/nextest.toml", "[profile.ci]\nfail-fast = true\njunit.path = 'own.xml'\n");
    suite.run(&format!("{line} -P ci")).shows(&all[..1]).complete(false);
    assert!(suite.0.read("target/nextest/ci/own.xml").contains("adds"));
    suite.write("src/lib.rs", &lib("a + b")).run(line).fixes(&before, &["adds"]);
    assert!(suite.write("src/lib.rs", &lib("std::process::exit(0)")).run(line).shows(&all).says("ended during").passed);
}
