//! Gemini CLI's account.

use pipe_engine::agent::{Access, Call, Failure, Login, User};
use serde_json::json;

use super::{Choice, by_key, logged_in, project_settings};
use crate::access::{self, cloud, hosts_in, is_on, merged, reaching, read_settings, with_dotenv};
use crate::presets::private::Private;

pub fn access(user: &User, _: Choice<'_>) -> Access {
    let home = user.folder("GEMINI_CLI_HOME", "");
    let settings =
        merged([read_settings(&home.join(".gemini/settings.json")), project_settings(user, ".gemini/settings.json")]);
    // It loads the first of these, which the sandbox closes. Of that file, it gets its own variables alone.
    let places = user.project.iter().chain([&home]).flat_map(|place| [place.join(".gemini/.env"), place.join(".env")]);
    let dotenv = places.into_iter().find(|file| file.is_file()).unwrap_or_default();
    let with_file = &with_dotenv(user, &dotenv);
    let mut user = user.clone();
    let is_own = |name: &&str| ["GEMINI_", "GOOGLE_"].iter().any(|start| name.starts_with(start));
    user.env.extend(with_file.variables(with_file.env.keys().flat_map(|name| name.to_str()).filter(is_own)));
    let user = &user;

    let by_variable = [("GOOGLE_GENAI_USE_GCA", "oauth-personal"), ("GOOGLE_GENAI_USE_VERTEXAI", "vertex-ai")];
    let by_variable = by_variable.into_iter().find(|(name, _)| is_on(user, name)).map(|(_, method)| method);
    let method = settings["security"]["auth"]["selectedType"].as_str().or(settings["selectedAuthType"].as_str());
    let own = match method.or(by_variable) {
        Some("oauth-personal") => {
            let hosts = ["cloudcode-pa.googleapis.com", "oauth2.googleapis.com"];
            let keys = user.variables(["GOOGLE_CLOUD_ACCESS_TOKEN"]);
            logged_in(Login::subscription("Google account")).join(Access { keys, ..reaching(hosts) })
        }
        Some("vertex-ai") => cloud::vertex(user, None).join(by_key(user, &["GOOGLE_API_KEY"]).unwrap_or_default()),
        _ => by_key(user, &["GEMINI_API_KEY", "GOOGLE_API_KEY"]).unwrap_or_default(),
    };
    let servers = hosts_in(&settings["mcpServers"], user);
    let settings = user.variables([
        "GEMINI_CLI_CUSTOM_HEADERS",
        "GEMINI_MODEL",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_GENAI_USE_GCA",
        "GOOGLE_GENAI_USE_VERTEXAI",
    ]);
    own.join(Access { settings, ..reaching(servers) }).join(access::common(user))
}

pub fn prepare(private: &mut Private, _: &Call<'_>) -> Result<(), Failure> {
    if private.has_network() {
        return Ok(());
    }
    // A user's policy outranks a project's.
    let rule = json!({"toolName": ["google_web_search", "web_fetch"], "decision": "deny", "priority": 999});
    private.edit("GEMINI_CLI_HOME/.gemini/policies/pipe.toml", |_| json!({"rule": [rule]}))
}
