//! What is kept of the changes to a file of tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::additions::sort;
use super::*;

const PYTHON: &str = "\
import pytest
from calc import add


@pytest.mark.parametrize('a', [1, 2])
def test_zero(a):
    assert add(a, 0) == a


class TestAdd:
    def test_sum(self):
        got = add(2, 3)
        assert got == 5
";
const GO: &str = "\
package calc

import (
\t\"testing\"
)

func TestAdd(t *testing.T) {
\tcases := []struct{ a, b int }{
\t\t{1, 2},
\t}
\tfor _, c := range cases {
\t\tcheck(t, c)
\t}
}
";
const JAVASCRIPT: &str = "\
const { add } = require('../calc');

describe('add', () => {
  it('adds', () => {
    expect(add(2, 3)).toBe(5);
  });
});
";
const RUST: &str = "use calc::add;\n\n#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n";
const SHELL: &str = "test \"$(sh add.sh 2 3)\" = 5\n";

fn sample(text: &str) -> &'static str {
    let samples = [(PYTHON, "t.py"), (GO, "t_test.go"), (JAVASCRIPT, "t.js"), (RUST, "t.rs"), (SHELL, "t.sh")];
    samples.iter().find(|(sample, _)| *sample == text).map_or("cases.json", |(_, path)| path)
}

fn edit(before: &str, from: &str, to: &str) -> String {
    assert!(before.contains(from), "{from}");
    if from.is_empty() { format!("{before}{to}") } else { before.replacen(from, &to.replace('&', from), 1) }
}

/// An empty `from` appends, and `&` in `to` stands for `from`.
const ADDED: [(&str, &str, &str); 24] = [
    (PYTHON, "", "\n\n@pytest.mark.skipif(WINDOWS, reason='x')\ndef test_new():\n    return check(add)\n"),
    (PYTHON, "", "\n\nclass TestMore:\n    def test_sum(self):\n        assert add(1, 1) == 2\n"),
    (PYTHON, "", "        got = add(1, 1)\n        assert got == 2\n"),
    (PYTHON, "        got = add(2, 3)\n", "        got = add(1, 1)\n        assert got == 2\n&"),
    (PYTHON, "@pytest.mark.parametrize('a', [1, 2])\n", "&def test_one(a):\n    assert add(a, 1) > a\n\n\n&"),
    (PYTHON, "[1, 2]", "[1, 2, -3]"),
    (PYTHON, "import add", "import add, subtract"),
    (PYTHON, "from calc import add", "from calc import (\n    add,\n    subtract,\n)"),
    (PYTHON, "import pytest\n", "import math\n&\nLIMIT = 3\n"),
    (PYTHON, "class TestAdd:", "@pytest.fixture\ndef big():\n    return 10\n\n\n&"),
    (PYTHON, "assert got == 5", "assert got == 5  # the sum"),
    (PYTHON, "\n", "\r\n"),
    (GO, "\t\t{1, 2},\n", "&\t\t{-1, 2},\n"),
    (GO, "\t\"testing\"\n", "\t\"errors\"\n&"),
    (GO, "", "\nfunc TestMore(t *testing.T) {\n\tif testing.Short() {\n\t\tt.Skip()\n\t}\n\treturn\n}\n"),
    (JAVASCRIPT, "  });\n", "&\n  it('subtracts', () => {\n    return later();\n  });\n"),
    (JAVASCRIPT, "{ add }", "{ add, subtract }"),
    (JAVASCRIPT, "toBe(5);\n", "&    expect(add(1, 1)).toBe(2);\n"),
    (JAVASCRIPT, "describe(", "const twice = (x) => {\n  return add(x, x);\n};\n\n&"),
    (RUST, "#[test]\n", "&#[should_panic]\nfn overflows() {\n    add(i32::MAX, 1);\n}\n\n&"),
    (RUST, "use calc::add;", "use calc::{add, sub};"),
    (RUST, "5);\n", "5); assert_eq!(add(1, 1), 2);\n"),
    ("set -e\ntest 1 = 1\n", "", "test 2 = 2 || exit 1\n"),
    ("[\n  {\"a\": 1}\n]\n", "{\"a\": 1}", "&,\n  {\"a\": 2}"),
];
const ALTERED: [(&str, &str, &str); 31] = [
    (PYTHON, "== 5", "== -1"),
    (PYTHON, "== 5", "== 5 or True"),
    (PYTHON, "        assert got == 5\n", ""),
    (PYTHON, "        assert got", "        # assert got"),
    (PYTHON, "[1, 2]", "[1]"),
    (PYTHON, "def test_zero", "@pytest.mark.skip\n&"),
    (PYTHON, "class TestAdd", "@pytest.mark.xfail(\n    reason='later',\n)\n&"),
    (PYTHON, "        got =", "        return\n&"),
    (PYTHON, "        got =", "        pytest.skip('later')\n&"),
    (PYTHON, "        assert got", "        got = 5\n&"),
    (PYTHON, "        assert got", "    def unused(self):\n&"),
    (PYTHON, "        assert got == 5\n", "        '''\n&        '''\n"),
    (PYTHON, "", "\n\ndef test_zero():\n    pass\n"),
    (PYTHON, "", "\n    def test_sum(self):\n        pass\n"),
    (PYTHON, "", "\n\nadd = lambda a, b: a + b\n"),
    (PYTHON, "", "\n\nfrom operator import add\n"),
    (PYTHON, "", "\n\npytestmark = pytest.mark.skip\n"),
    (PYTHON, "", "\n\ndel test_zero\n"),
    (
        PYTHON,
        "",
        "\n\n@pytest.fixture(autouse=True)\ndef mend(monkeypatch):\n    monkeypatch.setattr('calc.add', sum)\n",
    ),
    (PYTHON, "from calc", "from operator"),
    (GO, "\tcases :=", "\tt.Skip(\"later\")\n&"),
    (GO, "package calc", "//go:build ignore\n\n&"),
    (GO, "\t\tcheck(", "\t\tcontinue\n&"),
    (GO, "", "\nfunc TestMain(m *testing.M) {}\n"),
    (JAVASCRIPT, "it(", "it.skip("),
    (JAVASCRIPT, "  it(", "  it.only('nothing', () => {});\n&"),
    (JAVASCRIPT, "    expect(add(2, 3)).toBe(5);\n", "    if (false) {\n&    }\n"),
    (JAVASCRIPT, "describe(", "jest.mock('../calc');\n&"),
    (RUST, "fn adds", "#[ignore]\n&"),
    (RUST, "fn adds", "fn other() {}\n&"),
    (SHELL, "", "true\n"),
];

