//! What an instruction file points at.

use std::sync::LazyLock;

use pipe_host::files::RelPath;
use regex::Regex;

/// The lines outside fenced code and comments, less their inline code.
fn prose(text: &str) -> Vec<String> {
    static ASIDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)<!--.*?-->").expect("a valid pattern"));
    let (text, mut fence, mut lines) = (ASIDE.replace_all(text, " "), None, Vec::new());
    for line in text.lines() {
        let mark = ["```", "~~~"].into_iter().find(|mark| line.trim_start().starts_with(mark));
        match (fence, mark) {
            (None, Some(_)) => fence = mark,
            (None, None) => lines.push(line.split('`').step_by(2).collect::<Vec<_>>().join(" ")),
            _ if fence == mark => fence = None,
            _ => {}
        }
    }
    lines
}

/// Each `@path`, as it is written. Whether it is a file, or someone's name, only the disk can tell.
pub fn imports(text: &str) -> Vec<String> {
    let path = |word: &str| {
        let path = word.trim_start_matches(['(', '*']).strip_prefix('@')?.split('#').next()?;
        Some(path.trim_end_matches(['.', ',', ';', ':', ')', '!', '?', '*']).to_owned()).filter(|path| !path.is_empty())
    };
    prose(text).iter().flat_map(|line| line.split_whitespace().filter_map(path)).collect()
}

/// The relative paths of the Markdown files that it links to.
pub fn links(text: &str) -> Vec<String> {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\]\(<?([^\s():#>/][^\s():#>]*\.md)[\s#>)]").expect("a valid pattern"));
    prose(text).iter().flat_map(|line| LINK.captures_iter(line).map(|link| link[1].replace("%20", " "))).collect()
}

/// Whether a path names text for readers, and not something that a build or a test may need.
pub fn is_prose(path: &str) -> bool {
    let name = name(path).to_lowercase();
    let needed = ["requirements", "constraints.txt", "cmakelists"].iter().any(|start| name.starts_with(start));
    !needed && [".md", ".mdc", ".mdx", ".markdown", ".rst", ".txt", "rules"].iter().any(|end| name.ends_with(end))
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The path that `written` stands for in the file `from`.
pub fn beside(from: &str, written: &str) -> String {
    join(&from[..from.len() - name(from).len()], written)
}

/// `path` as seen from `folder`, with no `.` in it, and `..` only at its start.
pub fn join(folder: &str, path: &str) -> String {
    let is_whole = folder.is_empty() || path.starts_with('/') || path.starts_with("~/");
    let (whole, mut parts) = (if is_whole { path.to_owned() } else { format!("{folder}/{path}") }, Vec::new());
    for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match parts.last() {
            Some(last) if part == ".." && *last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// The start of `text` in about `tokens`, in whole lines where it can be, and where the rest is.
pub fn cut(text: &str, tokens: usize, rest: Option<&RelPath>) -> String {
    let head = &text[..text.floor_char_boundary(tokens.saturating_mul(4))];
    let head = head.rsplit_once('\n').map_or(head, |(lines, _)| lines).trim_end();
    match rest {
        Some(path) => format!("{head}\n[The rest is in {path}.]"),
        None => format!("{head}\n[The rest is left out.]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_comments_and_addresses_import_nothing() {
        let text = "See @docs/a.md, (@b.md#top).\nme@example.com `@c.md` <!-- @d.md -->\n```\n@e.md\n~~~\n```\n@f.md @";
        assert_eq!(imports(text), ["docs/a.md", "b.md", "f.md"]);
    }

    #[test]
    fn only_local_markdown_counts_as_a_link() {
        let text = "[a](docs/a.md#x) [b](https://x.example/b.md) [c](c.py) [d](/d.md) [e](my%20e.MD \"title\")";
        assert_eq!(links(text), ["docs/a.md", "my e.MD"]);
    }

    #[test]
    fn paths_are_joined_as_the_disk_would() {
        let joined = [("a/b.md", "../c.md"), ("b.md", "./c.md"), ("../a/b.md", "../../c"), ("a/b.md", "/c")];
        assert_eq!(joined.map(|(from, path)| beside(from, path)), ["c.md", "c.md", "../../c", "/c"]);
    }
}
