//! Secrets that their shape gives away, whoever they belong to.
//!
//! One search for fixed prefixes finds the places to look at. No pattern is compiled, so a start costs nothing.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::MARK;
use super::randomness::{is_random, is_unguessable};

/// What follows a prefix.
#[derive(Clone, Copy)]
enum Rest {
    /// At least this many letters, digits, `-` and `_` that look random.
    Token(usize),
    /// The same, in parts with dots between them.
    Dotted(usize),
    AwsKeyId,
    /// A credential in Base64 that is no part of the prefix, as after `Bearer `.
    Credential,
    UrlLogin,
    PrivateKey,
}

/// A label, its prefixes, and what follows them.
const SHAPES: &[(&str, &[&str], Rest)] = &[
    ("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], Rest::Token(30)),
    ("GitLab token", &["glpat-", "gldt-", "glrt-", "glcbt-"], Rest::Dotted(20)),
    ("API key", &["sk-", "pplx-", "gsk_", "xai-", "lin_api_", "PMAK-", "pul-", "glsa_", "sntryu_"], Rest::Token(20)),
    ("AWS key", &["AKIA", "ASIA"], Rest::AwsKeyId),
    ("Google key", &["AIza"], Rest::Token(35)),
    ("Slack token", &["xoxb-", "xoxp-", "xoxe-", "xapp-"], Rest::Token(20)),
    ("Slack webhook", &["hooks.slack.com/services/"], Rest::Credential),
    ("Stripe key", &["sk_live_", "rk_live_"], Rest::Token(10)),
    ("registry token", &["npm_", "pypi-", "rubygems_", "hf_"], Rest::Token(34)),
    ("cloud token", &["dop_v1_", "doo_v1_", "dapi", "shpat_", "ops_eyJ"], Rest::Token(32)),
    ("cloud token", &["SG.", "hvs.", "hvb.", "dp.pt.", "ya29."], Rest::Dotted(40)),
    ("JWT", &["eyJ"], Rest::Dotted(40)),
    ("private key", &["AGE-SECRET-KEY-1"], Rest::Token(58)),
    ("private key", &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"], Rest::PrivateKey),
    ("credential", &["Bearer ", "Basic "], Rest::Credential),
    ("password", &["://"], Rest::UrlLogin),
];
/// How far from a prefix a secret may end. It keeps the search linear.
const REACH: usize = 8192;
const URL_REACH: usize = 512;

fn prefixes() -> impl Iterator<Item = (&'static str, &'static str, Rest)> {
    SHAPES.iter().flat_map(|(label, prefixes, rest)| prefixes.iter().map(|prefix| (*prefix, *label, *rest)))
}

/// Each secret in `text` with its label, in order.
pub fn find(text: &str) -> Vec<(Range<usize>, &'static str)> {
    static SEARCH: LazyLock<(AhoCorasick, Vec<(&str, Rest)>)> = LazyLock::new(|| {
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA)).prefilter(false);
        let search = builder.build(prefixes().map(|(prefix, ..)| prefix)).expect("a few short prefixes");
        (search, prefixes().map(|(_, label, rest)| (label, rest)).collect())
    });
    let (mut found, mut looked_at) = (Vec::new(), 0);
    for prefix in SEARCH.0.find_iter(text) {
        let (label, rest) = SEARCH.1[prefix.pattern().as_usize()];
        if prefix.start() >= looked_at
            && let Some(secret) = rest.secret(text, prefix.range())
        {
            looked_at = secret.end;
            found.push((secret, label));
        }
    }
    found
}

