//! The package registries, and the user's own mirrors, proxy and logins for them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pipe_host::sandbox::{Host, Upstream};
use pipe_host::secrets::Environment;

use super::cleaning::{is_proxy_setting, proxy_in};
use super::folder;
use super::home::{entries, name_of};

const REGISTRIES: &[&str] = &[
    "pypi.org",
    "pypi.python.org",
    "files.pythonhosted.org",
    "download.pytorch.org",
    "conda.anaconda.org",
    "repo.anaconda.com",
    "registry.npmjs.org",
    "registry.npmjs.com",
    "registry.yarnpkg.com",
    "repo.yarnpkg.com",
    "jsr.io",
    "npm.jsr.io",
    "nodejs.org",
    "crates.io",
    "index.crates.io",
    "static.crates.io",
    "static.rust-lang.org",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "plugins.gradle.org",
    "plugins-artifacts.gradle.org",
    "services.gradle.org",
    "downloads.gradle.org",
    "maven.google.com",
    "dl.google.com",
    "repo.clojars.org",
    "rubygems.org",
    "index.rubygems.org",
    "repo.packagist.org",
    "packagist.org",
    "api.nuget.org",
    "globalcdn.nuget.org",
    "repo.hex.pm",
    "builds.hex.pm",
    "pub.dev",
    "hackage.haskell.org",
    "cran.r-project.org",
    "cloud.r-project.org",
    "cpan.metacpan.org",
    "www.cpan.org",
    "center2.conan.io",
];
/// Installers also fetch from these. They take anyone's uploads and hold every published fix, so only `setup` gets them.
pub const SOURCE_HOSTS: [&str; 7] = [
    "github.com",
    "api.github.com",
    "codeload.github.com",
    "*.githubusercontent.com",
    "gitlab.com",
    "bitbucket.org",
    "storage.googleapis.com",
];
/// How the variables of package managers begin, in upper case.
const PREFIXES: [&str; 22] = [
    "PIP_",
    "UV_",
    "POETRY_",
    "PDM_",
    "PIPENV_",
    "CONDA_",
    "NPM_",
    "NODE_AUTH_",
    "PNPM_",
    "YARN_",
    "BUN_",
    "COREPACK_",
    "CARGO_REGISTR",
    "RUSTUP_",
    "GOPROXY",
    "GOSUMDB",
    "GOAUTH",
    "MAVEN_",
    "MVNW_",
    "ORG_GRADLE_PROJECT_",
    "BUNDLE_",
    "COMPOSER_",
];
/// Package managers' settings, from HOME, or from the project.
const SETTINGS: [&str; 18] = [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".bunfig.toml",
    "bunfig.toml",
    ".pip/pip.conf",
    "pip.conf",
    "uv.toml",
    ".condarc",
    ".cargo/config.toml",
    ".cargo/config",
    ".m2/settings.xml",
    ".mvn/settings.xml",
    ".gradle/init.gradle",
    ".gradle/gradle.properties",
    ".gemrc",
    ".bundle/config",
    ".nuget/NuGet/NuGet.Config",
];
/// The same from the user's folder of settings.
const CONFIGURED: [&str; 6] =
    ["pip/pip.conf", "uv/uv.toml", "pypoetry/config.toml", "pdm/config.toml", "pnpm/rc", "go/env"];
const SYSTEM_SETTINGS: [&str; 7] = [
    "/etc/pip.conf",
    "/etc/xdg/pip/pip.conf",
    "/etc/uv/uv.toml",
    "/etc/npmrc",
    "/usr/etc/npmrc",
    "/usr/local/etc/npmrc",
    "/etc/maven/settings.xml",
];
/// The files that hold logins for registries, beside those settings.
const LOGINS: [&str; 4] = [".netrc", ".cargo/credentials.toml", ".cargo/credentials", ".m2/settings-security.xml"];
const CONFIGURED_LOGINS: [&str; 2] = ["pypoetry/auth.toml", "composer/auth.json"];
/// Manifests that can name a registry, and the words that the line or its table then has.
const MANIFESTS: [&str; 9] = [
    "pyproject.toml",
    "Pipfile",
    "Gemfile",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
    "gradle/wrapper/gradle-wrapper.properties",
];
const REGISTRY_WORDS: [&str; 7] = ["index", "source]]", "source ", "find-links", "maven", "url uri", "distributionurl"];

/// The package managers' settings of this user.
pub struct Settings {
    /// The user's own environment, with its logins, under the harness's.
    env: Environment,
    files: Vec<(PathBuf, String)>,
    manifests: Vec<String>,
}

