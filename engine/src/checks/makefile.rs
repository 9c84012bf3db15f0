//! The part of a Makefile or justfile that some targets use.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// Variables that make or its built-in rules read unasked.
const IMPLICIT: &str = "SHELL .SHELLFLAGS MAKE MAKEFLAGS PATH VPATH .RECIPEPREFIX .DEFAULT_GOAL CC CXX CFLAGS CXXFLAGS";

enum Statement<'a> {
    Rule { targets: Vec<&'a str>, needs: Vec<&'a str> },
    Variable { name: &'a str, value: &'a str },
    Directive,
}

/// A statement with its text, and its recipe where it is a rule.
struct Item<'a> {
    statement: Statement<'a>,
    line: &'a str,
    recipe: Vec<&'a str>,
}

/// What running some targets involves.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Used {
    /// The targets reached, with the files that they need.
    pub targets: BTreeSet<String>,
    /// Their recipes, with variables filled in.
    pub commands: Vec<String>,
    pub includes: Vec<String>,
    /// Every line that bears on them. Two files with the same lines run the same.
    pub lines: Vec<String>,
}

/// The empty name among `goals` stands for the default one.
pub fn used(text: &str, goals: &BTreeSet<String>) -> Used {
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let items = items(&text);
    let named = |goal: &String| if goal.is_empty() { default_goal(&items).to_owned() } else { goal.clone() };
    let (mut used, mut pending) = (Used::default(), Vec::from_iter(goals.iter().map(named)));
    let mut reached = BTreeSet::new();
    while let Some(target) = pending.pop() {
        if !used.targets.insert(target.clone()) {
            continue;
        }
        for (place, item) in items.iter().enumerate() {
            let Statement::Rule { targets, needs } = &item.statement else { continue };
            let names = expand(&targets.join(" "), &items);
            if names.split_whitespace().any(|name| fits(name, &target)) && reached.insert(place) {
                pending.extend(expand(&needs.join(" "), &items).split_whitespace().map(str::to_owned));
                let recipe = item.recipe.iter().map(|line| expand(line.trim_start_matches(['@', '-', '+']), &items));
                used.commands.extend(recipe.map(|line| line.replace("$$", "$")));
            }
        }
    }
    let rules = reached.iter().map(|place| &items[*place]).flat_map(|item| item.recipe.iter().chain([&item.line]));
    let directives = items.iter().filter(|item| matches!(item.statement, Statement::Directive)).map(|item| &item.line);
    let variables = variables_in(rules.chain(directives).copied().collect(), &items);
    for (place, Item { statement, line, recipe }) in items.iter().enumerate() {
        let counts = match statement {
            Statement::Rule { targets, needs } if targets[..] == [".PHONY"] => {
                let phony = needs.iter().filter(|name| used.targets.contains(**name));
                used.lines.extend(phony.map(|name| format!(".PHONY: {name}")));
                false
            }
            Statement::Rule { targets, .. } => reached.contains(&place) || targets.iter().any(|it| it.starts_with('.')),
            Statement::Variable { name, .. } => variables.contains(name) || line.starts_with("export"),
            Statement::Directive => true,
        };
        used.lines.extend([line].into_iter().chain(recipe).filter(|_| counts).map(|line| (*line).to_owned()));
        if let Some(files) = ["include ", "-include ", "sinclude "].iter().find_map(|word| line.strip_prefix(word)) {
            used.includes.extend(expand(files, &items).split_whitespace().map(str::to_owned));
        }
    }
    used
}

fn fits(name: &str, target: &str) -> bool {
    name.split_once('%').map_or(name == target, |(start, end)| target.starts_with(start) && target.ends_with(end))
}

fn default_goal<'a>(items: &[Item<'a>]) -> &'a str {
    let first = items.iter().find_map(|item| match &item.statement {
        Statement::Rule { targets, .. } => targets.iter().find(|name| !name.starts_with('.') && !name.contains('%')),
        _ => None,
    });
    value_of(".DEFAULT_GOAL", items).or(first.copied()).unwrap_or_default()
}

fn items(text: &str) -> Vec<Item<'_>> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(?:export +|override +)?([A-Za-z0-9_.-]+) *[:?+!]*= *(.*)"));
    let mut items: Vec<Item<'_>> = Vec::new();
    for raw in text.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        let line = raw.trim();
        if raw.starts_with(['\t', ' '])
            && let Some(Item { statement: Statement::Rule { .. }, recipe, .. }) = items.last_mut()
        {
            recipe.push(line);
            continue;
        }
        let (statement, recipe) = match (VARIABLE.captures(line).map(|found| found.extract()), line.split_once(':')) {
            (Some((_, [name, value])), _) => (Statement::Variable { name, value }, None),
            (None, Some((targets, rest))) if !line.starts_with("set ") => {
                let (needs, recipe) =
                    rest.split_once(';').map_or((rest, None), |(needs, recipe)| (needs, Some(recipe)));
                let needs = needs.split('#').next().unwrap_or_default().trim_start_matches(':').split_whitespace();
                let targets = targets.trim_start_matches('@').split_whitespace().collect();
                (Statement::Rule { targets, needs: needs.collect() }, recipe)
            }
            _ => (Statement::Directive, None),
        };
        items.push(Item { statement, line, recipe: recipe.into_iter().collect() });
    }
    items
}

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\$[({]|\{\{ *)([A-Za-z0-9_.-]+)(?: *\}\}|[)}])?"));

fn value_of<'a>(wanted: &str, items: &[Item<'a>]) -> Option<&'a str> {
    items.iter().rev().find_map(|item| match item.statement {
        Statement::Variable { name, value } if name == wanted => Some(value),
        _ => None,
    })
}

/// A few rounds do for real files, and bound a variable that holds itself.
fn expand(text: &str, items: &[Item<'_>]) -> String {
    (0..4).fold(text.to_owned(), |text, _| {
        let value = |found: &regex::Captures<'_>| match &found[1] {
            "MAKE" => "make".to_owned(),
            "CURDIR" | "PWD" => ".".to_owned(),
            name => value_of(name, items).filter(|_| text.len() < 10_000).unwrap_or(&found[0]).to_owned(),
        };
        REFERENCE.replace_all(&text, value).into_owned()
    })
}

/// The variables that `lines` read, at any depth.
fn variables_in<'a>(mut lines: Vec<&'a str>, items: &[Item<'a>]) -> BTreeSet<&'a str> {
    let mut names: BTreeSet<&str> = IMPLICIT.split(' ').collect();
    while let Some(line) = lines.pop() {
        for name in REFERENCE.captures_iter(line).filter_map(|found| found.get(1)).map(|name| name.as_str()) {
            let values = items.iter().filter_map(|item| match item.statement {
                Statement::Variable { name: defined, value } if defined == name => Some(value),
                _ => None,
            });
            if names.insert(name) {
                lines.extend(values);
            }
        }
    }
    names
}
