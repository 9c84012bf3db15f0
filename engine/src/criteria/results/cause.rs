//! The line of a failed command's output that says what went wrong.

use std::sync::LazyLock;

use pipe_host::text;
use regex::RegexSet;

use crate::gate;

/// Lines that say only that something failed, or how much did.
const NOISE: [&str; 11] = [
    r"^[^\pL\pN]*$",
    r"^(?:g?make(?:\[\d+\])?: (?:\*\*\* \[|Leaving|Entering)|npm (?:ERR!|error) (?:A complete|code|path|command|workspace|location|Lifecycle|Test failed)|ELIFECYCLE|error Command failed|info Visit)",
    r"^(?:error: (?:could not compile|aborting due|test failed|doctest failed|test run failed|[Rr]ecipe|\d+ targets? failed)|For more information|Some errors have)",
    r"(?i)^[^\pL]*(?:(?:found|ran|tests?|test suites|test files|test result|tests run)\b:? *(?:FAILED\. )?)?\d+ (?:fail|pass|error|problem|warning|test|issue|file|fixable|example|offen)",
    r"^(?:FAIL(?:ED|URE)?\b(?: \(.*\)|\s+\S+\s+(?:[\d.]+s|\[.*\]))?|exit status \d+|OK|Node\.js v\S+|failures:)$",
    r"^(?:Traceback \(most|File .*, line \d+|at .*:\d+\)?(?: \{)?$|throw |note: |help: |= (?:note|help)|\d*\s*\||-->)",
    r"^(?:(?:generatedMessage|code|actual|expected|operator|diff|errno|syscall|requireStack): .*|> \S+@\S+ \S+)$",
    r"^(?:\[(?:INFO|WARNING)\]|\[ERROR\]\s*(?:$|->|To see|Re-run|For more|\[Help|COMPILATION ERROR|Failures:|Errors:|Tests run)|BUILD FAILED|FAILURE: Build failed|\* What went wrong|\* Try|> Run with|> Get more)",
    r"^(?:[=_-]{3,} .* [=_-]{3,}|# (?:tests|suites|pass|fail|cancelled|skipped|todo|duration_ms) .*)$",
    r"^\[\.\.\. \d+ bytes left out",
    r"^(?:ok\b|PASS(?:ED)?\b|[✓✔])|(?:\.\.\. ok|PASSED)$",
];

/// Lines that name a cause, from the surest kind down.
const SIGNS: [&str; 6] = [
    r"^(?:FAILED|ERROR) \S+ - |^(?:E\s+)?(?:[\w.]+\.)?(?:[A-Z]\w*)?(?:Error|Exception)(?: \[\w+\])?(?::|$)|^panic: |panicked at ",
    r"^(?:fatal )?error(?:\[\w+\])?: |^\S+(?::\d+|\(\d+,\d+\)).* (?:fatal )?error\b|^\[ERROR\] |^E\s{2,}\S",
    r": (?:command )?not found$|No such file or directory|Permission denied|No module named|No rule to make",
    r"^\S+\.\w+:\d+(?::\d+)?:? \S|^\d+:\d+\s+error\s|^[A-Z]{1,4}\d{3,4} \S",
    r"^(?:--- FAIL|not ok|[✖✕✗×●])|\bFAIL(?:ED)?\b",
    r"(?i)\b(?:error|fatal|fail(?:ed|s|ure)?|cannot|can't|could not|expected|mismatch|missing|invalid|denied|refused|would reformat)\b",
];

/// The one-line cause of a failure, for a command whose tests' results are not known.
pub fn cause(output: &str) -> String {
    static IS_NOISE: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(NOISE).unwrap_or_default());
    static IS_SIGN: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(SIGNS).unwrap_or_default());
    let output = text::plain(output);
    let all: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let is_telling = |line: &str| !gate::is_remark(line) && !IS_NOISE.is_match(line);
    let telling: Vec<usize> = (0..all.len()).filter(|index| is_telling(all[*index])).collect();
    let ranked = telling.iter().filter_map(|index| Some((IS_SIGN.matches(all[*index]).into_iter().next()?, *index)));
    let line = match ranked.min().map(|(_, index)| index).or(telling.last().copied()) {
        // As Rust's panics and Node's assertions do, it leads up to the next line.
        Some(index) if all[index].ends_with(':') => all[index..all.len().min(index + 2)].join(" "),
        Some(index) => all[index].to_owned(),
        None => all.iter().find(|line| gate::is_remark(line)).or(all.last()).copied().unwrap_or_default().to_owned(),
    };
    super::one_line(line.strip_prefix("E ").unwrap_or(&line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_the_line_that_a_person_would_pick() {
        let node = "node:assert:95\n  throw new AssertionError(obj);\n  ^\n\nAssertionError [ERR_ASSERTION]: -1 == 5\n    \
                    at Object.<anonymous> (/w/t.js:1:24) {\n  code: 'ERR_ASSERTION',\n}\n\nNode.js v20.20.2\n";
        let python = "Traceback (most recent call last):\n  File \"t.py\", line 2, in <module>\n    raise ValueError(x)\n\
                      ValueError: no sum\nmake: *** [Makefile:2: test] Error 1\n";
        let rust = "   Compiling calc\nerror[E0425]: cannot find value `c`\n --> src/lib.rs:2:9\n  |\n\
                    error: could not compile `calc` (lib) due to 1 previous error\n";
        for (output, line) in [
            (node, "AssertionError [ERR_ASSERTION]: -1 == 5"),
            (python, "ValueError: no sum"),
            (rust, "error[E0425]: cannot find value `c`"),
            (
                "thread 'main' panicked at a.rs:1:2:\nno sum\nnote: run with",
                "thread 'main' panicked at a.rs:1:2: no sum",
            ),
            ("F821 Undefined name `c`\n --> calc.py:2:16\n  |\n\nFound 1 error.\n", "F821 Undefined name `c`"),
            ("# calc\n./a.go:3:9: undefined: c\nFAIL\tcalc [build failed]\nFAIL\n", "./a.go:3:9: undefined: c"),
            ("a.c:1:2: warning: odd\na.c:3:4: error: no c\n1 error generated.", "a.c:3:4: error: no c"),
            ("sh check.sh\n\x1b[31msum is wrong\x1b[0m\nmake: *** [Makefile:2: test] Error 1", "sum is wrong"),
            ("}\n2 failed, 1 passed\n[the command exited with code 1]", "[the command exited with code 1]"),
            ("", ""),
        ] {
            assert_eq!(cause(output), line);
        }
    }
}
