//! Agent Skills: a folder each, with a SKILL.md whose front matter names and describes it.

use pipe_engine::block::Briefing;
use pipe_engine::config::yaml;
use pipe_engine::harness::BuildContext;
use pipe_engine::run::RunContext;
use pipe_host::text;

use super::markup;
use crate::wiki::front_matter;

pub const FILE: &str = "SKILL.md";
const KEYS: &[&str] = &["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const NAME_LETTERS: usize = 64;
const DESCRIPTION_LETTERS: usize = 1024;

pub struct Skill {
    name: String,
    description: String,
    /// Of its SKILL.md, from the harness's folder.
    pub path: String,
    pub text: String,
}

/// The skills in `folders`, each of which may be a skill itself. Of two with one name, the earlier counts.
pub fn read(context: &BuildContext<'_>, folders: &[String]) -> Vec<Skill> {
    let mut skills: Vec<Skill> = Vec::new();
    for folder in folders {
        if !context.exists(folder) {
            context.warn(format!("context: there is no folder of skills at {folder}"));
        }
        let folder = context.resolve(folder);
        let inner = context.list(&folder).into_iter().map(|name| markup::join(&folder, &name));
        for home in [folder.clone()].into_iter().chain(inner) {
            let Some(file) = context.list(&home).into_iter().find(|name| name.eq_ignore_ascii_case(FILE)) else {
                continue;
            };
            let path = markup::join(&home, &file);
            let (skill, errors) = match context.read(&path) {
                Ok(text) => Skill::parse(markup::name(&home), &path, &text),
                Err(error) => {
                    context.warn(format!("context: a skill is left out: {error}"));
                    continue;
                }
            };
            if !errors.is_empty() {
                context.warn(format!("context: {path} is used, but breaks the skill format: {}", errors.join("; ")));
            }
            if skills.iter().all(|known| known.name != skill.name) {
                skills.push(skill);
            }
        }
    }
    skills
}

impl Skill {
    /// The best that can be made of it, and how it breaks its specification.
    pub fn parse(folder: &str, path: &str, text: &str) -> (Self, Vec<String>) {
        let (head, body) = front_matter(text);
        let keys = head.and_then(|head| yaml::parse(head, &|_| false).ok()).unwrap_or_default();
        // A colon in a description is the commonest slip, and leaves the line readable.
        let line = |key: &str| head?.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        let field = |key: &str| keys[key].as_str().or_else(|| line(key)).map(str::trim).filter(|text| !text.is_empty());
        let (name, description) = (field("name"), field("description"));
        let is_plain = |name: &str| {
            let is_word = |word: &str| !word.is_empty() && word.chars().all(|it| it.is_lowercase() || it.is_numeric());
            name.split('-').all(is_word) && name.chars().count() <= NAME_LETTERS
        };
        let is_long = description.is_some_and(|text| text.chars().count() > DESCRIPTION_LETTERS);
        let errors = [
            (!keys.is_object(), "it has no valid front matter"),
            (name.is_none(), "it has no name"),
            (name.is_some_and(|name| name != folder), "its name is not its folder's"),
            (name.is_some_and(|name| !is_plain(name)), "its name is not up to 64 small letters, digits and hyphens"),
            (description.is_none(), "it has no description"),
            (is_long, "its description is over 1024 characters"),
        ];
        let unknown = keys.as_object().into_iter().flat_map(|keys| keys.keys()).filter(|key| !KEYS.contains(&&***key));
        let unknown = unknown.map(|key| format!("`{}` is no key of a skill", text::headline(key, 40)));
        let errors = errors.into_iter().filter(|(is, _)| *is).map(|(_, error)| error.to_owned()).chain(unknown);
        let first_line = body.lines().map(|line| line.trim_matches(['#', ' '])).find(|line| !line.is_empty());
        let skill = Self {
            name: text::headline(name.unwrap_or(folder), NAME_LETTERS),
            description: text::headline(description.or(first_line).unwrap_or_default(), DESCRIPTION_LETTERS),
            path: path.to_owned(),
            text: text.trim().to_owned(),
        };
        (skill, errors.collect())
    }

    fn is_named_in(&self, question: &str) -> bool {
        let spaced = |text: &str| format!(" {} ", text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), " "));
        spaced(question).contains(&spaced(&self.name))
    }
}

/// A line for each, in about `budget` tokens. An agent that cannot open a skill gets all of it when the task names it.
pub fn tell<'a>(
    skills: impl Iterator<Item = &'a Skill>,
    context: &RunContext<'_>,
    briefing: &Briefing<'_>,
    budget: usize,
) -> String {
    let (mut left, mut lines, mut any_in_reach) = (budget, Vec::new(), false);
    for skill @ Skill { name, description, .. } in skills {
        let place = super::within_reach(context, briefing, &skill.path);
        any_in_reach |= place.is_some();
        let label = place.as_ref().map_or_else(|| format!("- {name}"), |path| format!("- {name} ({path})"));
        let whole = (place.is_none() && skill.is_named_in(briefing.question))
            .then(|| format!("{label}: {description}\n\n{}\n", front_matter(&skill.text).1.trim()));
        let fitting = whole.into_iter().chain([format!("{label}: {description}")]).find(|it| text::tokens(it) <= left);
        let line = fitting.unwrap_or(label);
        left = left.saturating_sub(text::tokens(&line));
        lines.push(line);
    }
    let advice = if any_in_reach { "Read a skill's file when the task calls for it.\n" } else { "" };
    format!("{advice}{}", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skill_that_breaks_its_specification_is_still_understood() {
        for (text, name, description, error) in [
            ("---\nname: pdf\ndescription: >\n  Reads\n  files\n---\nBody", "pdf", "Reads files", None),
            ("---\nname: pdf\ndescription: Use when: asked\n---\n", "pdf", "Use when: asked", Some("front matter")),
            ("---\nname: PDF Tool\ndescription: Reads\n---\n", "PDF Tool", "Reads", Some("folder")),
            ("---\nname: pdf\ndescription: Reads\nversion: 2\n---\n", "pdf", "Reads", Some("`version`")),
            ("# Reads files\nBody", "pdf", "Reads files", Some("front matter")),
        ] {
            let (skill, errors) = Skill::parse("pdf", "pdf/SKILL.md", text);
            assert_eq!((skill.name.as_str(), skill.description.as_str()), (name, description));
            assert!(error.map_or(errors.is_empty(), |error| errors[0].contains(error)), "{errors:?}");
        }
    }
}
