//! Telling the stores of credentials and history among the dot files: by place, by name and by what they hold.

use std::fs;
use std::path::{Path, PathBuf};

use pipe_host::sandbox::Defaults;

use super::cleaning::Cleaning;
use super::home::{entries, name_of};

/// From HOME. Those that a name or the content gives away are not listed.
const STORES: &[&str] = &[
    // Keys and passwords.
    ".ssh",
    ".gnupg",
    ".pki",
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".mylogin.cnf",
    ".pypirc",
    ".authinfo",
    ".Xauthority",
    ".ICEauthority",
    ".erlang.cookie",
    ".1password",
    ".op",
    ".config/op",
    ".config/1Password",
    ".config/Bitwarden",
    ".config/Bitwarden CLI",
    ".config/sops",
    ".config/age",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/python_keyring",
    ".gnome2",
    ".m2/settings-security.xml",
    ".subversion/auth",
    ".android/adbkey",
    ".ethereum",
    ".bitcoin",
    ".config/solana",
    ".step",
    ".minisign",
    ".sigstore",
    ".acme.sh",
    // Clouds and services.
    ".aws",
    ".azure",
    ".kube",
    ".minikube",
    ".docker",
    ".oci",
    ".boto",
    ".s3cfg",
    ".gsutil",
    ".mc",
    ".databrickscfg",
    ".dbt",
    ".snowflake",
    ".snowsql",
    ".kaggle",
    ".fly",
    ".railway",
    ".supabase",
    ".wrangler",
    ".cloudflared",
    ".terraformrc",
    ".tsh",
    ".chef",
    ".postgresql",
    ".pg_service.conf",
    ".config/gcloud",
    ".config/gh",
    ".config/hub",
    ".config/glab-cli",
    ".config/doctl",
    ".config/hcloud",
    ".config/rclone",
    ".config/stripe",
    ".config/netlify",
    ".config/.wrangler",
    ".config/configstore",
    ".config/github-copilot",
    ".config/helm",
    ".config/argocd",
    ".config/containers",
    ".local/share/containers",
    ".local/share/com.vercel.cli",
    ".local/share/DBeaverData",
    // Browsers, mail, chat and editors.
    ".mozilla",
    ".thunderbird",
    ".librewolf",
    ".var",
    ".config/mozilla",
    ".config/BraveSoftware",
    ".config/evolution",
    ".local/share/evolution",
    ".local/share/TelegramDesktop",
    ".cache/mozilla",
    ".cache/thunderbird",
    ".cache/chromium",
    ".cache/google-chrome",
    ".cache/BraveSoftware",
    ".vscode-server/data",
    ".config/JetBrains",
    ".cache/JetBrains",
    // History.
    ".git",
    ".viminfo",
    ".lesshst",
    ".wget-hsts",
    ".zsh_sessions",
    ".bash_sessions",
    ".Trash",
    ".local/share/Trash",
    ".local/share/atuin",
    ".local/share/fish",
    ".local/share/recently-used.xbel",
    ".local/state/nvim",
    ".npm/_logs",
    // What agents remember.
    ".claude.json",
    ".claude.json.backup",
    ".claude/projects",
    ".claude/backups",
    ".claude/todos",
    ".claude/plans",
    ".claude/debug",
    ".claude/shell-snapshots",
    ".claude/session-env",
    ".claude/paste-cache",
    ".claude/ide",
    ".codex/log",
    ".codex/memories",
    ".codex/shell_snapshots",
    ".gemini/tmp",
    ".local/share/opencode/storage",
    ".local/share/opencode/snapshot",
    ".local/share/opencode/log",
    ".local/share/opencode/opencode.db",
    ".local/share/opencode/opencode.db-wal",
    ".cursor",
    ".aider",
    ".continue",
];
/// A word of a file's name that marks it as a store.
const WORDS: [&str; 19] = [
    "credential",
    "credentials",
    "creds",
    "token",
    "tokens",
    "secret",
    "secrets",
    "password",
    "passwords",
    "auth",
    "key",
    "keys",
    "keystore",
    "cookies",
    "sessions",
    "histfile",
    "p12",
    "pfx",
    "kdbx",
];
/// A browser's or an Electron program's profile has one of these.
const PROFILE_MARKS: [&str; 3] = ["Local State", "Cookies", "Local Storage"];
/// Dot folders whose entries belong each to one tool.
const SHARED_FOLDERS: [&str; 6] = [".config", ".cache", ".local", ".local/share", ".local/state", "Library/Caches"];
const SETTINGS_ENDINGS: [&str; 12] =
    ["conf", "cfg", "cnf", "ini", "toml", "yaml", "yml", "json", "xml", "properties", "fish", "local"];