impl Settings {
    pub fn read(harness_env: &[(&String, &String)], project: Option<&Path>) -> Self {
        let mut env = Environment::from_iter(std::env::vars_os());
        env.extend(harness_env.iter().map(|(name, value)| (name.into(), value.into())));
        let tops = folder(&env, "HOME").into_iter().chain(project.map(Path::to_owned));
        let mut paths: Vec<PathBuf> = tops.flat_map(|top| SETTINGS.map(|file| top.join(file))).collect();
        paths.extend(configured(&env, &CONFIGURED).chain(SYSTEM_SETTINGS.map(PathBuf::from)));
        paths.extend(
            ["PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "GOENV"]
                .iter()
                .filter_map(|name| folder(&env, name)),
        );
        paths.extend(folder(&env, "CARGO_HOME").map(|home| home.join("config.toml")));
        paths.extend(folder(&env, "HOME").into_iter().flat_map(|home| entries(&home.join(".gradle/init.d"))));
        let read = |path: &Path| {
            path.is_file()
                .then(|| std::fs::read(path).ok())
                .flatten()
                .map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let files = paths.into_iter().filter_map(|path| read(&path).map(|text| (path, text))).collect();
        let requirements =
            project.into_iter().flat_map(entries).filter(|file| name_of(file).starts_with("requirements"));
        let manifests =
            project.into_iter().flat_map(|project| MANIFESTS.map(|file| project.join(file))).chain(requirements);
        Self { env, files, manifests: manifests.filter_map(|path| read(&path)).collect() }
    }

    /// The public registries, and every one that the settings name.
    pub fn registries(&self) -> Vec<String> {
        let variables =
            self.variables().filter(|(name, _)| !is_proxy_setting(name)).filter_map(|(_, value)| value.to_str());
        let mut named: Vec<String> = variables.flat_map(hosts_in).collect();
        named.extend(self.files.iter().flat_map(|(_, text)| registries_in(text, false)));
        named.extend(self.manifests.iter().flat_map(|text| registries_in(text, true)));
        named.extend(named.iter().flat_map(|host| self.download_hosts(host)).collect::<Vec<_>>());
        BTreeSet::from_iter(named.into_iter().chain(REGISTRIES.iter().map(|host| (*host).to_owned())))
            .into_iter()
            .collect()
    }

    /// A Cargo index says where its crates are, and Cargo has kept that.
    fn download_hosts(&self, registry: &str) -> Vec<String> {
        let cargo = folder(&self.env, "CARGO_HOME").or_else(|| Some(folder(&self.env, "HOME")?.join(".cargo")));
        let front = format!("{}-", registry.split(':').next().unwrap_or(registry));
        let indexes = cargo.into_iter().flat_map(|cargo| entries(&cargo.join("registry/index")));
        let configs = indexes.filter(|index| name_of(index).starts_with(&front)).map(|index| index.join("config.json"));
        configs.filter_map(|file| std::fs::read_to_string(file).ok()).flat_map(|text| hosts_in(&text)).collect()
    }

    pub fn upstream(&self) -> Upstream {
        let get = |names: &[&str]| {
            let spelled = names.iter().flat_map(|name| [name.to_lowercase(), (*name).to_owned()]);
            spelled
                .filter_map(|name| self.env.get(OsStr::new(&name))?.to_str())
                .find(|value| !value.is_empty())
                .map(String::from)
        };
        let of_a_tool = self.files.iter().find_map(|(_, text)| proxy_in(text));
        let any = get(&["ALL_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_PROXY", "PIP_PROXY", "CARGO_HTTP_PROXY"])
            .or(of_a_tool);
        let [http, https] =
            ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| get(&[name]).or_else(|| any.clone()).unwrap_or_default());
        Upstream { http, https, no_proxy: get(&["NO_PROXY"]).unwrap_or_default() }
    }

    /// The settings files themselves, which a variable may have put anywhere.
    pub fn files(&self) -> impl Iterator<Item = &(PathBuf, String)> {
        self.files.iter()
    }

    /// The folders that Cargo takes for registries, and pip for a store of wheels.
    pub fn local_registries(&self) -> impl Iterator<Item = PathBuf> {
        let settings = self.files.iter().flat_map(|(_, text)| text.lines()).filter_map(|line| line.split_once('='));
        let folders = settings.filter(|(name, _)| ["local-registry", "directory", "find-links"].contains(&name.trim()));
        folders.map(|(_, path)| PathBuf::from(path.trim().trim_matches('"'))).filter(|path| path.is_absolute())
    }

    /// The variables and files with the user's logins for registries.
    pub fn logins(&self) -> (Environment, Vec<PathBuf>) {
        let is_used = |name: &&std::ffi::OsString| {
            let forms = ["${", "${env."].map(|front| format!("{front}{}}}", name.to_string_lossy()));
            self.files
                .iter()
                .map(|(_, text)| text)
                .chain(&self.manifests)
                .any(|text| forms.iter().any(|form| text.contains(form)))
        };
        let used = self.env.iter().filter(|(name, _)| is_used(name)).map(|(name, value)| (name.as_os_str(), value));
        let own =
            self.variables().filter(|(name, _)| !is_proxy_setting(name)).map(|(name, value)| (OsStr::new(name), value));
        let mut files: Vec<_> = self.files.iter().map(|(path, _)| path.clone()).collect();
        files.extend(folder(&self.env, "HOME").into_iter().flat_map(|home| LOGINS.map(|file| home.join(file))));
        files.extend(configured(&self.env, &CONFIGURED_LOGINS));
        files.extend(folder(&self.env, "CARGO_HOME").map(|home| home.join("credentials.toml")));
        let withheld = pipe_host::secrets::withheld(&[]);
        let variables = own.chain(used).filter(|(name, _)| withheld.iter().any(|withheld| *name == withheld.as_str()));
        (variables.map(|(name, value)| (name.to_owned(), value.clone())).collect(), files)
    }

    fn variables(&self) -> impl Iterator<Item = (&str, &std::ffi::OsString)> {
        let is_own = |name: &&str| PREFIXES.iter().any(|front| name.to_ascii_uppercase().starts_with(front));
        // These only publish.
        let installs =
            |name: &&str| !name.contains("PUBLISH") && !name.contains("PYPI_TOKEN") && *name != "CARGO_REGISTRY_TOKEN";
        self.env.iter().filter_map(move |(name, value)| Some((name.to_str().filter(is_own).filter(installs)?, value)))
    }
}

fn configured<'a>(env: &Environment, files: &'a [&str]) -> impl Iterator<Item = PathBuf> + use<'a> {
    let top = folder(env, "XDG_CONFIG_HOME").or_else(|| Some(folder(env, "HOME")?.join(".config")));
    files.iter().filter_map(move |file| Some(top.as_ref()?.join(file)))
}

