//! Finding the functions of a source file, and taking a body out.

use std::ops::Range;

use pipe_engine::checks::language_of;
use pipe_engine::lexer::{Kind, Language, Lexer, Token};
use pipe_engine::tasks::inline;

/// A shorter body is too easy to guess, and a longer one is a project.
const BODY_LINES: Range<usize> = 2..81;
/// Words that a bracket and a block follow, and that name no function.
const CONTROL: &str = "if for foreach while switch catch with function return synchronized using lock when func await";
/// The most tokens between a function's parameters and its body.
const RESULT_TOKENS: usize = 60;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    /// In bytes, from its first token to its last, less a docstring.
    pub body: Range<usize>,
}

/// What stands in a file of this name for a body that is missing. `None` for a language that is not known.
pub fn stub(path: &str) -> Option<&'static str> {
    Some(match path.rsplit_once('.')?.1 {
        "py" => "raise NotImplementedError",
        "rb" => "raise NotImplementedError",
        "rs" => "todo!(\"not implemented\")",
        "go" => "panic(\"not implemented\")",
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => "throw new Error(\"not implemented\");",
        "java" => "throw new UnsupportedOperationException(\"not implemented\");",
        "kt" => "TODO(\"not implemented\")",
        "cs" => "throw new System.NotImplementedException();",
        "php" => "throw new \\Exception(\"not implemented\");",
        "swift" => "fatalError(\"not implemented\")",
        "c" | "cc" | "cpp" => "__builtin_trap(); /* not implemented */",
        _ => return None,
    })
}

/// Those that are no tests, and lie in no other function.
pub fn of(path: &str, source: &str) -> Vec<Function> {
    let language = language_of(path, source);
    let tokens = Vec::from_iter(Lexer::new(source, language).filter(|token| token.kind != Kind::Comment));
    let tests = if language == Language::Rust { inline::tests_of(source) } else { String::new() };
    let (mut found, mut next) = (Vec::new(), 0);
    while next < tokens.len() {
        let function = match language {
            Language::Python | Language::Ruby => indented(source, &tokens[next..], language),
            _ => braced(&tokens[next..], language),
        };
        next += function.as_ref().map_or(1, |(_, length)| *length);
        found.extend(function.map(|(function, _)| function));
    }
    found.retain(|Function { body, .. }| {
        let body = &source[body.clone()];
        BODY_LINES.contains(&body.lines().filter(|line| !line.trim().is_empty()).count()) && !tests.contains(body)
    });
    found
}

/// Each token outside brackets with its place, up to a bracket that closes one from before. A closing bracket counts,
/// and an opening one too.
fn outermost<'a, 'b>(tokens: &'b [Token<'a>]) -> impl Iterator<Item = (usize, &'b Token<'a>)> {
    let depths = tokens.iter().enumerate().scan(0, |depth, (place, token)| {
        let before = *depth;
        *depth += i32::from(matches!(token.text, "(" | "[" | "{")) - i32::from(matches!(token.text, ")" | "]" | "}"));
        (*depth >= 0).then_some((before.min(*depth), place, token))
    });
    depths.filter(|(depth, ..)| *depth == 0).map(|(_, place, token)| (place, token))
}