const SETTINGS_BYTES: u64 = 256 << 10;
/// A folder with more entries holds data, not settings.
const MOST_ENTRIES: usize = 300;

/// Shares each of the `dotted` entries of `home`, less the credentials in it.
pub fn sort_home(home: &Path, dotted: impl Iterator<Item = PathBuf>, cleaning: Cleaning, defaults: &mut Defaults) {
    let stores = STORES.iter().map(|store| home.join(store));
    defaults.hidden.extend(stores.filter(|store| store.symlink_metadata().is_ok()));
    let shared = SHARED_FOLDERS.map(|folder| home.join(folder));
    for entry in dotted {
        defaults.shared.push(entry.clone());
        sort(&entry, 1, &shared, cleaning, defaults);
    }
}

/// The same for a folder that the variable `name` has moved.
pub fn sort_moved(name: &str, folder: &Path, cleaning: Cleaning, defaults: &mut Defaults) {
    let usual = [("CONFIG", ".config/"), ("DATA", ".local/share/"), ("STATE", ".local/state/"), ("CACHE", ".cache/")];
    let usual = usual.into_iter().find(|(kind, _)| name == format!("XDG_{kind}_HOME")).map(|(_, usual)| usual);
    defaults
        .hidden
        .extend(STORES.iter().filter_map(|store| store.strip_prefix(usual?)).map(|store| folder.join(store)));
    defaults.shared.push(folder.to_owned());
    sort(folder, 1, Vec::from_iter(usual.map(|_| folder.to_owned())).as_slice(), cleaning, defaults);
}

/// Looks `depth` folders into `path`, and one more for each of `shared` on the way.
fn sort(path: &Path, depth: u8, shared: &[PathBuf], cleaning: Cleaning, defaults: &mut Defaults) {
    let Ok(found) = path.symlink_metadata() else { return };
    if defaults.hidden.iter().any(|hidden| hidden == path) {
        return;
    }
    if is_named_as_store(name_of(path))
        || found.is_dir() && depth > 0 && PROFILE_MARKS.iter().any(|it| path.join(it).exists())
    {
        return defaults.hidden.push(path.to_owned());
    }
    // People keep their dot files in a repository, and link to them.
    defaults.shared.extend(found.is_symlink().then(|| path.to_owned()));
    let Ok(found) = path.metadata() else { return };
    if found.is_dir() && depth > 0 {
        let depth = depth - u8::from(!shared.iter().any(|shared| shared == path));
        let mut inside: Vec<_> = entries(path).take(MOST_ENTRIES + depth as usize * 10_000).collect();
        inside.sort();
        inside
            .iter()
            .filter(|entry| !entry.ends_with("bin"))
            .for_each(|entry| sort(entry, depth, shared, cleaning, defaults));
    } else if found.is_file() && found.len() <= SETTINGS_BYTES {
        let real = || path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_key = path.extension().is_some_and(|ending| ending == "pem") || name_of(path).starts_with("id_");
        match (is_key || holds_settings(path)).then(|| fs::read_to_string(path).ok()).flatten() {
            Some(text) if text.contains("PRIVATE KEY-----") => defaults.hidden.push(real()),
            Some(text) if !is_key => defaults.cleaned.extend(cleaning.apply(&text).map(|text| (real(), text))),
            _ => {}
        }
    }
}

fn is_named_as_store(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_code = [".sh", ".py", ".js", ".md", ".zsh", ".lua", ".el"].iter().any(|ending| name.ends_with(ending));
    let mut words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    name.contains("history") && !is_code
        || name == ".env"
        || name.starts_with(".env.")
        || name.ends_with(".env")
        || words.any(|word| WORDS.contains(&word) && (!is_code || word.starts_with("secret")))
}

fn holds_settings(path: &Path) -> bool {
    name_of(path).starts_with('.')
        || path.extension().is_none_or(|ending| SETTINGS_ENDINGS.iter().any(|it| ending == *it))
}
