//! `import`, `export ... from` and `require`: of relative paths, of tsconfig's aliases and of the workspace's packages.

use std::collections::BTreeMap;

use serde_json::Value;

use super::tokens::Token::{Mark, Text, Word};
use super::tokens::{Language, scan};
use super::{Import, Project, folders, join, split};

pub const ENDINGS: [&str; 10] = ["ts", "tsx", "js", "jsx", "mts", "cts", "mjs", "cjs", "vue", "svelte"];
/// How many files of `extends` are followed.
const CHAIN: usize = 8;

pub fn imports(project: &Project<'_>, path: &str, source: &str) -> Vec<Import> {
    let (tokens, lines) = scan(source, Language::Braces);
    let (mut found, configs) = (Vec::new(), configs(project, path));
    for (at, line) in lines.into_iter().enumerate() {
        let ([Word("from" | "import"), Text(name), ..] | [Word("import" | "require"), Mark('('), Text(name), ..]) =
            &tokens[at..]
        else {
            continue;
        };
        let name = name.split('?').next().unwrap_or(name);
        let target = if name.starts_with('.') {
            let stem = join(split(path).0, name);
            file(project, &stem).or(Some(stem)).filter(|target| !target.starts_with(".."))
        } else {
            aliased(project, &configs, name).or_else(|| packaged(project, name))
        };
        found.extend(target.map(|target| Import { line, target }));
    }
    found
}

/// The file that `stem` stands for. TypeScript is imported under the name that it will be compiled to.
fn file(project: &Project<'_>, stem: &str) -> Option<String> {
    let bare = stem.rsplit_once('.').filter(|(_, ending)| ENDINGS.contains(ending)).map_or(stem, |(bare, _)| bare);
    let stems = [bare.to_owned(), format!("{bare}.d"), join(stem, "index")];
    let files = stems.iter().flat_map(|stem| ENDINGS.map(|ending| format!("{stem}.{ending}")));
    [stem.to_owned()].into_iter().chain(files).find(|file| project.has(file))
}

/// The path and `compilerOptions` of the nearest configuration, and of those that it extends.
fn configs(project: &Project<'_>, path: &str) -> Vec<(String, Value)> {
    let names = ["tsconfig.json", "tsconfig.app.json", "jsconfig.json"];
    let nearest = folders(path).find(|folder| names.iter().any(|name| project.has(&join(folder, name))));
    let read = |path: String| {
        let config = json(&project.manifest(&path));
        (path, config)
    };
    let extended = |(path, config): &(String, Value)| {
        let base = join(split(path).0, config["extends"].as_str()?);
        Some(read(if project.has(&base) { base } else { format!("{base}.json") }))
    };
    let own = nearest.into_iter().flat_map(|folder| names.map(|name| read(join(folder, name))));
    let all = own.flat_map(|config| std::iter::successors(Some(config), extended).take(CHAIN));
    all.map(|(path, config)| (path, config["compilerOptions"].clone())).collect()
}

fn aliased(project: &Project<'_>, configs: &[(String, Value)], name: &str) -> Option<String> {
    let base = configs.iter().find_map(|(path, options)| Some(join(split(path).0, options["baseUrl"].as_str()?)));
    let mut stems = Vec::new();
    if let Some((path, aliases)) =
        configs.iter().find_map(|(path, options)| Some((path, options["paths"].as_object()?)))
    {
        for (alias, targets) in aliases {
            let rest = match alias.split_once('*') {
                Some((head, tail)) => name.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail)),
                None => (alias == name).then_some(""),
            };
            let Some(rest) = rest else { continue };
            let targets = targets.as_array().into_iter().flatten().filter_map(Value::as_str);
            let folder = base.as_deref().unwrap_or(split(path).0);
            stems.extend(targets.map(|target| (rest.len(), join(folder, &target.replace('*', rest)))));
        }
    }
    // The alias that leaves least to its star is the one that is meant.
    stems.sort_by_key(|(length, _)| *length);
    stems
        .into_iter()
        .map(|(_, stem)| stem)
        .chain(base.map(|base| join(&base, name)))
        .find_map(|stem| file(project, &stem))
}

fn packaged(project: &Project<'_>, name: &str) -> Option<String> {
    let packages = project.packages.get_or_init(|| packages(project));
    let (package, folder) =
        [name].into_iter().chain(folders(name)).find_map(|package| packages.get_key_value(package))?;
    let within = name.strip_prefix(package)?;
    let stems = [join(folder, within), join(&join(folder, "src"), within)];
    stems.iter().find_map(|stem| file(project, stem)).or_else(|| Some(join(folder, "package.json")))
}

fn packages(project: &Project<'_>) -> BTreeMap<String, String> {
    let package =
        |path: &str| Some((json(&project.manifest(path))["name"].as_str()?.to_owned(), split(path).0.to_owned()));
    project.named(&["package.json"]).filter_map(package).collect()
}

/// JSON that may have comments and trailing commas.
fn json(source: &str) -> Value {
    let mut plain = String::new();
    for token in scan(source, Language::Braces).0 {
        match token {
            Word(word) => plain += word,
            Text(text) => plain += &format!("\"{text}\""),
            Mark(mark) => {
                if matches!(mark, '}' | ']') && plain.ends_with(',') {
                    plain.pop();
                }
                plain.push(mark);
            }
        }
    }
    serde_json::from_str(&plain).unwrap_or_default()
}
