//! Finding the scripts that a shell line runs.

use pipe_host::files::RelPath;

use super::shell::invocations;

const INTERPRETERS: &str = "sh bash dash zsh python pypy node deno bun tsx ts-node ruby perl php lua Rscript . source";
/// Words that only start the program that follows them.
const LAUNCHERS: &str = "exec env time nice timeout xvfb-run cross-env uv uvx poetry pipenv pdm bundle npx run \
    if then else elif do while until { !";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Script {
    InWorkspace(RelPath),
    /// Named through `$PIPE_HARNESS_DIR`.
    BesideHarness(String),
}

/// What one command starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program<'a> {
    /// A file, by its path or through an interpreter.
    Script(&'a str),
    /// A file that the shell reads with `.`.
    Sourced(&'a str),
    /// As `python -m` takes it.
    Module(&'a str),
    /// As `sh -c` takes it.
    ShellLine(&'a str),
    /// Something on PATH.
    Tool(&'a str),
}

/// For each command of `line`: its program where that is a path, or the script that it hands an interpreter.
/// A workspace's script in `$(...)` is left out, as the command around it judges its output.
pub fn scripts(line: &str) -> Vec<Script> {
    let mut folder = String::new();
    let mut found = Vec::new();
    for invocation in invocations(line) {
        match program(&invocation.words) {
            Some((Program::Tool("cd"), [target])) => folder += &format!("{target}/"),
            Some((Program::Script(word) | Program::Sourced(word), _)) => {
                let path = if word.starts_with(['/', '$']) { word.to_owned() } else { format!("{folder}{word}") };
                found.extend(match beside_harness(&path) {
                    Some(path) => Some(Script::BesideHarness(path.to_owned())),
                    None => RelPath::new(&path).ok().filter(|_| !invocation.is_substituted).map(Script::InWorkspace),
                });
            }
            _ => {}
        }
    }
    found
}

fn beside_harness(path: &str) -> Option<&str> {
    ["$PIPE_HARNESS_DIR/", "${PIPE_HARNESS_DIR}/"].iter().find_map(|prefix| path.strip_prefix(prefix))
}

/// Whether `word` is in a list whose items are set apart by spaces.
pub(crate) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| item == word)
}

/// What a command's words start, and the arguments that it gets.
pub fn program(words: &[String]) -> Option<(Program<'_>, &[String])> {
    let leads = |word: &String| {
        is_among(LAUNCHERS, word)
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && !word.contains('/')
    };
    let takes_value = |flag: &String| is_among("--with --group --extra --python --project --package", flag);
    let start =
        (0..words.len()).find(|place| !leads(&words[*place]) && !words[..*place].last().is_some_and(takes_value))?;
    let (first, arguments) = words[start..].split_first()?;
    let name = first.rsplit('/').next()?;
    let unversioned = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    if name != "." && !is_among(INTERPRETERS, unversioned) {
        return Some((if first.contains('/') { Program::Script(first) } else { Program::Tool(first) }, arguments));
    }
    let is_shell = name.ends_with("sh");
    let mut rest = arguments;
    while let [word, after @ ..] = rest {
        rest = after;
        let is_flag = |letters: &[char]| word.starts_with('-') && !word.starts_with("--") && word.ends_with(letters);
        match (word.as_str(), after) {
            ("-W" | "-X" | "-o" | "-r" | "--require" | "--import", [_, after @ ..]) => rest = after,
            (_, [line, after @ ..]) if is_shell && is_flag(&['c']) => return Some((Program::ShellLine(line), after)),
            (_, [_, after @ ..]) if is_shell && is_flag(&['o']) => rest = after,
            (_, [module, after @ ..]) if !is_shell && is_flag(&['m']) => return Some((Program::Module(module), after)),
            _ if !is_shell && is_flag(&['c', 'e', 'p']) => break,
            _ if word == "run" || word.starts_with('-') => {}
            _ if matches!(name, "." | "source") => return Some((Program::Sourced(word), after)),
            _ => return Some((Program::Script(word), after)),
        }
    }
    Some((Program::Tool(first), arguments))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(line: &str) -> Vec<String> {
        let name = |script| match script {
            Script::InWorkspace(path) => path.to_string(),
            Script::BesideHarness(path) => format!("harness:{path}"),
        };
        scripts(line).into_iter().map(name).collect()
    }

    #[test]
    fn scripts_are_found_however_they_are_started() {
        let cases: [(&str, &[&str]); 10] = [
            ("./check.sh --fast calc.py", &["check.sh"]),
            ("A=1 timeout 5 python3.11 -B -W error 'my check.py' x", &["my check.py"]),
            ("cd web && bash -e lint.sh; uv run python t.py >out 2>&1", &["web/lint.sh", "web/t.py"]),
            ("python3 \"$PIPE_HARNESS_DIR/judge.py\"", &["harness:judge.py"]),
            (".venv/bin/python check.py", &["check.py"]),
            ("python3 -Bc 'import calc; ./x'", &[]),
            ("python3 -m pytest calc.py", &[]),
            ("grep -q 'a; ./b' calc.py", &[]),
            ("test $(sh add.sh) = \"$(sh $PIPE_HARNESS_DIR/want.sh)\"", &["harness:want.sh"]),
            ("/usr/bin/true; echo 'unclosed", &[]),
        ];
        for (line, expected) in cases {
            assert_eq!(names(line), expected, "{line}");
        }
    }
}
