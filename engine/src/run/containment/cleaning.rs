//! Settings files less the logins in them, and less a tool's own proxy, which a command could not reach.

use pipe_host::secrets::Secrets;

/// How a setting's name ends, less its punctuation, where its value is a credential.
const SETTINGS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "token",
    "secret",
    "apikey",
    "privatekey",
    "secretkey",
    "accesskey",
    "auth",
    "authident",
    "authorization",
    "extraheader",
];

/// What to take out.
#[derive(Clone, Copy)]
pub struct Cleaning {
    pub logins: bool,
    pub proxies: bool,
}

impl Cleaning {
    /// `None` where there is nothing to take out.
    pub fn apply(self, text: &str) -> Option<String> {
        let of_maven = text
            .split_once("<proxies>")
            .and_then(|(front, rest)| Some([front, rest.rsplit_once("</proxies>")?.1].concat()));
        let clean = |line: &str| match setting(line) {
            Some((name, value))
                if self.proxies
                    && (names_a_proxy(name, value) || name.ends_with(".proxyHost") || name.ends_with(".proxyPort")) =>
            {
                blank(line)
            }
            _ => self.logins.then(|| without_logins(line)).flatten().unwrap_or_else(|| line.to_owned()),
        };
        let cleaned: String =
            of_maven.as_deref().filter(|_| self.proxies).unwrap_or(text).split_inclusive('\n').map(clean).collect();
        (cleaned != text).then_some(cleaned)
    }
}

/// The address of the proxy that a settings file names.
pub fn proxy_in(text: &str) -> Option<String> {
    let find = |is_it: &dyn Fn(&str, &str) -> bool| {
        text.lines().filter_map(setting).find(|(name, value)| is_it(name, value)).map(|(_, value)| value)
    };
    let document = roxmltree::Document::parse(text).ok();
    let of_maven =
        document.as_ref().and_then(|document| document.descendants().find(|node| node.has_tag_name("proxy")));
    let part = |element: &str, property: &str| match of_maven {
        Some(proxy) => proxy.children().find(|node| node.has_tag_name(element))?.text().map(str::trim),
        None => find(&|name, _| name.ends_with(property)),
    };
    let login = part("username", ".proxyUser").zip(part("password", ".proxyPassword"));
    let encoded = |part: &str| part.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let login = login.map(|(user, password)| format!("{}:{}@", encoded(user), encoded(password))).unwrap_or_default();
    let in_parts = part("host", ".proxyHost").zip(part("port", ".proxyPort"));
    let in_parts = in_parts.filter(|_| part("active", ".active") != Some("false"));
    find(&names_a_proxy).map(String::from).or(in_parts.map(|(host, port)| format!("http://{login}{host}:{port}")))
}

pub fn is_proxy_setting(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['-', '.'], "_");
    ["proxy", "httpproxy", "httpsproxy"].contains(&name.as_str())
        || name.ends_with("_proxy") && !name.ends_with("no_proxy")
}

fn names_a_proxy(name: &str, value: &str) -> bool {
    is_proxy_setting(name) && value.contains("://")
}

/// The name and value on a line of INI, TOML, YAML or a shell script.
fn setting(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once(['=', ':'])?;
    (!name.trim_end().contains([' ', '#', ';'])).then(|| (name.trim_end(), value.trim().trim_matches(['"', '\''])))
}

/// What takes the place of a line. A branch of a shell script cannot be empty.
fn blank(line: &str) -> String {
    if line.starts_with([' ', '\t']) && line.contains("export ") { ":\n" } else { "\n" }.into()
}

fn without_logins(line: &str) -> Option<String> {
    let (mut kept, mut rest) = (String::new(), line);
    while let Some((front, back)) = rest.split_once("://") {
        let authority =
            &back[..back.find(|letter: char| letter.is_whitespace() || "/\"'<".contains(letter)).unwrap_or(back.len())];
        // `ssh://git@host` names no secret.
        let login = authority
            .rfind('@')
            .filter(|end| front.ends_with("http") || front.ends_with("https") || authority[..*end].contains(':'));
        kept.extend([front, "://"]);
        rest = &back[login.map_or(0, |end| end + 1)..];
    }
    kept += rest;
    let mut from = 0;
    while let Some(sign) = kept[from..].find(['=', ':', '>']).map(|place| from + place) {
        from = sign + 1;
        let (front, back) = (kept[..sign].trim_end(), kept[from..].trim_start());
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
        let name = front.trim_end_matches(['"', '\'']).rsplit(|letter| !is_name(letter)).next().unwrap_or_default();
        let value = back.trim_start_matches(['"', '\'']).split(['"', '\'', '<', '\r', '\n']).next().unwrap_or_default();
        if !is_credential(name, value.trim_end()) {
            continue;
        }
        // JSON and XML keep their shape. Elsewhere the line goes, since an empty value would be used as a login.
        if !front.ends_with('"') && !kept[sign..].starts_with('>') || !back.starts_with('"') && front.ends_with('"') {
            return Some(blank(line));
        }
        let start = kept.len() - back.trim_start_matches(['"', '\'']).len();
        kept.replace_range(start..start + value.len(), "");
    }
    (kept != line).then_some(kept)
}

fn is_credential(name: &str, value: &str) -> bool {
    let plain = name.replace(['_', '-', '.'], "").to_ascii_lowercase();
    let is_literal = value.len() >= 4 && !value.starts_with(['$', '/', '~', '`', '(', '[', '{', '!', '%']);
    if !is_literal || ["true", "false", "null", "none"].iter().any(|word| value.to_ascii_lowercase().starts_with(word))
    {
        return false;
    }
    let by_value = || {
        let mut secrets = Secrets::default();
        secrets.add_variable(name, value, &[]);
        !secrets.is_empty()
    };
    SETTINGS.iter().any(|ending| plain.ends_with(ending)) || value.len() >= 12 && by_value()
}
