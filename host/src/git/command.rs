//! Running git, on the user's repositories and never on a workspace.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use crate::process::{Capture, Command, Exit, Shell};
use crate::{Error, OrRefused, Refusable, Result};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// Variables that point git at another repository, as they do when `pipe` runs in a hook.
const REDIRECTIONS: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

pub fn clear_redirections(shell: &mut Shell) {
    for name in REDIRECTIONS {
        shell.env.remove(OsStr::new(name));
    }
}

/// A refusal holds how git ended and what it printed.
pub type GitError = OrRefused<String>;

/// For a command that git has no reason to refuse.
impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        match error {
            OrRefused::Refused(output) => Self::machine(output),
            OrRefused::Failed(error) => error,
        }
    }
}

pub struct Git(pub Shell);

impl Git {
    pub fn at(folder: &Path) -> Self {
        let mut shell = Shell::trusted(folder);
        clear_redirections(&mut shell);
        shell.set("GIT_TERMINAL_PROMPT", "0");
        Self(shell)
    }

    pub fn is_installed(&self) -> bool {
        self.0.which("git").is_some()
    }

    /// All that the command prints.
    pub fn output(&self, args: &[&str]) -> Result<Vec<u8>, GitError> {
        let mut output = Vec::new();
        self.stream(args, Vec::new(), &mut |bytes| output.extend_from_slice(bytes)).map(|()| output)
    }

    /// What the command prints, less the last line end. `None` where git refuses.
    pub(crate) fn line(&self, args: &[&str]) -> Result<Option<String>> {
        Ok(self.output(args).unless_refused()?.map(|printed| String::from_utf8_lossy(&printed).trim_end().to_owned()))
    }

    /// What the command prints for `input`, less the last line end.
    pub(crate) fn reply(&self, args: &[&str], input: Vec<u8>) -> Result<String, GitError> {
        let mut output = Vec::new();
        self.stream(args, input, &mut |bytes| output.extend_from_slice(bytes))?;
        Ok(String::from_utf8_lossy(&output).trim_end_matches('\n').to_owned())
    }

    pub fn stream(&self, args: &[&str], input: Vec<u8>, output: &mut dyn FnMut(&[u8])) -> Result<(), GitError> {
        let mut said = Capture::default();
        let command = Command::new("git").args(args).stdin(input);
        let exit = self.0.run_into(command, TIME_LIMIT, output, &mut |bytes| said.push(bytes));
        let exit = exit.map_err(|halt| Error::machine(halt.to_string()))?;
        let complaint = format!("git {} {exit}\n{}", args.join(" "), said.into_text()).trim_end().to_owned();
        match exit {
            Exit::Code(0) => Ok(()),
            Exit::Code(_) | Exit::NotStarted(_) => Err(OrRefused::Refused(complaint)),
            Exit::Signal(_) | Exit::TimedOut(_) => Err(Error::machine(complaint).into()),
        }
    }
}

/// A path as git writes it: in quotes and with escapes where it would otherwise be misread.
pub fn quote(path: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => letter.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
        _ => letter.to_string(),
    };
    let ends_in_space = path.split('/').any(|name| name.ends_with(' '));
    if ends_in_space || path.contains(|letter: char| letter.is_control() || matches!(letter, '"' | '\\')) {
        format!("\"{}\"", path.chars().map(escape).collect::<String>())
    } else {
        path.to_owned()
    }
}
