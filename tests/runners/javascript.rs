//! Node's runner, Jest, Vitest and Mocha, each on the same tests.

use crate::Suite;

const WRONG: &str = "exports.add = (a, b) => a - b;";
const RIGHT: &str = "exports.add = (a, b) => a + b;";
const ADDS: &str = "test/calc.test.js::calc > adds";

/// `head` gives the tests `describe`, `it` and `before`.
fn suite(script: &str, head: &str) -> Suite {
    let head = format!("{head}\nconst assert = require('node:assert'), {{ add }} = require('../calc.js');\n");
    let calc = "describe('calc', () => {
        it('adds', () => assert.strictEqual(add(2, 3), 5));
        it.skip('later', () => {});
        it('nests', () => { require('child_process').execSync('node inner.js'); });
    });";
    let hook = "describe('hooked', () => { before(() => assert.ok(add(1, 1), 'no sum')); it('runs', () => {}); });";
    let suite = Suite::new(&[
        ("package.json", &format!(r#"{{"scripts": {{"test": "{script}"}}}}"#)),
        ("inner.js", "require('node:test')('inner', () => {})"),
        ("test/calc.test.js", &format!("{head}{calc}")),
        ("test/hook.test.js", &format!("{head}{hook}")),
    ]);
    std::os::unix::fs::symlink(crate::tools().join("node_modules"), suite.0.dir.join("node_modules")).unwrap();
    suite
}

/// `hooked` is what the runner makes of a failing `before`, and `unloaded` of source that throws as it loads.
#[track_caller]
fn check(suite: &Suite, hooked: &[&str], unloaded: &[&str]) {
    let (runs, nests) = ("test/hook.test.js::hooked > runs", "test/calc.test.js::calc > nests");
    let calc = [&*format!("-{ADDS}"), "~test/calc.test.js::calc > later", &format!("+{nests}")];
    let wrong = suite.write("calc.js", WRONG).run("npm test").shows(&[&calc, hooked].concat()).complete(true);
    let message = wrong.results().tests.iter().find(|test| test.name == ADDS).unwrap().message.clone().unwrap();
    assert!(message.contains("-1") && message.contains('5'), "{message}");
    let broken = suite.write("calc.js", "throw new Error('no calc')").run("npm test").shows(unloaded).says("no calc");
    let mut now = suite.write("calc.js", RIGHT).run("npm test");
    now.results.iter_mut().for_each(|results| results.tests.sort_by_key(|test| test.name.clone()));
    now.fixes(&wrong, &[ADDS, runs]);
    now.fixes(&broken, &[ADDS, nests, runs]);
    for early in ["process.exit(0)", "exports.add = () => process.exit(0)"] {
        let run = suite.write("calc.js", early).run("npm test");
        assert!(!(run.passed && run.results().is_complete), "{}", run.output);
    }
}

const FILES: [&str; 2] = ["-!test/calc.test.js (file)", "-!test/hook.test.js (file)"];

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn nodes_runner_is_read_beside_its_own_reporter() {
    let suite = suite("node --test --test-reporter=dot", "const { describe, it, before } = require('node:test');");
    check(&suite, &["-test/hook.test.js::hooked > runs", "-!test/hook.test.js::hooked (hook)"], &FILES);
    suite
        .write("calc.js", RIGHT)
        .run_unchanged("node test/hook.test.js")
        .shows(&["+test/hook.test.js::hooked > runs"])
        .complete(true);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn a_plain_script_under_nodes_runner_is_its_own_test() {
    let script = "require('assert').equal(require('../calc.js').add(2, 3), 5); process.exit(0)";
    let suite = Suite::new(&[("calc.js", WRONG), ("test/a.js", script)]);
    let before = suite.run("node --test").shows(&["-!test/a.js (file)"]).says("-1 == 5");
    suite.write("calc.js", RIGHT).run("node --test").fixes(&before, &["test/a.js (file)"]);
    suite.write("calc.js", "process.exit(0)").run("node --test").shows(&[]).complete(false);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn jest_is_read_with_its_own_reporters_and_node_options() {
    let suite = suite("NODE_OPTIONS=--no-warnings jest -i --reporters=summary", "const before = beforeAll;");
    check(&suite, &["-test/hook.test.js::hooked > runs"], &FILES);
    suite.write("calc.js", WRONG).run("jest -i --bail").complete(false);
    assert_eq!(suite.run("jest -w 2 --no-cache").complete(true).results().tests.len(), 4);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn vitest_is_read_with_its_own_reporters() {
    let suite = suite("vitest run", "import { describe, it, beforeAll as before } from 'vitest';");
    suite.write(
        "vitest.config.mjs",
        "export default { cacheDir: '.cache', test: { reporters: [['junit', { outputFile: 'own.xml' }]] } }",
    );
    check(&suite, &["~test/hook.test.js::hooked > runs", "-!test/hook.test.js::hooked (hook)"], &FILES);
    let before = suite.write("calc.js", WRONG).run_for("vitest run hook", Some("own.xml"));
    let now = suite.write("calc.js", RIGHT).run_for("vitest run hook", Some("own.xml"));
    now.fixes(&before, &["test/hook.test.js::hooked > runs"]);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn mocha_is_read_also_in_parallel() {
    let suite = suite("mocha -R dot -t 0", "");
    let hook = "-!test/hook.test.js::hooked (before all)";
    check(&suite, &[hook], &["-!(loading)"]);
    suite.write("calc.js", WRONG).run("mocha --bail -t 0").shows(&[&format!("-{ADDS}")]).complete(false);
    suite.run("mocha --parallel -j 2 -t 0 -g 'adds|runs'").shows(&[&format!("-{ADDS}"), hook]).complete(true);
    let line = "mocha -R xunit -O output=own.xml test/hook.test.js";
    let before = suite.run_for(line, Some("own.xml"));
    suite.write("calc.js", RIGHT).run_for(line, Some("own.xml")).fixes(&before, &["hooked::runs"]);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn the_harness_that_init_writes_passes_prettier() {
    let descriptions =
        ["", "Urgent: daily tickets that a lawyer checks", "Unattended research on legacy payments, for students"];
    let package = ("package.json", r#"{"scripts": {"test": "mocha"}, "devDependencies": {"mocha": "12"}}"#);
    let texts = [("AGENTS.md", "Be brief."), ("SEED.md", "A calculator."), (".claude/skills/add/SKILL.md", "Add.")];
    for (description, files) in descriptions.into_iter().zip([&[][..], &[package], &texts]) {
        let suite = Suite::new(files);
        suite.0.pipe(&["init", description]).exits(0);
        let checked = suite.run("prettier --check harness.yaml");
        assert!(checked.passed, "{}{}", checked.output, suite.0.read("harness.yaml"));
    }
}
