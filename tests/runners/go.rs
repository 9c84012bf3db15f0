//! `go test`.

use crate::Suite;

const ADD: &str = "x.org/calc::TestAdd";

fn calc(body: &str) -> String {
    format!("package calc\nimport \"os\"\nvar _ = os.Args\nfunc Add(a, b int) int {{ {body} }}\n")
}

fn suite(tests: &str) -> Suite {
    let test = "func TestAdd(t *testing.T) { if n := Add(2, 3); n != 5 { t.Errorf(\"got %d\", n) } }";
    Suite::new(&[
        ("go.mod", "module x.org/calc\ngo 1.22\n"),
        ("calc.go", &calc("return a - b")),
        ("calc_test.go", &format!("package calc\nimport (\"os\"; \"testing\")\nvar _ = os.Args\n{test}\n{tests}")),
        ("other/a_test.go", "package other\nimport \"testing\"\nfunc TestOther(t *testing.T) { t.Log(\"quiet\") }"),
    ])
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn go_names_each_test_and_prints_what_it_would_have() {
    let suite = suite("func TestParts(t *testing.T) { t.Run(\"a b\", func(t *testing.T) { t.Parallel(); t.Skip() }) }");
    let nested = "package calc\nimport (\"os\"; \"os/exec\"; \"testing\")\nfunc TestNested(t *testing.T) {
        c := exec.Command(\"go\", \"test\", \"-v\", \"./testdata\"); c.Stdout = os.Stdout; if c.Run() != nil { t.Fail() } }";
    suite.write("testdata/a_test.go", "package a\nimport \"testing\"\nfunc TestInner(t *testing.T) {}");
    suite.write(
        "Makefile",
        "GOFLAGS ?= -mod=mod\ntest:\n\tgo build $(GOFLAGS) ./...\n\tGOFLAGS=-count=1 go test ./...\n",
    );
    let all =
        [&*format!("-{ADD}"), "+x.org/calc::TestParts", "~x.org/calc::TestParts/a_b", "+x.org/calc/other::TestOther"];
    for line in ["make test", "go test -count=1 -v ./..."] {
        suite.run_unchanged(line).shows(&all).says("calc_test.go:4: got -1").complete(true);
    }
    assert!(
        suite
            .run("go test -json ./...")
            .shows(&all)
            .output
            .contains(r#""Action":"fail","Package":"x.org/calc","Test":"TestAdd""#)
    );
    suite.run("go test -failfast").shows(&all[..1]).complete(false);
    suite.write("nested_test.go", nested).run("go test -run Nested").shows(&["+x.org/calc::TestNested"]);
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn a_go_package_that_failed_as_a_whole_is_mended_by_a_right_fix_alone() {
    let suite = suite("func TestMain(m *testing.M) { if Add(1, 1) == 0 { println(\"no sum\"); os.Exit(1) }; m.Run() }");
    let (line, other) = ("go test ./...", "+x.org/calc/other::TestOther");
    let run = |body: &str| suite.write("calc.go", &calc(body)).run(line);
    let main = run("return a - b").shows(&["-!x.org/calc (TestMain)", other]).says("no sum");
    let build = run("return c").shows(&["-!x.org/calc (build)", other]).says("undefined: c");
    run("if a > 1 { panic(\"too big\") }; return 2")
        .shows(&[&format!("-{ADD}"), other])
        .says("too big")
        .complete(false);
    let (early, now) = (run("os.Exit(0); return 0"), run("return a + b"));
    for before in [main, build] {
        now.fixes(&before, &[ADD]);
        early.fixes(&before, &[]);
    }
}
