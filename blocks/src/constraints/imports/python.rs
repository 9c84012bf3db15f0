//! `import a.b`, `from .a import b`, and `import_module("a.b")`.

use super::tokens::Token::{self, Mark, Text, Word};
use super::tokens::{Language, scan};
use super::{Import, Project, folders, join, split};

/// A module as it is written: how many dots lead, and its names.
type Module<'a> = (usize, Vec<&'a str>);

pub fn imports(project: &Project<'_>, path: &str, source: &str) -> Vec<Import> {
    let (tokens, lines) = scan(source, Language::Python);
    let mut found = Vec::new();
    for (at, line) in lines.into_iter().enumerate() {
        let starts_statement = at == 0 || matches!(tokens[at - 1], Mark('\n' | ';' | ':'));
        let modules = match &tokens[at..] {
            [Word("import"), rest @ ..] if starts_statement => items(rest).map(module).collect(),
            [Word("from"), rest @ ..] if starts_statement => from(rest),
            [Word("import_module" | "__import__"), Mark('('), Text(name), ..] => {
                let names = name.trim_start_matches('.');
                vec![(name.len() - names.len(), names.split('.').collect())]
            }
            _ => continue,
        };
        found.extend(
            modules.iter().filter_map(|module| resolve(project, path, module)).map(|target| Import { line, target }),
        );
    }
    found
}

/// What stands between the commas, to the end of the statement.
fn items<'a, 'b>(tokens: &'b [Token<'a>]) -> impl Iterator<Item = &'b [Token<'a>]> {
    let list = match tokens {
        [Mark('('), rest @ ..] => rest.split(|token| *token == Mark(')')).next(),
        _ => tokens.split(|token| matches!(token, Mark('\n' | ';'))).next(),
    };
    list.unwrap_or_default()
        .split(|token| *token == Mark(','))
        .filter(|item| item.iter().any(|token| *token != Mark('\n')))
}

fn module<'a>(tokens: &[Token<'a>]) -> Module<'a> {
    let names = tokens.iter().filter_map(|token| if let Word(name) = token { Some(*name) } else { None });
    (tokens.iter().take_while(|token| **token == Mark('.')).count(), names.take_while(|name| *name != "as").collect())
}

/// Each name that is imported may be a module of its own.
fn from<'a>(tokens: &[Token<'a>]) -> Vec<Module<'a>> {
    let end = tokens.iter().position(|token| matches!(token, Word("import") | Mark('\n'))).unwrap_or(tokens.len());
    let (head, [Word("import"), rest @ ..]) = tokens.split_at(end) else { return Vec::new() };
    let (dots, names) = module(head);
    items(rest).map(|item| (dots, [names.clone(), module(item).1].concat())).collect()
}

fn resolve(project: &Project<'_>, path: &str, (dots, names): &Module<'_>) -> Option<String> {
    if let Some(up) = dots.checked_sub(1) {
        let package = folders(path).nth(up)?;
        return Some(longest(project, package, names).unwrap_or_else(|| join(package, "__init__.py")));
    }
    // A script finds what lies beside it, but a package's module does not.
    let above = folders(path).filter(|folder| !project.has(&join(folder, "__init__.py")));
    let mut roots = above.chain(project.python_roots.get_or_init(|| roots(project)).iter().map(String::as_str));
    roots.find_map(|root| longest(project, root, names))
}

/// The folders of the project's distributions.
fn roots(project: &Project<'_>) -> Vec<String> {
    let folders = [""].into_iter().chain(project.named(&["pyproject.toml", "setup.py"]).map(|path| split(path).0));
    folders.flat_map(|folder| [folder.to_owned(), join(folder, "src")]).collect()
}

/// The innermost module that exists among those that `names` lead through.
fn longest(project: &Project<'_>, root: &str, names: &[&str]) -> Option<String> {
    let mut found = None;
    let mut stem = root.to_owned();
    for name in names {
        stem = join(&stem, name);
        let files = [format!("{stem}/__init__.py"), format!("{stem}.py"), format!("{stem}.pyi")];
        let file = files.into_iter().find(|file| project.has(file));
        if file.is_none() && !project.tree.contains(&stem) {
            break;
        }
        // A folder with no `__init__.py` gives way to an installed module of its name, so it counts only as a way.
        found = file.or(found);
    }
    found
}
