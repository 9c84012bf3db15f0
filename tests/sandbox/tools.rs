//! Real package managers install and test a small project in the default sandbox, with an empty HOME and a used one.
//! They use the public registries, but for Go and Gradle, which get a mirror of the test's own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::rig::{FIX, GATE, Project, until};
use crate::server::Server;

const PYPROJECT: &str = "[project]\nname = 'calc'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = ['six==1.16.0']\n\
                         [tool.poetry]\npackage-mode = false\n";
const NUMBER: &str = r#"node -e 'require("is-number")'"#;

fn project() -> Project {
    let tools = PathBuf::from(
        std::env::var_os("PIPE_TEST_TOOLS").expect("PIPE_TEST_TOOLS names what .ci/sandbox.sh installed"),
    );
    let mut project = Project::new();
    let own = ["sandbox/bin", "runners/bin", "runners/conda/bin"].map(|bin| tools.join(bin).display().to_string());
    project.set("PATH", format!("{}:{}", own.join(":"), project.env["PATH"].display()));
    project.set("RUSTUP_HOME", std::env::home_dir().unwrap().join(".rustup")).set("UV_PYTHON_DOWNLOADS", "never");
    // However this machine reaches the registries, so does the user.
    let words = ["PROXY", "CERT", "CA_BUNDLE", "INDEX", "REGISTRY", "RUSTUP_", "PYENV_", "COREPACK_"];
    for (name, value) in
        std::env::vars().filter(|(name, _)| words.iter().any(|word| name.to_uppercase().contains(word)))
    {
        project.set(&name, value);
    }
    project.env.remove("PIPE_CACHE_DIR");
    project.write(".gitignore", ".venv/\nnode_modules/\ntarget/\nbuild/\n.gradle/\n*.lock\n*-lock.*\n");
    project
}

/// Every file under `folder` but `pipe`'s own, with when it changed.
fn listing(project: &Project, folder: &Path) -> BTreeSet<String> {
    let prune = ["-name", "pipe", "-prune", "-o", "-type", "f", "-printf", "%p %C@\n"];
    let found = project.command("find").arg(folder).args(prune).output().unwrap().stdout;
    String::from_utf8_lossy(&found).lines().map(String::from).collect()
}

