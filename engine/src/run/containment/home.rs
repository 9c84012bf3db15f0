//! What commands get of the user's home: dot files, toolchains and download caches.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pipe_host::sandbox::Defaults;
use pipe_host::secrets::{Environment, is_env_file};

use super::cleaning::Cleaning;
use super::{credentials, folder};

/// Where systems keep the homes of their users.
const HOMES: [&str; 2] = ["/home", "/Users"];
/// Credentials of the system, and the sockets of the user's session.
const SYSTEM_SECRETS: [&str; 9] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssl/private",
    "/etc/krb5.keytab",
    "/run/secrets",
    "/run/credentials",
    "/run/user",
];
/// Where tools install themselves in a home, other than in dot folders.
const TOOL_FOLDERS: [&str; 13] = [
    "go/bin",
    "go/pkg",
    "sdk",
    "Android/Sdk",
    "miniconda3",
    "miniforge3",
    "anaconda3",
    "mambaforge",
    "micromamba",
    "perl5",
    "Library/Caches",
    "Library/Android",
    "Library/pnpm",
];
/// Variables that name a toolchain, or the files that it needs.
const TOOL_VARIABLES: [&str; 38] = [
    "JAVA_HOME",
    "MAVEN_HOME",
    "M2_HOME",
    "GRADLE_HOME",
    "GOROOT",
    "GOBIN",
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "RBENV_ROOT",
    "NVM_DIR",
    "FNM_DIR",
    "VOLTA_HOME",
    "PNPM_HOME",
    "BUN_INSTALL",
    "SDKMAN_DIR",
    "ASDF_DIR",
    "ASDF_DATA_DIR",
    "MISE_DATA_DIR",
    "ANDROID_HOME",
    "ANDROID_SDK_ROOT",
    "ANDROID_NDK_HOME",
    "FLUTTER_ROOT",
    "DOTNET_ROOT",
    "GEM_HOME",
    "GEM_PATH",
    "VCPKG_ROOT",
    "CONDA_PREFIX",
    "VIRTUAL_ENV",
    "PYTHONPATH",
    "NODE_PATH",
    "LD_LIBRARY_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_PREFIX_PATH",
    "PLAYWRIGHT_BROWSERS_PATH",
    "PIP_FIND_LINKS",
    "SSL_CERT_DIR",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
];
/// Download caches, from HOME.
const CACHES: [&str; 22] = [
    ".cache",
    "Library/Caches",
    ".npm",
    ".yarn/berry",
    ".local/share/pnpm/store",
    ".local/share/pnpm/.tools",
    ".local/state/pnpm",
    "Library/pnpm/store",
    ".bun/install/cache",
    "go/pkg",
    ".m2/repository",
    ".m2/wrapper",
    ".gradle/caches",
    ".gradle/wrapper",
    ".gradle/native",
    ".gradle/daemon",
    ".gradle/.tmp",
    ".nuget/packages",
    ".ivy2",
    ".ccache",
    ".pub-cache",
    ".hex/packages",
];
/// Those in the user's cache folder that tools must write. Others there, such as browsers, they only read.
const USER_CACHES: [&str; 17] = [
    "pip",
    "uv",
    "pypoetry",
    "virtualenv",
    "pre-commit",
    "yarn",
    "pnpm",
    "node",
    "node-gyp",
    "deno",
    "go-build",
    "golangci-lint",
    "composer",
    "ccache",
    "sccache",
    "coursier",
    "zig",
];
const CARGO_CACHES: [&str; 5] = ["registry", "git", ".package-cache", ".package-cache-mutate", ".global-cache"];
/// Variables that move a cache.
const CACHE_VARIABLES: [&str; 16] = [
    "XDG_CACHE_HOME",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "PRE_COMMIT_HOME",
    "npm_config_cache",
    "NPM_CONFIG_CACHE",
    "YARN_CACHE_FOLDER",
    "COREPACK_HOME",
    "DENO_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "CCACHE_DIR",
    "SCCACHE_DIR",
    "COMPOSER_CACHE_DIR",
    "NUGET_PACKAGES",
];
/// Variables that move a folder with caches in it, and those caches.
const HOME_VARIABLES: [(&str, &[&str]); 7] = [
    ("HOME", &CACHES),
    ("CARGO_HOME", &CARGO_CACHES),
    ("GOPATH", &["pkg"]),
    ("GRADLE_USER_HOME", &["caches", "wrapper", "native", "daemon", ".tmp"]),
    ("XDG_DATA_HOME", &["pnpm/store"]),
    ("XDG_STATE_HOME", &["pnpm"]),
    ("XDG_CONFIG_HOME", &[]),
];

