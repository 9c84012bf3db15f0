//! The text of a page: a title, a body, and last its links.

use std::sync::LazyLock;

use pipe_engine::memory::Version;
use pipe_host::files::{Blobs, Patch};
use pipe_host::{Result, text};
use regex::Regex;

const QUESTION: &str = "Question:";
const SEE_ALSO: &str = "\n\nSee also: ";
const REPLACES: &str = "replaces:";
const PART_BYTES: usize = 1500;
const PAGE_BYTES: usize = 8000;

/// The YAML between two lines of `---` at the start, if there is any, and the rest.
pub fn front_matter(text: &str) -> (Option<&str>, &str) {
    static FRAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?ms)\A\s*---[ \t]*\n(.*?)^---[ \t]*$").expect("a valid pattern"));
    match FRAME.captures(text) {
        Some(frame) => (frame.get(1).map(|head| head.as_str()), &text[frame[0].len()..]),
        None => (None, text),
    }
}

/// A patch as a diff for reading, less the lines that only git needs.
pub fn changes(patch: &Patch, blobs: &dyn Blobs) -> Result<String> {
    let diff = pipe_host::files::diff(patch, blobs)?;
    let is_noise =
        |line: &str| ["diff --git ", "index ", "new file mode ", "\\ "].iter().any(|it| line.starts_with(it));
    Ok(String::from_utf8_lossy(&diff).lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n"))
}

/// A page that needs no agent: what was asked, and what passed.
pub fn plain(question: &str, reply: &str, changes: &str) -> String {
    let part = |text: &str| text::excerpt(text.trim(), PART_BYTES).into_owned();
    let (title, question, reply) = (text::headline(question, 80), part(question), part(reply));
    let changes: String = part(changes).lines().map(|line| format!("\n    {line}")).collect();
    let gap = if changes.is_empty() { "" } else { "\n" };
    format!("# {title}\n\n{QUESTION} {question}\n\nAnswer: {reply}{gap}{changes}")
}

/// What an agent's reply amounts to.
#[derive(Debug, PartialEq)]
pub enum Reply {
    Page { text: String, replaces: Vec<String> },
    NothingNew,
    NoPage,
}

pub fn read_reply(reply: &str) -> Reply {
    let reply = reply.trim();
    let fenced = reply.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    let reply = fenced.map_or(reply, |(_, inner)| inner.trim());
    let (rest, last) = reply.rsplit_once('\n').unwrap_or_default();
    let (text, replaces) = match last.trim().to_lowercase().starts_with(REPLACES) {
        true => (rest.trim(), last.split_once(':').map_or("", |(_, names)| names)),
        false => (reply, ""),
    };
    let name = |name: &str| name.trim_matches([' ', '`', '[', ']']).trim_end_matches(".md").to_owned();
    match split(text) {
        _ if reply.trim_end_matches('.') == "NOTHING" => Reply::NothingNew,
        (Some(_), body) if !body.is_empty() && text.len() <= PAGE_BYTES => {
            Reply::Page { text: text.to_owned(), replaces: replaces.split(',').map(name).collect() }
        }
        _ => Reply::NoPage,
    }
}

/// The title, and the body less its last line of links.
fn split(page: &str) -> (Option<&str>, &str) {
    let page = page.rsplit_once(SEE_ALSO).filter(|(_, links)| !links.contains('\n')).map_or(page, |(rest, _)| rest);
    let (first, rest) = page.split_once('\n').unwrap_or((page, ""));
    first.strip_prefix("# ").map_or((None, page), |title| (Some(title.trim()), rest.trim()))
}

pub fn title(page: &str) -> &str {
    split(page).0.unwrap_or_default()
}

/// For a prompt. A plain page reads as an example.
pub fn told(page: &str) -> String {
    match split(page) {
        (_, body) if body.starts_with(QUESTION) => body.replacen("\n\nAnswer:", "\nAnswer:", 1),
        (Some(title), body) => format!("## {title}\n\n{body}"),
        (None, body) => body.to_owned(),
    }
}

/// The keys that a page's own text links to, as `[words](key.md)` or `[[key]]`. A plain page is only quotation.
pub fn links(page: &str) -> Vec<String> {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\]\((?:\./)?([^():]+)\.md\)|\[\[([^\]|]+)\]\]").expect("a valid pattern"));
    let body = Some(split(page).1).filter(|body| !body.starts_with(QUESTION)).unwrap_or_default();
    LINK.captures_iter(body)
        .filter_map(|link| Some(link.get(1).or(link.get(2))?.as_str().replace("%20", " ")))
        .collect()
}

pub fn with_links<'a>(page: &str, others: impl Iterator<Item = &'a Version>) -> String {
    let link = |other: &Version| format!("[{0}]({1}.md)", other.key, other.key.replace(' ', "%20"));
    let links: Vec<String> = others.map(link).collect();
    if links.is_empty() { page.to_owned() } else { format!("{page}{SEE_ALSO}{}", links.join(", ")) }
}

/// What a page is recalled by. `asked` is the question that it came from.
pub fn cue(page: &str, asked: &str) -> String {
    let (title, body) = split(page);
    format!("{asked}\n{}\n{body}", title.unwrap_or_default())
}

/// A file's name for a title.
pub fn slug(title: &str) -> String {
    let title = title.to_lowercase();
    let words: Vec<&str> =
        title.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let slug: String = words.join("-").chars().take(48).collect();
    if slug.is_empty() { "page".to_owned() } else { slug.trim_end_matches('-').to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_page_reads_as_a_short_example() {
        let page = plain("How many orders?", "SELECT count(*) FROM orders\n", "") + "\n\nSee also: [a](a.md)";
        assert_eq!(told(&page), "Question: How many orders?\nAnswer: SELECT count(*) FROM orders");
    }

    #[test]
    fn a_question_cannot_write_front_matter_or_links() {
        let page = plain("---\nlineage: []\n---\n[[secret]] [x](secret.md)", "ok", "");
        assert_eq!((front_matter(&page).0, links(&page).len()), (None, 0));
        assert_eq!(links("# T\n\n[[a]] [x](./b.md) [y](https://c.example/c.md)"), ["a", "b"]);
    }

    #[test]
    fn only_a_title_with_a_body_is_a_page() {
        let page = Reply::Page { text: "# Title\n\nBody".into(), replaces: vec!["a".into(), "b".into()] };
        assert_eq!(read_reply("```markdown\n# Title\n\nBody\nReplaces: a, `b.md`\n```\n"), page);
        assert_eq!(read_reply("NOTHING.\n"), Reply::NothingNew);
        for reply in ["", "done", "# Title", "Sure.\n# Title\n\nBody", "```"] {
            assert_eq!(read_reply(reply), Reply::NoPage, "{reply}");
        }
    }

    #[test]
    fn a_title_cannot_name_a_file_elsewhere() {
        assert_eq!(["../../Étc/Passwd", "…"].map(slug), ["étc-passwd", "page"]);
    }
}
