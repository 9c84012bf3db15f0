//! Surefire's and Gradle's reports. Both tools work offline, on Debian's libraries.

use crate::Suite;

const CALC: &str = "src/main/java/x/Calc.java";

fn calc(sign: char) -> String {
    format!("package x; public class Calc {{ static int add(int a, int b) {{ return a {sign} b; }} }}")
}

fn check(build: (&str, &str), line: &str) -> Suite {
    let class = |name: &str, body: &str| format!("package x; import org.junit.*; public class {name} {{ {body} }}");
    let adds =
        "@Test public void adds() { Assert.assertEquals(5, Calc.add(2, 3)); } @Test @Ignore public void later() {}";
    let hook = "@BeforeClass public static void first() { Assert.assertEquals(2, Calc.add(1, 1)); } @Test public void runs() {}";
    let mut suite = Suite::new(&[
        build,
        (CALC, &calc('-')),
        ("src/test/java/x/CalcTest.java", &class("CalcTest", adds)),
        ("src/test/java/x/HookTest.java", &class("HookTest", hook)),
    ]);
    // Short runs start in half the time.
    suite.0.set("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    let before = suite.run(line).shows(&["-x.CalcTest.adds", "~x.CalcTest.later", "-!x.HookTest (hook)"]);
    let before = before.says("expected:<5> but was:<-1>").complete(true);
    suite.write(CALC, &calc('+')).run(line).fixes(&before, &["x.CalcTest.adds", "x.HookTest.runs"]);
    suite
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn surefires_reports_are_read_but_not_old_ones() {
    let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>calc</artifactId><version>1</version>
        <properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
        <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
        </project>";
    let suite = check(("pom.xml", pom), "mvn -q -o -Dmaven.repo.local=/usr/share/maven-repo test");
    assert!(suite.run("true").results.is_none());
}

#[test]
#[ignore = "needs the runners: .ci/runners.sh"]
fn gradles_reports_are_read_also_where_they_were_up_to_date() {
    let build = "apply plugin: 'java'
        dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }";
    let line = "gradle -q --offline --no-daemon -g \"$HOME/gradle\" test";
    let again = check(("build.gradle", build), line).run(line);
    again.shows(&["+x.CalcTest.adds", "~x.CalcTest.later", "+x.HookTest.runs"]);
}
