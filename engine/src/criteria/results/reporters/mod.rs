//! The reporters that a command's test runners load, and the folder in which they leave their logs.

mod scripts;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pipe_host::process::Shell;
use regex::{Captures, Regex};
use tempfile::TempDir;

pub use scripts::Scripts;

/// Set while a runner that starts should report.
const VARIABLE: &str = "_PIPE_TEST_RESULTS";
const PYTHON_PROGRAMS: [&str; 11] =
    ["python", "python3", "pytest", "py.test", "coverage", "tox", "uv", "poetry", "pdm", "hatch", "pipenv"];

pub struct Reporters {
    folder: TempDir,
    /// The shell and the line to run, with the reporters in place.
    pub shell: Shell,
    pub line: String,
}

impl Reporters {
    pub fn install(shell: &Shell, line: &str, scripts: &Scripts, tmp: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("pipe-results-").tempdir_in(tmp)?;
        let (here, mut shell, mut line) = (folder.path(), shell.clone(), line.to_owned());
        fs::write(here.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
        fs::write(here.join("preload.cjs"), include_str!("preload.cjs"))?;
        shell.set(VARIABLE, here);

        // A default such as `PYTHONPATH ?= src` applies only while the variable is unset.
        let preload = format!("--require \"{}/preload.cjs\"", here.display());
        for (variable, value, separator) in
            [("PYTHONPATH", here.as_os_str(), ":"), ("NODE_OPTIONS", preload.as_ref(), " ")]
        {
            if !scripts.read(variable) {
                prepend(&mut shell, variable, value.into(), separator);
            }
        }
        let has = |file| shell.dir.join(file).exists();
        let mut programs = Vec::new();
        if scripts.mention("PYTHONPATH") {
            programs.extend(PYTHON_PROGRAMS);
            line = with_python_path(&line);
        }
        programs.extend(scripts.mention("NODE_OPTIONS").then_some("node"));
        programs.extend((scripts.name("cargo") || has("Cargo.toml")).then_some("cargo"));
        programs.extend((scripts.name("go") || has("go.mod") || has("go.work")).then_some("go"));
        programs.retain(|program| shell.which(program).is_some());
        if !programs.is_empty() {
            prepend(&mut shell, "PATH", write_shims(here, &programs)?.into(), ":");
        }
        Ok(Self { folder, shell, line })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

fn prepend(shell: &mut Shell, variable: &str, mut value: OsString, separator: &str) {
    if let Some(old) = shell.get(variable).filter(|old| !old.is_empty()) {
        value.extend([separator.as_ref(), old]);
    }
    shell.set(variable, value);
}

/// Keeps the reporter in a PYTHONPATH that the line itself sets, for a program that it names by path.
fn with_python_path(line: &str) -> String {
    static ASSIGNMENT: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?m)((?:^|[;&|(])\s*(?:(?:export|env|\w+=\S*) +)*PYTHONPATH=)([^\s;~])").ok());
    let extend = |found: &Captures<'_>| format!("{}${VARIABLE}:{}", &found[1], &found[2]);
    ASSIGNMENT.as_ref().map_or(line.into(), |assignment| assignment.replace_all(line, extend)).into_owned()
}

/// Gives the folder of the programs' stand-ins.
fn write_shims(here: &Path, programs: &[&str]) -> io::Result<PathBuf> {
    let bin = here.join("bin");
    let shim = bin.join("pipe-go-test");
    fs::create_dir(&bin)?;
    let mut file = File::options().write(true).create_new(true).mode(0o755).open(&shim)?;
    file.write_all(include_bytes!("shim.sh"))?;
    // A process that another thread is starting may hold the file open, and until it lets go nothing can run it.
    file.lock()?;
    drop(file);
    File::open(&shim)?.lock_shared()?;
    programs.iter().try_for_each(|program| symlink(&shim, bin.join(program)))?;
    Ok(bin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_assignment_of_the_python_path_is_extended() {
        assert_eq!(
            with_python_path("cd a && X=1 PYTHONPATH=src t"),
            "cd a && X=1 PYTHONPATH=$_PIPE_TEST_RESULTS:src t"
        );
        for line in ["grep PYTHONPATH=src Makefile", "PYTHONPATH= pytest"] {
            assert_eq!(with_python_path(line), line);
        }
    }
}
