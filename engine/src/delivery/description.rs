//! What a commit and its pull request say. Words from an issue or an agent are quoted, so that no forge acts on them.

use std::sync::LazyLock;

use pipe_host::text;
use regex::Regex;

use crate::record::{Status, StoredRun};
use crate::tasks::{self, Task};

const QUOTED_BYTES: usize = 4000;
const LISTED: usize = 20;

pub(super) struct Description {
    pub title: String,
    /// Each with the sentence that leads in, and the text that it quotes.
    sections: Vec<(&'static str, String)>,
    facts: String,
    closes: Option<String>,
    run: String,
}

impl Description {
    pub fn of(run: &StoredRun, task: &Task, is_forced: bool) -> Self {
        let report = &run.report;
        let (first_line, rest) = task.signal.trim().split_once('\n').unwrap_or((task.signal.trim(), ""));
        let title = text::headline(first_line, 72);
        let is_all_in_title = rest.trim().is_empty() && title == first_line;
        let evidence = report.evidence.iter().chain(&report.reason).cloned();
        let evidence = evidence.chain(listed(&report.fixed).map(|test| format!("- {test}")));
        let verdict = match report.status {
            Status::Verified if is_forced => "Verified, but the gates were not run on this very commit:",
            Status::Verified => "Verified:",
            _ => "NOT verified:",
        };
        let sections = [
            ("The task:", if is_all_in_title { String::new() } else { task.signal.clone() }),
            (
                "Changes that were asked for:",
                run.inputs.draft.iter().flat_map(|it| it.requests.clone()).collect::<Vec<_>>().join("\n\n"),
            ),
            ("The agent's summary:", report.output.clone().unwrap_or_default()),
            (verdict, Vec::from_iter(evidence).join("\n")),
            (
                "Discarded changes to existing checks or protected files:",
                Vec::from_iter(listed(&report.discarded)).join("\n"),
            ),
        ];
        let quoted = |(lead, said): (_, String)| (lead, inert(&text::excerpt(said.trim(), QUOTED_BYTES)));
        let mut facts = vec![text::count(report.attempts as usize, "attempt"), text::seconds(report.work_s())];
        facts.extend(
            report
                .usage
                .cost_usd
                .map(|cost| text::dollars(cost) + if report.cost_estimated { " (estimate)" } else { "" }),
        );
        facts.extend(report.usage.tokens().map(|tokens| format!("{tokens} tokens")));
        Self {
            title: inert(&title),
            sections: sections.into_iter().map(quoted).filter(|(_, said)| !said.is_empty()).collect(),
            facts: format!("It took {}.", facts.join(", ")),
            closes: tasks::issue(task).map(|issue| format!("Closes {issue}")),
            run: report.id.clone(),
        }
    }

    fn body(&self, quote: impl Fn(&str) -> String) -> String {
        let sections = self.sections.iter().map(|(lead, said)| format!("{lead}\n\n{}", quote(said)));
        let ending =
            [self.facts.clone()].into_iter().chain(self.closes.clone()).chain([format!("Pipe-Run: {}", self.run)]);
        Vec::from_iter(sections.chain(ending)).join("\n\n")
    }

    /// An indented line is no trailer, and starts no patch.
    pub fn commit_message(&self) -> String {
        let indent = |said: &str| {
            Vec::from_iter(said.lines().map(|line| format!("    {line}").trim_end().to_owned())).join("\n")
        };
        format!("{}\n\n{}\n", self.title, self.body(indent))
    }

    pub fn markdown(&self) -> String {
        self.body(|said| {
            let longest = said.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest.max(2) + 1);
            format!("{fence}text\n{said}\n{fence}")
        })
    }
}

fn listed(names: &[String]) -> impl Iterator<Item = String> {
    let more = (names.len() > LISTED).then(|| format!("and {} more", names.len() - LISTED));
    names.iter().take(LISTED).map(|name| text::headline(name, 200)).chain(more)
}

/// Wherever they stand in a commit, forges act on words that close an issue or skip CI, and on mentions.
fn inert(said: &str) -> String {
    static RULES: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        [
            (
                r"(?i)\b((?:clos|resolv|fix|implement)(?:e|es|ed|ing|s)?\b:?\s*)(\S*#\d|GH-\d|https?://\S+/issues/)",
                "${1}(issue) $2",
            ),
            (r"(?i)\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]", "($1)"),
            (r"(^|[^\w`])@(\w)", "$1@\u{200b}$2"),
        ]
        .map(|(pattern, to)| (Regex::new(pattern).expect("a valid pattern"), to))
    });
    let printable = text::printable(&text::plain(said)).into_owned();
    RULES.iter().fold(printable, |said, (pattern, to)| pattern.replace_all(&said, *to).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_words_close_nothing_skip_nothing_and_call_nobody() {
        let said = inert("Fixes #3, closes: a/b#4 [skip ci] @all, me@example.com, see #5");
        assert_eq!(said, "Fixes (issue) #3, closes: (issue) a/b#4 (skip ci) @\u{200b}all, me@example.com, see #5");
    }
}