/// `project` holds the folders that no variable may open.
pub fn find_defaults(env: &Environment, project: &[PathBuf], cleaning: Cleaning) -> Defaults {
    let real = |name: &str| folder(env, name)?.canonicalize().ok().filter(|path| path.parent().is_some());
    let (own, mut defaults) = (real("HOME"), Defaults::default());
    let others = HOMES.iter().flat_map(|homes| entries(Path::new(homes))).chain(["/root".into()]);
    let homes: BTreeSet<PathBuf> = others.filter_map(|home| home.canonicalize().ok()).chain(own.clone()).collect();
    let is_apart = |path: &PathBuf| homes.iter().chain(project).all(|closed| !closed.starts_with(path));
    let mut tools = toolchains(env, &homes, project);
    tools.retain(|tool| tool.canonicalize().is_ok_and(|real| is_apart(&real) && !is_in(&real, project)));
    // The tools on PATH may be another account's, as under sudo or with a HOME for testing.
    for home in homes.iter().filter(|home| Some(*home) == own.as_ref() || tools.iter().any(|it| it.starts_with(home))) {
        let dotted = entries(home).filter(|entry| name_of(entry).starts_with('.'));
        defaults.shared.extend(TOOL_FOLDERS.map(|tools| home.join(tools)));
        credentials::sort_home(home, dotted, cleaning, &mut defaults);
    }
    let moved = HOME_VARIABLES.iter().map(|(name, _)| *name).chain(CACHE_VARIABLES);
    defaults.variables = moved.collect();
    for (name, path) in defaults.variables.clone().into_iter().filter_map(|name| Some((name, real(name)?))) {
        if name == "GOPATH" {
            // Its `src` holds the user's projects.
            defaults.shared.extend(["bin", "pkg"].map(|inner| path.join(inner)));
        } else if name != "HOME" && is_apart(&path) {
            credentials::sort_moved(name, &path, cleaning, &mut defaults);
        }
        if name == "HOME" || is_apart(&path) && !is_in(&path, &defaults.private) && !is_in(&path, project) {
            defaults.private.retain(|inner| !inner.starts_with(&path));
            defaults.private.push(path);
        }
    }
    defaults.shared.retain(|path| path.canonicalize().is_ok_and(|real| is_apart(&real)));
    // A folder on a search path can be another project.
    let in_tools =
        tools.iter().filter(|tool| homes.iter().any(|home| tool.starts_with(home))).flat_map(|it| entries(it));
    defaults.hidden.extend(in_tools.filter(|file| is_env_file(name_of(file)) && file.is_file()));
    defaults.shared.extend(tools);
    let host_keys = entries(Path::new("/etc/ssh")).filter(|file| name_of(file).ends_with("_key"));
    let system = SYSTEM_SECRETS.map(PathBuf::from).into_iter().chain(host_keys);
    defaults.hidden.extend(system.filter(|path| rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()));
    defaults.hidden.extend(homes.iter().cloned());
    defaults.caches = caches(&real);
    defaults
}

fn caches(real: &dyn Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
    let mut caches: Vec<PathBuf> = CACHE_VARIABLES.iter().filter_map(|name| real(name)).collect();
    let mut add = |top: Option<PathBuf>, inner: &[&str]| {
        caches.extend(top.iter().flat_map(|top| inner.iter().map(|it| top.join(it))))
    };
    HOME_VARIABLES.iter().for_each(|(name, inner)| add(real(name), inner));
    let in_home = |inner| Some(real("HOME")?.join(inner));
    add(in_home(".cargo"), &CARGO_CACHES);
    [real("XDG_CACHE_HOME"), in_home(".cache"), in_home("Library/Caches")]
        .into_iter()
        .for_each(|top| add(top, &USER_CACHES));
    caches
}

/// A tool cannot make a cache outside HOME from inside, so one that is not there yet takes its usual place.
pub fn forget_missing_caches(env: &mut Environment) {
    let home = folder(env, "HOME");
    for name in CACHE_VARIABLES.iter().chain(&["CARGO_HOME", "GOPATH", "GRADLE_USER_HOME"]) {
        let is_lost = |cache: PathBuf| !cache.exists() && !cache.to_string_lossy().contains(':') && home.is_some();
        if folder(env, name).is_some_and(is_lost) {
            env.remove(OsStr::new(name));
        }
    }
}

/// The folders on PATH, the programs that they link to, and the installations around both.
fn toolchains(env: &Environment, homes: &BTreeSet<PathBuf>, project: &[PathBuf]) -> Vec<PathBuf> {
    let paths = |name: &str| {
        env.get(OsStr::new(name)).into_iter().flat_map(std::env::split_paths).filter(|it| it.is_absolute())
    };
    let mut tools: Vec<PathBuf> = TOOL_VARIABLES.iter().flat_map(|name| paths(name)).collect();
    let is_certificate =
        |name: &&str| ["_CERT_FILE", "_CA_BUNDLE", "_CAINFO", "_CAFILE"].iter().any(|it| name.ends_with(it));
    tools.extend(env.keys().filter_map(|name| name.to_str()).filter(is_certificate).flat_map(paths));
    let environments = project.iter().flat_map(|project| [".venv/bin", "venv/bin"].map(|bin| project.join(bin)));
    for programs in paths("PATH").chain(environments) {
        tools.extend([installation(&programs), programs.clone()]);
        // The system's own folders are large, and link only to the system.
        if programs == Path::new("/usr/local/bin")
            || !["/usr", "/bin", "/sbin"].iter().any(|it| programs.starts_with(it))
        {
            for link in entries(&programs).filter(|entry| entry.is_symlink()) {
                let Some(program) = link.canonicalize().ok().filter(|real| homes.iter().any(|it| real.starts_with(it)))
                else {
                    continue;
                };
                tools.extend(program.parent().map(installation).filter(|folder| !folder.join(".git").exists()));
                tools.push(link);
            }
        }
    }
    tools
}

/// All that the programs in a folder are likely to need. A repository is a project, though it has a `bin`.
fn installation(programs: &Path) -> PathBuf {
    if let Some(packages) = programs.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
        return packages.to_owned();
    }
    let holds_libraries =
        |top: &&Path| ["lib", "libexec", "share", "versions", "installs"].iter().any(|it| top.join(it).is_dir());
    let top = programs.parent().filter(|_| ["bin", "sbin", "shims", "condabin"].contains(&name_of(programs)));
    top.filter(holds_libraries).filter(|top| !top.join(".git").exists()).unwrap_or(programs).to_owned()
}

fn is_in(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
