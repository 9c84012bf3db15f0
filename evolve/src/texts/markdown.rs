//! A text as blocks: list items, paragraphs and code blocks, between headings and front matter.

use serde::{Deserialize, Serialize};

use super::Form;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shape {
    /// A heading, front matter, blank lines after a list, or a part of a template that is no plain text.
    Fixed,
    Item,
    /// Or a code block, or a whole skill.
    Paragraph,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Block {
    pub shape: Shape,
    /// With its line ends and, unless it is an item, the blank lines after it.
    pub text: String,
}

impl Block {
    /// Its words in small letters, by which two blocks count as the same.
    pub fn key(&self) -> String {
        words(&self.text).join(" ")
    }
}

pub(super) fn words(text: &str) -> Vec<String> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

pub(super) fn has_template_syntax(text: &str) -> bool {
    ["{{", "{%", "{#", "#}", "%}"].iter().any(|mark| text.contains(mark))
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

fn is_heading(line: &str) -> bool {
    line.starts_with('#') && line.trim_start_matches('#').starts_with(char::is_whitespace)
}

fn is_item(line: &str) -> bool {
    let after_number = line.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let marks: &[char] = if after_number.len() < line.len() { &['.', ')'] } else { &['-', '*', '+'] };
    after_number.strip_prefix(marks).is_some_and(|rest| rest.starts_with([' ', '\t']))
}

fn fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| "`~".contains(*mark))?;
    Some(&line[..line.len() - line.trim_start_matches(mark).len()]).filter(|fence| fence.len() >= 3)
}

/// The blocks hold every byte of `text`, in order.
pub(super) fn split(text: &str, form: Form) -> Vec<Block> {
    if form == Form::Skill {
        return Vec::from_iter((!text.is_empty()).then(|| Block { shape: Shape::Paragraph, text: text.to_owned() }));
    }
    let body = text.strip_prefix('\u{feff}');
    let mut blocks = Vec::from_iter(body.map(|_| Block { shape: Shape::Fixed, text: "\u{feff}".into() }));
    let lines = Vec::from_iter(body.unwrap_or(text).split_inclusive('\n'));
    let mut start = 0;
    while start < lines.len() {
        let (shape, length) = first_block(&lines[start..], start == 0);
        let blanks = lines[start + length..].iter().take_while(|line| shape != Shape::Item && is_blank(line)).count();
        let text = lines[start..start + length + blanks].concat();
        blocks.push(Block {
            shape: if form.is_template() && has_template_syntax(&text) { Shape::Fixed } else { shape },
            text,
        });
        start += length + blanks;
    }
    blocks
}

/// Its shape, and how many lines it has.
fn first_block(lines: &[&str], is_at_top: bool) -> (Shape, usize) {
    let (first, rest) = (lines[0], &lines[1..]);
    let closed_by = |mark: &str| rest.iter().position(|line| line.starts_with(mark)).map(|end| end + 2);
    let starts_another = |line: &str| is_heading(line) || is_item(line) || fence(line).is_some();
    if let Some(length) = closed_by("---").filter(|_| is_at_top && first.trim_end() == "---") {
        (Shape::Fixed, length)
    } else if is_blank(first) || is_heading(first) {
        (Shape::Fixed, 1)
    } else if let Some(fence) = fence(first) {
        (Shape::Paragraph, closed_by(fence).unwrap_or(lines.len()))
    } else if is_item(first) {
        // All that is indented belongs to it, across blank lines too.
        let is_inside = |place: &usize| {
            let is_indented = |line: &&str| line.starts_with([' ', '\t']) && !is_blank(line);
            match rest[*place] {
                line if is_blank(line) => {
                    rest[*place..].iter().take(4).find(|line| !is_blank(line)).is_some_and(is_indented)
                }
                line => !starts_another(line),
            }
        };
        (Shape::Item, 1 + (0..rest.len()).take_while(is_inside).count())
    } else {
        let length = 1 + rest.iter().take_while(|line| !is_blank(line) && !starts_another(line)).count();
        let is_underlined =
            length > 1 && ['=', '-'].iter().any(|mark| lines[length - 1].trim().chars().all(|it| it == *mark));
        (if is_underlined { Shape::Fixed } else { Shape::Paragraph }, length)
    }
}

/// Joins blocks, each with whether it is new. A new one gets `line_end`, and is set apart from its neighbours.
pub(super) fn join<'a>(blocks: impl Iterator<Item = (&'a Block, bool)>, line_end: &str) -> String {
    let (mut joined, mut last) = (String::new(), (Shape::Fixed, false));
    for (block, is_new) in blocks {
        if (is_new || last.1) && !joined.trim_start_matches('\u{feff}').is_empty() && !is_blank(&block.text) {
            if !joined.ends_with('\n') {
                joined += line_end;
            }
            let is_in_list = (last.0, block.shape) == (Shape::Item, Shape::Item);
            if !is_in_list && !joined.lines().next_back().is_some_and(is_blank) {
                joined += line_end;
            }
        }
        match is_new {
            true => joined.extend(block.text.trim_end().lines().flat_map(|line| [line, line_end])),
            false => joined += &block.text,
        }
        last = (block.shape, is_new);
    }
    joined
}