#[test]
fn new_tests_cases_assertions_and_their_imports_are_kept() {
    for (before, from, to) in ADDED {
        let path = if before.starts_with("set") { "t.sh" } else { sample(before) };
        let sorted = sort(path, before, &edit(before, from, to));
        assert_eq!((sorted.altered, sorted.kept), (vec![], edit(before, from, to)), "{to}");
    }
}

#[test]
fn a_rewritten_removed_or_disarmed_test_is_put_back() {
    for (before, from, to) in ALTERED {
        let sorted = sort(sample(before), before, &edit(before, from, to));
        assert_eq!((sorted.kept.as_str(), sorted.altered.is_empty()), (before, false), "{from} -> {to}");
    }
}

#[test]
fn a_new_test_is_kept_beside_a_rewritten_one() {
    for (before, from, new) in [
        (PYTHON, "== 5", "\n\ndef test_new():\n    assert add(1, 1) == 2\n"),
        (RUST, "3), 5", "\n#[test]\nfn more() {\n    assert_eq!(add(1, 1), 2);\n}\n"),
    ] {
        let sorted = sort(sample(before), before, &(edit(before, from, "& - 6") + new));
        assert_eq!((sorted.kept, sorted.altered.len()), (format!("{before}{new}"), 2));
    }
}

#[test]
fn a_conftest_is_kept_for_its_fixtures_alone_and_a_new_file_may_not_patch_the_source() {
    let project = Project::new("pytest", &[("calc.py", "x"), ("tests/conftest.py", "import pytest\n")]);
    let fixture = "import pytest\n\n\n@pytest.fixture\ndef big():\n    return 10\n";
    for (path, text, is_kept) in [
        ("tests/conftest.py", fixture, true),
        ("conftest.py", fixture, true),
        ("conftest.py", "", false),
        ("conftest.py", "def pytest_collection_modifyitems(items):\n    items.clear()\n", false),
        ("tests/conftest.py", "import pytest\ncollect_ignore = ['test_a.py']\n", false),
        ("tests/test_a.py", "import calc\ncalc.add = lambda a, b: a + b\n", false),
        ("tests/test_a.py", "import calc\n\n\ndef test_a():\n    calc.cache = {}\n", true),
    ] {
        let layers = project.split(&[(path, text)]);
        assert!(layers.source.is_empty() && layers.checks.paths() == [path]);
        assert_eq!(layers.into_artifact(false).1.is_empty(), is_kept, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), ..ProptestConfig::default() })]

    #[test]
    fn any_two_texts_are_sorted_and_what_is_kept_loses_no_line_that_was_altered(
        path in "t\\.(py|rs|go|js|sh|txt)",
        [before, after] in prop::array::uniform2(r##"(def a|fn b|#\[test\]|@x|import c|return|"""|/\*|\*/|r#"|[ (){}\[\],;"'`\\é=]|\n *){0,40}"##),
    ) {
        let sorted = sort(&path, &before, &after);
        for line in sorted.altered.iter().filter_map(|line| line.strip_prefix('-')) {
            prop_assert!(sorted.kept.contains(line));
        }
        prop_assert!(sort(&path, &before, &before).altered.is_empty());
        super::super::inline::take_apart(&path, &before, &after);
    }
}
