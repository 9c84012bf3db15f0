//! The simple commands in a shell line or script. It reads enough syntax to tell what is run, and accepts any text.

use std::iter::Peekable;
use std::str::Chars;

/// Substitutions nested deeper are passed over, which bounds the recursion.
const DEEPEST: usize = 16;
/// Stands in a word for the output of a command.
pub const OUTPUT: &str = "$OUTPUT";

/// One program with its arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Invocation {
    /// Without their quotes. Variables are left as written.
    pub words: Vec<String>,
    /// The file after `<`.
    pub input: Option<String>,
    /// It stands in `$(...)` or backticks.
    pub is_substituted: bool,
    /// Its output goes to another command or a file.
    pub is_redirected: bool,
}

/// In the order in which they end.
pub fn invocations(text: &str) -> Vec<Invocation> {
    let mut parser = Parser { letters: text.chars().peekable(), found: Vec::new(), heredocs: Vec::new() };
    parser.list(None, 0);
    parser.found
}

struct Parser<'a> {
    letters: Peekable<Chars<'a>>,
    found: Vec<Invocation>,
    /// The words that end the here-documents which begin on the next line.
    heredocs: Vec<String>,
}

impl Parser<'_> {
    /// Reads commands up to `closer`.
    fn list(&mut self, closer: Option<char>, depth: usize) {
        let fresh = || Invocation { is_substituted: closer.is_some(), ..Invocation::default() };
        let (mut current, mut open) = (fresh(), 0usize);
        while let Some(&letter) = self.letters.peek() {
            if Some(letter) == closer && open == 0 {
                self.letters.next();
                break;
            }
            match letter {
                ' ' | '\t' | '\r' => drop(self.letters.next()),
                '#' => while self.letters.next_if(|letter| *letter != '\n').is_some() {},
                '<' | '>' => self.redirection(&mut current, closer, depth),
                ';' | '&' | '|' | '\n' | '(' | ')' => {
                    self.letters.next();
                    match letter {
                        '|' => current.is_redirected |= self.letters.next_if_eq(&'|').is_none(),
                        '(' => open += 1,
                        ')' => open = open.saturating_sub(1),
                        '\n' => self.skip_heredocs(),
                        _ => {}
                    }
                    self.push(std::mem::replace(&mut current, fresh()));
                }
                _ => {
                    let word = self.word(closer, depth);
                    let is_descriptor = word.len() == 1 && word != "1" && self.letters.peek() == Some(&'>');
                    if is_descriptor && word.parse::<u8>().is_ok() {
                        self.redirection(&mut Invocation::default(), closer, depth);
                    } else if !word.is_empty() {
                        current.words.push(word);
                    }
                }
            }
        }
        self.push(current);
    }

    fn push(&mut self, invocation: Invocation) {
        self.found.extend((!invocation.words.is_empty()).then_some(invocation));
    }

    fn redirection(&mut self, current: &mut Invocation, closer: Option<char>, depth: usize) {
        let mut operator = String::new();
        while let Some(letter) = self.letters.next_if(|letter| "<>&".contains(*letter)) {
            operator.push(letter);
        }
        if self.letters.next_if_eq(&'(').is_some() {
            current.words.push(OUTPUT.into());
            return self.substitution(')', depth);
        }
        while self.letters.next_if(|letter| " \t".contains(*letter)).is_some() {}
        let target = self.word(closer, depth);
        match operator.as_str() {
            "<" => current.input = Some(target),
            "<<" => self.heredocs.push(target.trim_start_matches('-').to_owned()),
            ">" | ">>" => current.is_redirected |= target != "/dev/null",
            _ => {}
        }
    }

    fn skip_heredocs(&mut self) {
        for end in std::mem::take(&mut self.heredocs) {
            while self.letters.peek().is_some()
                && self.letters.by_ref().take_while(|letter| *letter != '\n').collect::<String>().trim() != end
            {
            }
        }
    }

    fn substitution(&mut self, closer: char, depth: usize) {
        if depth < DEEPEST {
            self.list(Some(closer), depth + 1);
        }
    }

    fn word(&mut self, closer: Option<char>, depth: usize) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        let ends = |letter: char| " \t\r\n;&|()<>".contains(letter) || Some(letter) == closer;
        while let Some(letter) = self.letters.next_if(|letter| is_quoted || !ends(*letter)) {
            match letter {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word.extend(self.letters.by_ref().take_while(|letter| *letter != '\'')),
                '\\' => word.extend(self.letters.next().filter(|letter| *letter != '\n')),
                '`' => {
                    self.substitution('`', depth);
                    word += OUTPUT;
                }
                '$' if self.letters.next_if_eq(&'(').is_some() => {
                    self.substitution(')', depth);
                    word += OUTPUT;
                }
                _ => word.push(letter),
            }
        }
        word
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Vec<String> {
        let marks =
            |it: &Invocation| ["$"[..it.is_substituted.into()].to_owned(), ">"[..it.is_redirected.into()].into()];
        invocations(text).iter().map(|it| format!("{}{}", marks(it).concat(), it.words.join(","))).collect()
    }

    #[test]
    fn commands_are_found_with_what_becomes_of_their_output() {
        let cases: [(&str, &[&str]); 7] = [
            ("a 'b; c' && d \"e f\" || g", &["a,b; c", "d,e f", "g"]),
            ("test \"$(sh add.sh 2 3)\" = `cat want`", &["$sh,add.sh,2,3", "$cat,want", "test,$OUTPUT,=,$OUTPUT"]),
            ("a | diff - want; b > out; c >/dev/null 2>&1; d 2>log", &[">a", "diff,-,want", ">b", "c", "d"]),
            ("# it's a comment\na \\\n  b # more\r\nc\r\n", &["a,b", "c"]),
            ("cat <<-'END'\nsh no.sh\n\tEND\nsh yes.sh", &["cat", "sh,yes.sh"]),
            ("diff <(a) want", &["$a", "diff,$OUTPUT,want"]),
            ("(cd x; a $((1 + 2)))", &["cd,x", "$1,+,2", "a,$OUTPUT"]),
        ];
        for (text, expected) in cases {
            assert_eq!(read(text), expected, "{text}");
        }
        assert_eq!(invocations("cmp got < want")[0].input.as_deref(), Some("want"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_read_to_its_end(text in r##"(\$\(|<<|[a2"'`()<>&|;#\\\n é]){0,60}"##) {
            prop_assert!(invocations(&text).iter().all(|it| !it.words.is_empty()));
        }
    }
}
