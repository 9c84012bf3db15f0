//! Which variables are credentials, told by name and by value.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, Mutex};

use super::randomness::{is_placeholder, is_random, is_unguessable};
use super::shapes::{self, Login};

pub type Environment = BTreeMap<OsString, OsString>;
/// The variables that are credentials, each with what a command gets of it.
type Credentials = BTreeMap<OsString, Option<String>>;

/// How a credential's name ends, as in `GITHUB_TOKEN` and `npm_config__authToken`.
const ENDINGS: [&str; 12] = [
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "SECRET",
    "SECRETS",
    "TOKEN",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
    "API_KEY",
    "PRIVATE_KEY",
    "SECRET_KEY",
];
/// Last words that name a credential, though also a sort key or a compiler's pass.
const LAST_WORDS: [&str; 14] = [
    "KEY",
    "KEY_DATA",
    "KEY_ID",
    "PAT",
    "PASS",
    "PW",
    "PWD",
    "AUTH",
    "AUTHORIZATION",
    "CREDS",
    "COOKIE",
    "JWT",
    "BEARER",
    "SALT",
];
/// Words that name a credential where its value looks random, as in `BW_SESSION` and `SLACK_WEBHOOK_URL`.
const HINTS: [&str; 5] = ["SESSION", "WEBHOOK", "DSN", "KEYS", "TOKENS"];
/// Parts of the names of variables that lead to credentials: sockets, helper programs and files.
const HANDLES: [&str; 12] = [
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    "GPG_AGENT_INFO",
    "ASKPASS",
    "KRB5CCNAME",
    "KEYRING_CONTROL",
    "XAUTHORITY",
    "GIT_IPC_HANDLE",
    "CONTAINER_CREDENTIALS",
    "TOKEN_FILE",
    "ID_TOKEN_REQUEST",
    "PGPASSFILE",
];

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Naming {
    Neutral,
    /// A credential if the value looks random.
    Hint,
    Likely,
    Sure,
}

fn naming(name: &str) -> Naming {
    let name = name.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    let has_word = |word: &&str| name.split('_').any(|own| own == *word);
    let ends_in_word = |word: &&str| name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'));
    if name == "PWD" {
        Naming::Neutral
    } else if ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        Naming::Sure
    } else if name.contains("PASSWORD") || LAST_WORDS.iter().any(ends_in_word) {
        Naming::Likely
    } else if ENDINGS.iter().chain(&LAST_WORDS).chain(&HINTS).any(has_word) && !name.ends_with("_ID") {
        Naming::Hint
    } else {
        Naming::Neutral
    }
}

/// The parts of a variable that could be nothing but a secret, the whole value first.
pub fn secrets_in<'a>(name: &str, value: &'a str, is_named: bool) -> Vec<&'a str> {
    let (value, naming) = (value.trim(), if is_named { Naming::Sure } else { naming(name) });
    if naming == Naming::Neutral && holds_paths(name) || !is_named && is_published(name) {
        return Vec::new();
    }
    let mut parts: Vec<&str> = shapes::find(value).into_iter().map(|(secret, _)| &value[secret]).collect();
    parts.extend(settings(value).filter(|(naming, value)| is_secret(*naming, value)).map(|(_, value)| value));
    parts.extend(bare_login(name, value).and_then(|login| login.secret(value)).map(|secret| &value[secret]));
    // Where an address has no secret part, its own digits make it none.
    let is_whole = match value.split_once("://") {
        Some((_, rest)) => {
            let path = rest.split_once('/').map_or("", |(_, path)| path);
            naming > Naming::Neutral && (!parts.is_empty() || path.len() >= 20 && is_random(path))
        }
        None => is_secret(naming, value),
    };
    is_whole.then_some(value).into_iter().chain(parts).collect()
}

fn is_secret(naming: Naming, value: &str) -> bool {
    match naming {
        Naming::Neutral => false,
        Naming::Hint | Naming::Likely => is_random(value),
        Naming::Sure => is_unguessable(value),
    }
}

/// Such as `NEXT_PUBLIC_MAPS_KEY`, whose value belongs in code that anyone can read.
fn is_published(name: &str) -> bool {
    let has_any = |words: &[&str]| name.split('_').any(|word| words.contains(&word));
    name.ends_with("_KEY") && has_any(&["PUBLIC", "PUBLISHABLE"]) && !has_any(&["SECRET", "PRIVATE"])
}

fn holds_paths(name: &str) -> bool {
    ["PATH", "HOME", "PWD", "DIR", "DIRS"].iter().any(|ending| name.ends_with(ending))
}

/// Each `name=value` and `"name": "value"` of a connection string, a query, a list of flags or headers, or JSON.
fn settings(text: &str) -> impl Iterator<Item = (Naming, &str)> {
    let is_apart = |letter: char| letter.is_whitespace() || ";&,\"'".contains(letter);
    // A variable this long is no list of settings, and each `=` in it would be read to the end.
    let text = &text[..text.floor_char_boundary(16 << 10)];
    text.match_indices(['=', ':']).filter_map(move |(place, sign)| {
        let before = text[..place].trim_end_matches(['"', '\'']);
        let name = before.rsplit(|letter: char| is_apart(letter) || "?:={".contains(letter)).next()?;
        let value = text[place + 1..].trim_start_matches([' ', '"', '\'']).split(is_apart).next()?;
        let naming = match naming(name) {
            Naming::Neutral if name.eq_ignore_ascii_case("pwd") => Naming::Sure,
            Naming::Likely | Naming::Sure if sign == ":" => Naming::Hint,
            Naming::Likely | Naming::Neutral if name.ends_with("Key") => Naming::Hint,
            naming => naming,
        };
        let is_setting = !name.contains(['/', '*']) && !value.starts_with(['$', '/']) && !is_placeholder(value);
        (is_setting && !value.is_empty()).then_some((naming, value))
    })
}