/// Once with an empty HOME, and again after the user has run the same there.
fn passes(project: &Project, setup: Option<&str>, test: &str) {
    let (home, gates) = (project.top.join("home"), json!({"gates": {"g2": [{"run": format!("{test} && {GATE}")}]}}));
    let keys = json!({"workspace": {"setup": setup}, "stages": {"answer": {"attempts": 1}}, "blocks": gates});
    project.harness(FIX, keys).commit("Add the project");
    for is_used in [false, true] {
        if is_used {
            project.pipe(&["gc"]).exits(0);
            let done = project
                .command("sh")
                .args(["-ec", &format!("{}\n{test}", setup.unwrap_or_default())])
                .output()
                .unwrap();
            assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        }
        // Gradle's daemon outlives the user's own build by a moment.
        until("the user's tools to end", || {
            !project.command("pgrep").arg("-f").arg(&home).output().unwrap().status.success()
        });
        let (before, ran) = (listing(project, &home), project.pipe(&["run", "x", "--json"]));
        assert_eq!(
            (ran.code, &ran.one()["refused"]),
            (0, &json!([])),
            "used: {is_used}\n{}",
            project.pipe(&["show", "last"]).out
        );
        assert_eq!(Vec::from_iter(listing(project, &home).symmetric_difference(&before)), [""; 0]);
    }
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn pip() {
    let setup = "python3 -m venv --without-pip .venv && pip --python .venv/bin/python install -q six==1.16.0";
    passes(&project(), Some(setup), ".venv/bin/python -c 'import six'");
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn uv() {
    passes(project().write("pyproject.toml", PYPROJECT), Some("uv sync"), "uv run python -c 'import six'");
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn poetry_with_its_environment_in_the_cache() {
    passes(project().write("pyproject.toml", PYPROJECT), Some("poetry install"), "poetry run python -c 'import six'");
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn pre_commit() {
    let hook = json!({"id": "a", "name": "a", "language": "python", "entry": "python -c 'import six'", "additional_dependencies": ["six==1.16.0"]});
    let config = json!({"repos": [{"repo": "local", "hooks": [hook]}]}).to_string();
    passes(project().write(".pre-commit-config.yaml", config), None, "pre-commit run --all-files");
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn npm_and_npx() {
    let test = format!("{NUMBER} && npx -y semver@7.6.3 1.0.0");
    passes(
        project().write("package.json", r#"{"dependencies": {"is-number": "7.0.0"}}"#),
        Some("npm install --no-audit"),
        &test,
    );
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn pnpm_with_a_pinned_version() {
    let package =
        json!({"packageManager": "pnpm@10.18.0", "dependencies": {"is-number": "7.0.0"}, "scripts": {"test": NUMBER}});
    passes(project().write("package.json", package.to_string()), Some("corepack pnpm install"), "corepack pnpm test");
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn cargo() {
    let project = project();
    project.write(
        "Cargo.toml",
        "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n[dependencies]\nitoa = '1'\n",
    );
    passes(project.write("src/lib.rs", "#[test] fn works() { itoa::Buffer::new(); }"), None, "cargo test");
}

/// A project whose mirror, `http://mirror.test`, has what `line` puts in its folder.
fn with_mirror(line: &str) -> (Project, Server) {
    let mut project = project();
    let folder = project.top.join("mirror");
    std::fs::create_dir(&folder).unwrap();
    assert!(project.command("sh").current_dir(&folder).args(["-ec", line]).status().unwrap().success());
    let mirror = Server::of_files(&folder);
    mirror.stand_in_for_all(&mut project);
    (project, mirror)
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn go() {
    let (mut project, mirror) = with_mirror(
        r#"mkdir -p dep.test/a/@v dep.test/a@v1.0.0; echo 'package a; const A = 1' > dep.test/a@v1.0.0/a.go
        echo 'module dep.test/a' > dep.test/a/@v/v1.0.0.mod; echo '{"Version": "v1.0.0"}' > dep.test/a/@v/v1.0.0.info
        jar cfM dep.test/a/@v/v1.0.0.zip dep.test/a@v1.0.0/a.go"#,
    );
    project.set("GOPROXY", "http://mirror.test").set("GONOSUMDB", "dep.test").set("GOFLAGS", "-mod=mod -modcacherw");
    project.set("CGO_ENABLED", "0").write("go.mod", "module calc\ngo 1.21\nrequire dep.test/a v1.0.0\n");
    // `go test` would first build half the standard library.
    passes(
        project.write("main.go", "package main\nimport \"dep.test/a\"\nfunc main() { println(a.A) }\n"),
        None,
        "go run .",
    );
    assert!(mirror.count("v1.0.0.zip") <= 3);
}

#[test]
#[ignore = "needs the package managers: run .ci/sandbox.sh"]
fn gradle() {
    let (project, mirror) = with_mirror(
        "mkdir -p dep/a/1; cd dep/a/1; echo 'package dep; public class A {}' > A.java; javac -d . A.java; jar cf a-1.jar dep
        echo '<project><groupId>dep</groupId><artifactId>a</artifactId><version>1</version></project>' > a-1.pom",
    );
    let own_proxy = format!("systemProp.http.proxyHost=127.0.0.1\nsystemProp.http.proxyPort={}\n", mirror.port);
    let build = "plugins { id 'application' }\nrepositories {\n maven {\n url = 'http://mirror.test'\n allowInsecureProtocol = true } }\n\
                 dependencies { implementation 'dep:a:1' }\napplication { mainClass = 'Main' }\n";
    let main = r#"class Main { public static void main(String[] words) throws Exception { new dep.A(); java.io.File.createTempFile("calc", null).delete(); } }"#;
    project
        .write("../home/.gradle/gradle.properties", own_proxy)
        .write("build.gradle", build)
        .write("settings.gradle", "");
    passes(project.write("src/main/java/Main.java", main), None, "gradle -g ~/.gradle --no-daemon -q run");
}
