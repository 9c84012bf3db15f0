//! pytest and unittest.

use crate::Suite;

const WRONG: &str = "def add(a, b):\n    return a - b\n";
const RIGHT: &str = "def add(a, b):\n    return a + b\n";
const TEST: &str = "from calc import add\ndef test_sum():\n    assert add(2, 3) == 5\n";
const SUM: &str = "tests/test_calc.py::test_sum";
const UNITTEST: &str = "import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n    \
                        def test_sum(self):\n        self.assertEqual(add(2, 3), 5)\n";

fn pytest(calc: &str) -> Suite {
    Suite::new(&[("calc.py", calc), ("conftest.py", ""), ("tests/test_calc.py", TEST)])
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn pytest_names_each_outcome_and_keeps_its_own_options_and_reports() {
    let more = "import os, pytest, subprocess, sys
@pytest.mark.skip
def test_skip(): pass
@pytest.mark.xfail
def test_xfail(): assert False
@pytest.mark.parametrize('path', [os.path.abspath('a.txt')])
def test_path(path): pass
def test_nested():
    assert subprocess.run([sys.executable, '-m', 'pytest', 'inner/test_inner.py']).returncode == 1
    assert pytest.main(['inner/test_inner.py']) == 1
    assert 'PYTHONPATH' not in os.environ
";
    let suite = pytest(WRONG);
    suite.write("tests/test_more.py", more).write("inner/test_inner.py", "def test_inner(): assert False");
    suite.write("pytest.ini", "[pytest]\ntestpaths = tests\naddopts = --junitxml=own.xml\nfilterwarnings = error\n");
    let all = [
        "-tests/test_calc.py::test_sum",
        "~tests/test_more.py::test_skip",
        "~tests/test_more.py::test_xfail",
        "+tests/test_more.py::test_path[a.txt]",
        "+tests/test_more.py::test_nested",
    ];
    suite.run("pytest -q -n 2").shows(&all).complete(true);
    assert!(suite.0.read("own.xml").contains("test_sum"));
    suite.run_unchanged("pytest").shows(&all).says("assert -1 == 5").complete(true);
    suite.run("cd tests && pytest -x").shows(&all[..1]).complete(false);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn pytest_is_read_whatever_starts_it_and_whatever_sets_its_path() {
    let suite = Suite::new(&[("src/calc.py", RIGHT), ("tests/test_calc.py", TEST)]);
    let (tools, passed) = (crate::tools(), format!("+{SUM}"));
    let packages = format!("{}/lib/python3*/site-packages", tools.display());
    suite.write("Makefile", "export PYTHONPATH ?= src\ntest:\n\tpython3 -m pytest\n");
    suite.write("test.sh", "PYTHONPATH=src uv run --offline --no-project pytest");
    suite.write(
        "tox.ini",
        "[testenv]\nskip_install = true\nsetenv = PYTHONPATH = src:{env:PACKAGES}\ncommands = python -m pytest\n",
    );
    suite.write("src/sitecustomize.py", "print('own start')");
    for line in [
        "make test",
        "sh test.sh",
        &format!("PYTHONPATH=src {}/bin/pytest", tools.display()),
        &format!("PACKAGES=$(echo {packages}) VIRTUALENV_NO_SEED=1 tox -e py"),
    ] {
        let run = suite.run(line).shows(&[&passed]).complete(true);
        assert!(run.passed && run.output.contains("own start"), "{}", run.output);
    }
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn pytest_errors_outside_a_test_are_mended_by_a_right_fix_alone() {
    let (suite, line) = (pytest(""), "pytest -q");
    suite.write("tests/test_other.py", "def test_other(): pass");
    let before =
        suite.run(line).shows(&["-!tests/test_calc.py (collection)"]).says("cannot import name 'add'").complete(false);
    suite.write("calc.py", "import pytest\npytest.skip('later', allow_module_level=True)");
    suite
        .run(line)
        .shows(&["~!tests/test_calc.py (collection)", "+tests/test_other.py::test_other"])
        .fixes(&before, &[]);
    suite.write("calc.py", RIGHT).run(line).fixes(&before, &[SUM]);

    let suite = pytest("");
    let fixture = "import pytest\nfrom calc import add\n@pytest.fixture(autouse=True)\ndef f():\n    yield\n    assert add(1, 1)\n";
    let unloaded = suite.write("conftest.py", fixture).run(line).shows(&["-!(conftest.py)"]).says("cannot import");
    let torn = suite.write("calc.py", WRONG).run(line).shows(&[&format!("-{SUM}")]);
    let now = suite.write("calc.py", RIGHT).run(line);
    [unloaded, torn].iter().for_each(|before| now.fixes(before, &[SUM]));

    let line = "pytest --junitxml=out/a.xml";
    let before = suite.write("calc.py", WRONG).run_for(line, Some("out/*.xml"));
    suite.write("calc.py", RIGHT).run_for(line, Some("out/*.xml")).fixes(&before, &["tests.test_calc::test_sum"]);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn a_python_process_that_ends_early_is_incomplete() {
    let suite = pytest("import os; os._exit(0)");
    suite.write("test_unit.py", UNITTEST);
    for line in ["pytest tests", "python3 -m unittest"] {
        assert!(suite.run(line).shows(&[]).complete(false).passed);
    }
    for end in ["os._exit(0)", "pytest.exit('', 0)"] {
        suite.write("calc.py", &format!("import os, pytest\ndef add(a, b): {end}"));
        assert!(suite.run("pytest tests").shows(&[&format!("-{SUM}")]).says("ended during").complete(false).passed);
    }
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn unittest_names_each_outcome() {
    let more = "import io, unittest, calc
class U(unittest.TestCase):
    @classmethod
    def setUpClass(cls): assert calc.add(1, 1)
    def test_u(self): pass
class V(unittest.TestCase):
    @unittest.skip('')
    def test_skip(self): pass
    @unittest.expectedFailure
    def test_expected(self): assert False
    def test_parts(self):
        for n in (0, 1, 2):
            with self.subTest(n): self.assertEqual(calc.add(0, n), n)
    def test_nested(self): unittest.TextTestRunner(io.StringIO()).run(V('test_parts'))
";
    let suite = Suite::new(&[("calc.py", ""), ("test_calc.py", UNITTEST)]);
    let line = "python3 -m unittest";
    let unloaded = suite.run(line).shows(&["-!test_calc (import)"]).says("cannot import name 'add'");
    suite.write("calc.py", WRONG).write("test_more.py", more);
    let before = suite.run_unchanged(line).says("AssertionError: -1 != 5").complete(true).shows(&[
        "-test_calc.T.test_sum",
        "-!test_more.U (setUpClass)",
        "~test_more.V.test_skip",
        "~test_more.V.test_expected",
        "-test_more.V.test_parts",
        "+test_more.V.test_nested",
    ]);
    suite.run("python3 -m unittest -f").complete(false);
    let now = suite.write("calc.py", RIGHT).run(line);
    now.fixes(&before, &["test_calc.T.test_sum", "test_more.U.test_u", "test_more.V.test_parts"]);
    now.fixes(&unloaded, &["test_calc.T.test_sum"]);
    suite
        .write("t.py", &format!("{UNITTEST}unittest.main()"))
        .run("python3 t.py")
        .shows(&["+t.py::T.test_sum"])
        .complete(true);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn a_mutant_costs_only_its_first_failing_test() {
    let suite = pytest("def add(a, b):\n    total = a + b\n    return total\n");
    let later = "import os\ndef test_later():\n    print('ran', file=open(os.environ['PROBE'] + '/later', 'a'))\n";
    suite.write("tests/test_later.py", later).0.harness("true", serde_json::json!({}));
    let task = suite.0.pipe(&["tasks", "mutate", "--test", "pytest -q"]).exits(0).one();
    assert_eq!((task["check"].as_str(), suite.0.noted("later").len()), (Some("pytest -q"), 1));
}