/// The function that `tokens` start with, and how many of them it takes.
fn braced(tokens: &[Token<'_>], language: Language) -> Option<(Function, usize)> {
    let text = |place: usize| tokens.get(place).map_or("", |token| token.text);
    let name = match (language, text(0), text(1)) {
        (Language::Go, "func", "(") => 2 + outermost(&tokens[1..]).nth(1)?.0,
        (Language::Go, "func", _) | (Language::Rust, "fn", _) => 1,
        (Language::Braces, _, "(" | "<") => 0,
        (Language::Braces, _, "=") if matches!(text(2), "(" | "function" | "async") => 0,
        _ => return None,
    };
    let is_name = tokens.get(name)?.kind == Kind::Word && !CONTROL.split(' ').any(|word| word == text(name));
    let mut outer = outermost(tokens).skip_while(|(place, _)| *place <= name).take(RESULT_TOKENS).peekable();
    let (mut before, mut has_parameters) = ("", false);
    while let Some((open, token)) = outer.next().filter(|_| is_name) {
        let is_a_type = matches!(before, ":" | "interface" | "struct" | "|" | "<");
        match token.text {
            "{" if has_parameters && !is_a_type => {
                let close = outer.next()?.0;
                let body = tokens[open + 1].start..tokens[close - 1].end.max(tokens[open + 1].start);
                return Some((Function { name: text(name).to_owned(), body }, close + 1));
            }
            ";" => return None,
            // A call, and no declaration.
            word if language == Language::Braces
                && before == ")"
                && !matches!(word, ":" | "=" | "-" | "throws" | "const") =>
            {
                return None;
            }
            _ => {}
        }
        (before, has_parameters) = (token.text, has_parameters || token.text == ")");
    }
    None
}

/// The same for a `def`, whose body is indented.
fn indented(source: &str, tokens: &[Token<'_>], language: Language) -> Option<(Function, usize)> {
    let (keyword, name) = (tokens.first().filter(|token| token.text == "def")?, tokens.get(1)?);
    let line_of = |token: &Token<'_>| &source[source[..token.start].rfind('\n').map_or(0, |end| end + 1)..token.start];
    let indent = line_of(keyword).len() - line_of(keyword).trim_start().len();
    let is_opener = |token: &Token<'_>| !matches!(token.text, ")" | "]" | "}") && line_of(token).trim().is_empty();
    let mut lines = outermost(tokens).skip(1).filter(|(_, token)| is_opener(token)).peekable();
    lines.next_if(|(_, token)| {
        language == Language::Python && is_docstring(source, token) && line_of(token).len() > indent
    });
    let first = lines.next().filter(|(_, token)| line_of(token).len() > indent)?.1;
    let end = lines.find(|(_, token)| line_of(token).len() <= indent).map_or(tokens.len(), |(place, _)| place);
    Some((Function { name: name.text.to_owned(), body: first.start..tokens[end - 1].end }, end))
}

fn is_docstring(source: &str, token: &Token<'_>) -> bool {
    source[token.start..].trim_start_matches(['r', 'R', 'u']).starts_with(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bodies(path: &str, source: &str) -> Vec<(String, String)> {
        let body = |Function { name, body }| (name, Vec::from_iter(source[body].split_whitespace()).join(" "));
        of(path, source).into_iter().map(body).collect()
    }

    #[test]
    fn a_body_is_found_whole_in_each_language_and_nothing_else_is() {
        for (path, source, body) in [
            (
                "a.py",
                "class A:\n  async def f(\n    a=(1,\n2)) -> int:\n    \"\"\"Doc.\"\"\"\n    x = [\n1]\n    return x\n  y = 1\ndef one(): pass",
                "x = [ 1] return x",
            ),
            ("a.rb", "def f(a)\n  x = 1\n  x\nend\n", "x = 1 x"),
            (
                "a.rs",
                "trait T { fn g(); }\nfn f<A: B>(a: [u8; 2]) -> C<D> {\n  x(\"}\");\n  y\n}\n#[test]\nfn t() {\n  p();\n  q();\n}",
                "x(\"}\"); y",
            ),
            ("a.go", "func (r *R) f(a int) (interface{}, error) {\n\tx()\n\treturn y\n}", "x() return y"),
            (
                "a.ts",
                "if (a) {\n  p();\n  q();\n}\ncall(a)\nexport const f = (a: A): { b: B } => {\n  x();\n  y();\n};",
                "x(); y();",
            ),
            ("A.java", "class A {\n  int f(int a) throws E {\n    x();\n    y();\n  }\n}", "x(); y();"),
        ] {
            assert_eq!(bodies(path, source), [("f".to_owned(), body.to_owned())], "{path}");
        }
    }

    #[test]
    fn a_source_that_is_cut_anywhere_gives_only_bodies_within_it() {
        let source = "func (r R) f() {}\nfn g() {\n é;\n b }\ndef h(a):\n  'd'\n  x\n  y\nconst i = () => {\n1\n2}";
        for (path, (end, _)) in ["a.go", "a.rs", "a.py", "a.js"]
            .into_iter()
            .flat_map(|path| source.char_indices().map(move |it| (path, it)))
        {
            assert!(of(path, &source[..end]).iter().all(|function| function.body.end <= end));
        }
    }
}
