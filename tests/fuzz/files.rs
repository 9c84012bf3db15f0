//! Files that people and agents save.

use pipe_blocks::context::markup;
use pipe_blocks::context::skills::Skill;
use pipe_blocks::wiki::page;
use pipe_engine::checks::{Checks, Declared};
use pipe_engine::tasks;
use pipe_host::files::{Blobs, Entry, Globs, MemoryBlobs, Mode, RelPath, Tree};
use pipe_host::git::Ignores;
use pipe_host::{Refusable, text};
use pipe_report::dashboard::Diff;
use serde_json::json;

use crate::{Target, parts, texts};

pub fn tree(files: &[(&str, &str)], blobs: &MemoryBlobs) -> Tree {
    let entry = |text: &str| Some(Entry { mode: Mode::File, hash: blobs.put(text.as_bytes()).unwrap() });
    Tree::default().edit(files.iter().map(|(path, text)| (RelPath::new(path).unwrap(), entry(text))))
}

pub const TEXT: Target = Target {
    samples: || [texts(&["one\r\ntwo é\n", "\u{feff}\u{1b}[1m𝄞\u{202e}"]), vec![b"\xff\xfea\0\n\0".into()]].concat(),
    check: |input| {
        let (decoded, limit) = (text::decode(input), input.len() % 40);
        let marked = format!("\u{feff}{}", decoded.replace('\n', "\r\n"));
        let little = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        let big = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_be_bytes));
        assert!([marked.as_bytes(), &little, &big].iter().all(|saved| text::decode(saved) == decoded));
        let line = text::headline(&decoded, limit + 1);
        assert!(line.chars().count() <= limit + 1 && !line.contains(char::is_control), "{line:?}");
        assert!(text::excerpt(&decoded, limit).len() < limit + 50);
    },
};

pub const TASKS: Target = Target {
    samples: || {
        texts(&[
            "jsonl§{\"id\": 1, \"signal\": \"a\", \"files\": {\"a/b.py\": \"x\"}}\n# no\n{\"prompt\": \"b\", \"n\": [1]}\n",
            "json§{\"tasks\": [{\"task_id\": \"t\", \"input\": \"a\", \"check\": \"true\", \"hidden\": {\"c#tests\": \"x\"}}]}",
            "yaml§- &a {signal: a, split: holdout, group: 1.10, base: 12e3}\n- <<: *a\n  signal: |\n    b\n",
            "csv§Title\n\nID,Question,Entry Point,files\n1,\"a, \"\"b\"\"\nc\",x,\"{\"\"a\"\": \"\"b\"\"}\"\n2,é\n",
            "§id; signal; split\n1; \"a;b\"; search\n",
            "tsv§signal\tn\na\t1\n",
        ])
    },
    check: |input| {
        let [ending, saved] = parts(input);
        let Ok(read) = tasks::parse(&text::decode(saved.as_bytes()), &ending) else { return };
        let rows: String = read.iter().map(|task| format!("{}\n", task.to_row())).collect();
        assert_eq!(tasks::parse(&rows, "jsonl"), Ok(read));
    },
};

/// What `git apply` would make of the hunks of one file.
fn patched(before: &str, diff: &str) -> String {
    let (old, mut new, mut next) = (Vec::from_iter(before.split_inclusive('\n')), String::new(), 0);
    let mut lines = diff.split_inclusive('\n').skip_while(|line| !line.starts_with("@@ -")).peekable();
    while let Some(line) = lines.next() {
        let is_unended = lines.next_if(|line| line.starts_with('\\')).is_some();
        let (mark, text) = line[..line.len() - usize::from(is_unended)].split_at(1);
        if mark == "@" {
            let range = text["@ -".len()..].split(' ').next().unwrap();
            let start =
                range.split(',').next().unwrap().parse::<usize>().unwrap() - usize::from(!range.ends_with(",0"));
            new.extend(old[std::mem::replace(&mut next, start)..start].iter().copied());
            continue;
        }
        if mark != "+" {
            assert_eq!(old[next], text);
            next += 1;
        }
        new.extend((mark != "-").then_some(text));
    }
    new + &old[next..].concat()
}