pub fn redact(text: Cow<'_, str>) -> Cow<'_, str> {
    let found = find(&text);
    if found.is_empty() {
        return text;
    }
    let (mut redacted, mut done) = (String::new(), 0);
    for (secret, label) in found {
        redacted.extend([&text[done..secret.start], MARK, label, "]"]);
        done = secret.end;
    }
    (redacted + &text[done..]).into()
}

impl Rest {
    fn secret(self, text: &str, prefix: Range<usize>) -> Option<Range<usize>> {
        let (before, after) = (&text[..prefix.start], &text[prefix.end..text.floor_char_boundary(prefix.end + REACH)]);
        let run = |others: &str| {
            let end = after.find(|letter: char| !letter.is_ascii_alphanumeric() && !others.contains(letter));
            after[..end.unwrap_or(after.len())].trim_end_matches('.')
        };
        let whole = |rest: &str| prefix.start..prefix.end + rest.len();
        let within = |part: Range<usize>| prefix.end + part.start..prefix.end + part.end;
        match self {
            Self::UrlLogin => Login::at(after).and_then(|login| login.secret(after)).map(within),
            Self::PrivateKey => {
                let key = &after[..after.find("-----").unwrap_or(after.len())];
                let mut lines = key.split(|letter: char| !letter.is_ascii_alphanumeric() && !"+/=".contains(letter));
                let is_closed = after[key.len()..].starts_with("-----END");
                (is_closed && !key.contains('"') && lines.any(|line| line.len() >= 40)).then(|| within(0..key.len()))
            }
            _ if !starts_word(before) => None,
            Self::Token(least) => Some(run("-_")).filter(|rest| rest.len() >= least && is_random(rest)).map(whole),
            Self::Dotted(least) => {
                // Any JSON in Base64 starts as a JWT does.
                let is_whole = |rest: &str| &text[prefix.clone()] != "eyJ" || rest.contains(".eyJ");
                Some(run("-_.")).filter(|rest| rest.len() >= least && is_whole(rest) && is_random(rest)).map(whole)
            }
            Self::AwsKeyId => {
                Some(run("")).filter(|rest| rest.len() == 16 && !rest.contains(char::is_lowercase)).map(whole)
            }
            Self::Credential => Some(run("-_.+/=~"))
                .filter(|rest| rest.len() >= 16 && is_random(rest))
                .map(|rest| within(0..rest.len())),
        }
    }
}

/// Whether a word may start after `before`, which may be JSON with its line ends escaped.
fn starts_word(before: &str) -> bool {
    !before.ends_with(|letter: char| letter.is_ascii_alphanumeric())
        || ["\\n", "\\r", "\\t"].iter().any(|escape| before.ends_with(escape))
}

/// The `user:password` of a URL.
pub struct Login {
    pub user: Range<usize>,
    pub password: Option<Range<usize>>,
}

impl Login {
    /// `rest` follows `://`. People leave `/`, `#` and `@` in a password unescaped, which a URL parser refuses.
    pub fn at(rest: &str) -> Option<Self> {
        let rest = &rest[..rest.floor_char_boundary(URL_REACH)];
        let url = rest.split(|letter: char| letter.is_whitespace() || "\"'`\\".contains(letter)).next()?;
        let first = url.find('@')?;
        let end = first + url[first..].split(['/', '?', ',', ';']).next()?.rfind('@')?;
        let (user, password) = url[..end].split_once(':').map_or((&url[..end], None), |(user, it)| (user, Some(it)));
        let is_port =
            |it: &str| it.split_once(['/', '?', '#', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        let is_host =
            user.contains(['/', '?', '#', '[']) || password.is_some_and(|it| is_port(it) || it.contains("://"));
        (!is_host).then(|| Self { user: 0..user.len(), password: password.map(|_| user.len() + 1..end) })
    }

    /// Where its `@` is.
    pub fn end(&self) -> usize {
        self.password.as_ref().unwrap_or(&self.user).end
    }

    /// The password, or a token in the user's place.
    pub fn secret(&self, rest: &str) -> Option<Range<usize>> {
        let is_token = |user: &Range<usize>| user.len() >= 20 && is_random(&rest[user.clone()]);
        match self.password.clone().filter(|password| is_unguessable(&rest[password.clone()])) {
            Some(password) => Some(password),
            None => Some(self.user.clone()).filter(is_token),
        }
    }
}