/// A manifest has other addresses too, such as the project's home page.
pub fn registries_in(text: &str, is_manifest: bool) -> Vec<String> {
    let text = text.trim_start_matches('\u{feff}');
    if let Ok(document) = roxmltree::Document::parse(text) {
        let is_registry = |node: &roxmltree::Node<'_, '_>| {
            ["mirror", "repository", "pluginRepository"].iter().any(|name| node.has_tag_name(*name))
                && !node.ancestors().any(|outer| outer.has_tag_name("distributionManagement"))
        };
        let urls = document
            .descendants()
            .filter(|node| node.has_tag_name("url") && node.parent().is_some_and(|it| is_registry(&it)));
        let sources = document.descendants().filter_map(|node| node.attribute("value"));
        // Maven blocks plain HTTP with a mirror at this address.
        return urls
            .filter_map(|node| node.text())
            .chain(sources)
            .filter(|url| !url.contains("//0.0.0.0"))
            .flat_map(hosts_in)
            .collect();
    }
    let (mut hosts, mut context) = (Vec::new(), String::new());
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';', '*', '/'])) {
        let front = line.split("://").next().unwrap_or_default().to_ascii_lowercase();
        if line.starts_with('[') || line.ends_with('{') {
            context = front.clone();
        }
        let is_registry =
            !is_manifest || REGISTRY_WORDS.iter().any(|word| front.contains(word) || context.contains(word));
        if is_registry
            && !context.contains(".urls")
            && !is_proxy_setting(front.split(['=', ':']).next().unwrap_or_default().trim())
        {
            hosts.extend(hosts_in(&line.replace("\\:", ":")));
        }
    }
    hosts
}

fn hosts_in(text: &str) -> Vec<String> {
    let host = |(place, _)| {
        let scheme = [("https", 443), ("http", 80)].into_iter().find(|(scheme, _)| text[..place].ends_with(scheme))?;
        let authority =
            text[place + 3..].split(|letter: char| letter.is_whitespace() || "/?#\"',|<)".contains(letter)).next()?;
        let host = authority.rsplit('@').next()?;
        let host =
            if host.contains(':') && !host.ends_with(']') { host.to_owned() } else { format!("{host}:{}", scheme.1) };
        host.parse::<Host>().is_ok().then_some(host)
    };
    let is_open = |host: &String| !SOURCE_HOSTS.iter().any(|source| host.starts_with(&format!("{source}:")));
    text.match_indices("://").filter_map(host).filter(is_open).collect()
}
