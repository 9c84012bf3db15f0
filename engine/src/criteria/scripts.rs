//! Finding the scripts that a shell line runs.

use crate::workspace::RelPath;

const INTERPRETERS: [&str; 15] =
    ["sh", "bash", "dash", "zsh", "python", "pypy", "node", "deno", "bun", "tsx", "ruby", "perl", "php", ".", "source"];
/// Words that only start the program that follows them.
const LAUNCHERS: [&str; 12] =
    ["exec", "env", "time", "nice", "timeout", "uv", "poetry", "npx", "run", "if", "then", "!"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Script {
    InWorkspace(RelPath),
    /// Named through `$PIPE_HARNESS_DIR`.
    BesideHarness(String),
}

/// For each command of `line`: its program where that is a path, or the script that it hands an interpreter.
pub fn scripts(line: &str) -> Vec<Script> {
    let mut folder = String::new();
    let mut found = Vec::new();
    for words in commands(line).iter().filter_map(|command| shlex::split(command)) {
        if let [first, target] = words.as_slice()
            && first == "cd"
        {
            folder += &format!("{target}/");
        } else if let Some(word) = program(&words) {
            let path = if word.starts_with(['/', '$']) { word.to_owned() } else { format!("{folder}{word}") };
            let beside =
                ["$PIPE_HARNESS_DIR/", "${PIPE_HARNESS_DIR}/"].iter().find_map(|prefix| path.strip_prefix(prefix));
            found.extend(match beside {
                Some(path) => Some(Script::BesideHarness(path.to_owned())),
                None => RelPath::new(&path).ok().map(Script::InWorkspace),
            });
        }
    }
    found
}

/// Splits at the operators that stand outside quotes.
fn commands(line: &str) -> Vec<&str> {
    let (mut quote, mut escaped) = (None, false);
    let separates = |letter: char| {
        let bare = quote.is_none() && !escaped;
        match letter {
            _ if escaped => escaped = false,
            '\\' if quote != Some('\'') => escaped = true,
            '\'' | '"' if quote.is_none() => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => {}
        }
        bare && ";&|\n()".contains(letter)
    };
    line.split(separates).collect()
}

fn program(words: &[String]) -> Option<&str> {
    let leads = |word: &&str| {
        LAUNCHERS.contains(word)
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) && !word.contains('/')
    };
    let mut words = words.iter().map(String::as_str).skip_while(leads);
    let first = words.next()?;
    let name = first.rsplit('/').next()?;
    if !(name == "."
        || INTERPRETERS.contains(&name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')))
    {
        return first.contains('/').then_some(first);
    }
    let shell = name.ends_with("sh");
    while let Some(word) = words.next() {
        match word {
            "-W" | "-X" | "-o" | "-r" | "--require" | "--import" => drop(words.next()),
            "run" => {}
            _ if word.starts_with("--") => {}
            // The program follows as text, or as a module's name.
            _ if word.starts_with('-') && word.ends_with(if shell { &['c'][..] } else { &['c', 'm', 'e', 'p'] }) => {
                return None;
            }
            _ if word.starts_with('-') => {}
            _ => return word.split(['<', '>']).next().filter(|script| !script.is_empty()),
        }
    }
    None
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
        let cases: [(&str, &[&str]); 9] = [
            ("./check.sh --fast calc.py", &["check.sh"]),
            ("A=1 timeout 5 python3.11 -B -W error 'my check.py' x", &["my check.py"]),
            ("cd web && bash -e lint.sh; uv run python t.py >out 2>&1", &["web/lint.sh", "web/t.py"]),
            ("python3 \"$PIPE_HARNESS_DIR/judge.py\"", &["harness:judge.py"]),
            (".venv/bin/python check.py", &["check.py"]),
            ("python3 -Bc 'import calc; ./x'", &[]),
            ("python3 -m pytest calc.py", &[]),
            ("grep -q 'a; ./b' calc.py", &[]),
            ("/usr/bin/true; echo 'unclosed", &[]),
        ];
        for (line, expected) in cases {
            assert_eq!(names(line), expected, "{line}");
        }
    }
}
