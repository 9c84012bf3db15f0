//! Models that a cloud serves. Only its model and sign-in hosts are opened: the rest of a cloud stores anyone's data.

use std::collections::BTreeSet;

use pipe_engine::agent::{Access, Login, User};

use super::read_text;

const AWS_KEYS: [&str; 8] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];
const AZURE_KEYS: [&str; 4] = [
    "AZURE_CLIENT_SECRET",
    "AZURE_CLIENT_CERTIFICATE_PATH",
    "AZURE_CLIENT_CERTIFICATE_PASSWORD",
    "AZURE_FEDERATED_TOKEN_FILE",
];

/// `region` is the one in the CLI's own settings.
pub fn bedrock(user: &User, region: Option<&str>) -> Access {
    let config = user.folder("AWS_CONFIG_FILE", ".aws/config");
    let profiles = read_text(&config);
    let settings = profiles.lines().filter_map(|line| line.split_once('='));
    let of_profiles = settings.filter(|(key, _)| key.trim().ends_with("region")).map(|(_, region)| region.trim());
    let named = ["AWS_REGION", "AWS_DEFAULT_REGION", "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"].map(|it| user.get(it));
    let regions =
        BTreeSet::from_iter(named.into_iter().chain([region, Some("us-east-1")]).flatten().chain(of_profiles));
    let in_region = |region: &str| {
        let services = ["bedrock", "bedrock-runtime", "oidc", "portal.sso", "sts"];
        let hosts = services.map(|service| format!("{service}.{region}.amazonaws.com"));
        hosts.into_iter().chain([format!("bedrock-mantle.{region}.api.aws")])
    };
    let hosts = regions.into_iter().flat_map(in_region).chain(["sts.amazonaws.com".into()]).collect();
    let mut access = Access { login: Some(Login::metered("Amazon Bedrock")), hosts, ..Access::default() };
    // A key for Bedrock alone makes those for the whole account needless.
    access.keys = user.variables(["AWS_BEARER_TOKEN_BEDROCK"]);
    if access.keys.is_empty() {
        access.keys = user.variables(AWS_KEYS);
        let files =
            ["AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];
        access.settings = user.variables(["AWS_SHARED_CREDENTIALS_FILE"]);
        access.readable.extend(user.variables(files).into_values().map(Into::into));
        access.readable.extend([user.home().join(".aws"), config]);
    }
    access
}

pub fn vertex(user: &User, region: Option<&str>) -> Access {
    let names_region = |name: &&str| {
        name.starts_with("VERTEX_REGION_")
            || ["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION", "GOOGLE_VERTEX_LOCATION", "VERTEX_LOCATION"].contains(name)
    };
    let named = user.env.keys().flat_map(|name| name.to_str()).filter(names_region).flat_map(|name| user.get(name));
    let regions = named.chain(region).chain(["us-central1", "us-east5"]);
    let regional = regions.flat_map(|region| [format!("{region}-aiplatform"), format!("aiplatform.{region}.rep")]);
    let services = regional.chain(["aiplatform", "iamcredentials", "oauth2", "sts"].map(String::from));
    let of_gcloud = user.folder("CLOUDSDK_CONFIG", ".config/gcloud").join("application_default_credentials.json");
    Access {
        login: Some(Login::metered("Google Vertex AI")),
        keys: user.variables(["GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_ACCESS_TOKEN"]),
        hosts: services.map(|service| format!("{service}.googleapis.com")).collect(),
        readable: vec![user.get("GOOGLE_APPLICATION_CREDENTIALS").map_or(of_gcloud, Into::into)],
        ..Access::default()
    }
}

/// Without any of `keys`, the CLI signs in through Entra ID.
pub fn azure(user: &User, resource: Option<&str>, keys: &[&str]) -> Access {
    let domains = ["services.ai", "openai", "cognitiveservices"];
    let hosts =
        resource.into_iter().flat_map(|resource| domains.map(|domain| format!("{resource}.{domain}.azure.com")));
    let (login, keys) = (Some(Login::metered("Microsoft Foundry")), user.variables(keys));
    let mut access = Access { login, keys, hosts: hosts.collect(), ..Access::default() };
    if access.keys.is_empty() {
        access.keys = user.variables(AZURE_KEYS);
        access.hosts.push("login.microsoftonline.com".into());
        let files = user.variables(["AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"]).into_values();
        access.readable = files.map(Into::into).chain([user.folder("AZURE_CONFIG_DIR", ".azure")]).collect();
    }
    access
}