pub const PATCH: Target = Target {
    samples: || {
        texts(&[
            "1\n2\n3\n4\n5\n§one\n2\n3\n4\n5\n§1\n2\n3\n4\nfive",
            "a\r\n\na\n\nb\n§a\r\n\nb\n§c\na\r\n\na\n\nb\n",
            "§-- a\n@@ -1 +1 @@\ndiff --git a b\n\\ No\n§",
        ])
    },
    check: |input| {
        let (texts, blobs) = (parts::<3>(input), MemoryBlobs::default());
        let [base, ours, theirs] = texts.each_ref().map(|text| tree(&[("file", text)], &blobs));
        let (ours, theirs) = (base.diff(&ours), base.diff(&theirs));
        let diff = String::from_utf8(pipe_host::files::diff(&ours, &blobs).unwrap()).unwrap();
        if !input.contains(&0) {
            assert_eq!(patched(&texts[0], &diff), texts[1]);
            let shown = &json!(Diff::of([&ours], &blobs).unwrap())["files"][0];
            let counted = shown["added"].as_u64().unwrap_or(0) + shown["removed"].as_u64().unwrap_or(0);
            assert_eq!(counted as usize, pipe_host::files::changed_lines(&ours, &blobs).unwrap());
        }
        let merged = pipe_host::files::merge(&[&ours, &theirs], &blobs).unless_refused().unwrap();
        assert_eq!(merged, pipe_host::files::merge(&[&theirs, &ours], &blobs).unless_refused().unwrap());
    },
};

pub const PATTERNS: Target = Target {
    samples: || texts(&["tests/**§tests/a/b.py", "*.{rs,[a-c]?}§src/./é.rs", "/build/\n!\\#keep\n**/x §build/x"]),
    check: |input| {
        let ([pattern, path], blobs) = (parts(input), MemoryBlobs::default());
        // Each folder of a path is matched anew, and no file system takes a longer one.
        let Ok(path) = RelPath::new(&path[..path.floor_char_boundary(4096)]) else { return };
        let (path, below) = (path.as_str(), format!("{path}/below"));
        let rules = tree(&[(".gitignore", &pattern), ("src/.gitignore", &pattern)], &blobs);
        let ignores = Ignores::new(&rules, None, &blobs).unwrap();
        assert!(!ignores.hides(path, true) || ignores.hides(&below, false));
        if let Ok(globs) = Globs::new(&[pattern]) {
            assert!(!globs.matches(path) || globs.matches(&below));
        }
    },
};

pub const MANIFESTS: Target = Target {
    samples: || {
        texts(&[
            "[tool.pytest.ini_options]\naddopts = [['-q']]\n[project]\nentry-points = {pytest11 = {a = 1.5}}\n",
            "[tool:pytest]\naddopts = -q\n# no\n[options]\npytest11 = a\n",
            r#"{"scripts": {"test": "npm run a && b", "prea": "yarn test", "test:x": "c"}, "jest": {}}"#,
            "[[bin]]\ntest = false\n[lib]\ndoctest = true\n[profile.test]\nwhen = 1979-05-27\n",
        ])
    },
    check: |input| {
        let ([saved], blobs) = (parts(input), MemoryBlobs::default());
        let plain = text::decode(saved.as_bytes()).replace('\u{feff}', "");
        for name in ["pyproject.toml", "setup.cfg", "package.json", "Cargo.toml"] {
            let resaved = tree(&[(name, &format!("\u{feff}{}", plain.replace('\n', "\r\n")))], &blobs);
            let start = tree(&[(name, &plain)], &blobs);
            let checks = Checks::new(Declared { commands: &["npm test; ruff"], ..Declared::default() }, &start, &blobs);
            let layers = checks.unwrap().split(&start.diff(&resaved), &blobs).unwrap();
            assert!(layers.altered.is_empty() || plain.contains('\0'), "{name}");
        }
    },
};

pub const MARKDOWN: Target = Target {
    samples: || {
        texts(&[
            "---\nname: a-skill\ndescription: Does: this\nmetadata: {a: [1]}\n---\n# Title\n\nSee @docs/a.md, [b](<../b%20c.md#x>).",
            "```md\n# Title\n\n[[page]] [a](./a.md) `@no` <!-- @no -->\nReplaces: a, `b.md`\n```",
            "# T\n\nQuestion: a\n\nAnswer: b\n\nSee also: [a](a.md)",
        ])
    },
    check: |input| {
        let text = text::decode(input);
        assert!(text.ends_with(page::front_matter(&text).1));
        let _any = (page::read_reply(&text), page::told(&text), page::links(&text), page::cue(&text, ""));
        let (slug, plain) = (page::slug(page::title(&text)), page::plain(&text, &text, &text));
        assert!(!slug.is_empty() && !slug.contains(['/', '.']) && slug.len() < 240, "{slug:?}");
        assert_eq!((page::front_matter(&plain).0, page::links(&plain)), (None, Vec::new()));
        let _any = (Skill::parse("a-skill", "SKILL.md", &text), markup::cut(&text, input.len() % 20, None));
        for written in [markup::imports(&text), markup::links(&text)].concat() {
            assert!(markup::beside("docs/a.md", &written).split('/').all(|part| part != "."));
        }
    },
};