/// Each login in the URLs of `text`, with where it starts.
fn logins(text: &str) -> impl Iterator<Item = (usize, Login)> {
    text.match_indices("://").filter_map(|(place, _)| {
        let (start, rest) = (place + 3, &text[place + 3..]);
        let has_password = |login: &Login| login.password.as_ref().is_some_and(|password| !password.is_empty());
        Some((start, Login::at(rest).filter(|login| has_password(login) || login.secret(rest).is_some())?))
    })
}

/// The login of an address with no scheme, as curl takes a proxy and Go a MySQL server. An image's `name:tag@digest`
/// looks the same, so the name has to say that it is an address.
fn bare_login(name: &str, value: &str) -> Option<Login> {
    let is_address = ["URL", "URI", "DSN", "PROXY"].iter().any(|ending| name.to_ascii_uppercase().ends_with(ending));
    let login = Login::at(value).filter(|_| (is_address || value.contains("@tcp(")) && !value.contains("://"));
    login.filter(|login| login.password.is_some())
}

/// A password that is a word is a password still, so more is withheld than is redacted.
fn is_credential(name: &str, value: &str) -> bool {
    let has_password = || settings(value).any(|(naming, _)| naming == Naming::Sure) || logins(value).next().is_some();
    naming(name) >= Naming::Likely
        || HANDLES.iter().any(|handle| name.contains(handle))
        || !holds_paths(name) && has_password()
        || bare_login(name, value).is_some()
        || !secrets_in(name, value, false).is_empty()
}

/// What is left of a credential that is a proxy, mirror or endpoint. Without its address, a tool would turn to the
/// public host.
fn without_login(name: &str, text: &str) -> Option<String> {
    let (mut open, mut done) = (String::new(), 0);
    for (start, login) in logins(text) {
        let is_web = ["http", "https", "socks5", "socks5h"].iter().any(|scheme| text[..start - 3].ends_with(scheme));
        if is_web && start >= done {
            open += &text[done..start];
            done = start + login.end() + 1;
        }
    }
    open += &text[done..];
    (!is_credential(name, &open)).then_some(open)
}

/// This process's credentials, each with what a command gets of it.
pub(super) fn credentials() -> Arc<Credentials> {
    // Each run asks several times, and the answer holds while the environment does.
    type Answer = (Vec<(OsString, OsString)>, Arc<Credentials>);
    static LATEST: Mutex<Option<Answer>> = Mutex::new(None);
    let (all, mut latest) = (Vec::from_iter(std::env::vars_os()), crate::lock(&LATEST));
    latest.take_if(|(then, _)| *then != all);
    latest.get_or_insert_with(|| (all.clone(), Arc::new(credentials_in(&all)))).1.clone()
}

pub(super) fn credentials_in(all: &[(OsString, OsString)]) -> Credentials {
    let texts = all.iter().map(|(name, value)| (name, name.to_string_lossy(), value.to_string_lossy()));
    let found = texts.filter(|(_, name, value)| is_credential(name, value));
    found.map(|(key, name, value)| (key.clone(), without_login(&name, &value))).collect()
}

/// This process's environment, less the credentials that are not `allowed`.
pub fn inherited(allowed: &[String]) -> Environment {
    less(std::env::vars_os().collect(), &credentials(), allowed)
}

pub(super) fn less(mut all: Environment, credentials: &Credentials, allowed: &[String]) -> Environment {
    for (name, rest) in credentials.iter().filter(|(name, _)| !allowed.iter().any(|allowed| **name == **allowed)) {
        all.remove(name);
        match rest {
            Some(rest) => all.extend([(name.clone(), rest.into())]),
            // Git refuses to start with fewer settings than it is told to expect.
            None if name.as_encoded_bytes().starts_with(b"GIT_CONFIG_") => {
                drop(all.remove(OsStr::new("GIT_CONFIG_COUNT")))
            }
            None => {}
        }
    }
    all
}

/// The names of the variables that commands do not get, or get without their login.
pub fn withheld(allowed: &[String]) -> Vec<String> {
    credentials()
        .keys()
        .map(|name| name.to_string_lossy().into_owned())
        .filter(|name| !allowed.contains(name))
        .collect()
}

/// What to tell the user where the output of a command that failed names a variable that was withheld.
pub fn withheld_hint(output: &str, allowed: &[String]) -> Option<String> {
    let words = || output.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let mut names = withheld(allowed);
    names.retain(|name| output.contains(name) && words().any(|word| word == name));
    (!names.is_empty()).then(|| {
        let names = names.join(", ");
        format!("commands do not inherit credentials, so {names} was withheld. To pass it on, set `secrets: [{names}]`")
    })
}
