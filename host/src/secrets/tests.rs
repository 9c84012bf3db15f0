//! Every secret here is made up.

use proptest::prelude::*;

use super::*;

const RANDOM: &str = "q7Zk2mXw9RbT4nVc8LpD3sHf6JgY1aUe5oKi";

fn of(assignments: &str) -> Secrets {
    let mut secrets = Secrets { known: Vec::new(), by_shape: true };
    secrets.add_assignments(assignments);
    secrets
}

fn passed_on(name: &str, value: &str) -> Option<String> {
    environment::credentials_in(&[(name.into(), value.into())]).into_values().next().unwrap_or(Some(value.into()))
}

#[test]
fn a_word_is_no_secret_whatever_variable_holds_it() {
    let words = [
        "postgres",
        "created_at",
        "changeme",
        "password123",
        "mysecretpassword",
        "development",
        "12345678",
        "utf8mb4",
        "user_profile_cache",
        "CreatedAtTimestamp",
        "us-east-1",
        "my-secret-pw",
        "localhost:5432",
        "~/.ssh/id_ed25519",
        "/run/secrets/db_password",
        "https://auth.example.com/oauth2/token",
        "${DB_PASSWORD_2}",
        "<your key goes in here>",
        "postgres://postgres:postgres@127.0.0.1:54321/app_test",
    ];
    for word in words {
        let mut secrets = of(&format!("DB_PASSWORD={word}\nSORT_KEY={word}"));
        secrets.add("LISTED", word);
        assert!(secrets.is_empty() && secrets.redact(word) == word, "{word}");
    }
    assert!(of("SORT_KEY=customer_account_created_at\nCACHE_KEY=build-20240101").is_empty());
    assert!(of(&format!("STRIPE_PUBLISHABLE_KEY=pk_live_{RANDOM}")).is_empty());
}

#[test]
fn a_value_that_is_no_word_is_a_secret_where_the_name_says_so() {
    let random = [
        "x7Kp2mQ9",
        "Summer2024!",
        "hunter2hunter2",
        "made-up-7f3a9c1e5b2d4086",
        "qwhzkvbtnmplxcrd",
        RANDOM,
        "123e4567-e89b-12d3-a456-426614174000",
        "/JalrXUtnFEMIK7MDENG/bPxRfiCYzq8Lm2Xw9Rb",
    ];
    for value in random {
        for name in ["DB_PASSWORD", "GH_PAT", "signing_key", "SECRET_KEY_BASE", "TF_TOKEN_app_terraform_io"] {
            assert_eq!(of(&format!("{name}={value}")).redact(&format!("<{value}>")), format!("<[secret {name}]>"));
        }
        assert!(of(&format!("COMMIT={value}\nSESSION_ID={value}")).is_empty(), "{value}");
    }
    assert!(!of("PASSPHRASE=correct horse battery staple").is_empty());
}

#[test]
fn a_secret_inside_a_value_is_found_by_itself_in_each_form() {
    let holders = [
        "postgres://app:SECRET@db/app",
        "redis://:SECRET@cache:6379",
        "app:SECRET@tcp(db:3306)/app",
        "https://SECRET@git.example.com/a.git",
        "jdbc:mysql://db/app?user=me&password=SECRET",
        "Server=db;Uid=me;Pwd=SECRET;",
        "AccountName=me;AccountKey=SECRET",
        "-Xmx1g -Dhttp.proxyPassword=SECRET",
        "Authorization: Bearer SECRET",
        "x-api-key: SECRET",
        r#"{"apiKey": "SECRET"}"#,
    ];
    for holder in holders {
        let value = holder.replace("SECRET", RANDOM);
        assert_eq!(of(&format!("SERVICE={value}")).redact(RANDOM), "[secret SERVICE]", "{holder}");
        assert!(passed_on("SERVICE", &value).is_none_or(|value| !value.contains(RANDOM)), "{holder}");
    }
    let secrets = of("DB=postgres://app:x7%40Kp2mQ9z@db\nA_KEY=x7Kp\"2mQ9z4w");
    assert_eq!(secrets.redact(r#"x7@Kp2mQ9z x7Kp\"2mQ9z4w"#), "[secret DB 2] [secret A_KEY 2]");
}

#[test]
fn credentials_are_withheld_by_name_and_by_value() {
    let withheld = [
        ("OPENAI_API_KEY", "x"),
        ("npm_config__authToken", "x"),
        ("PGPASSWORD", "postgres"),
        ("GH_PAT", "x"),
        ("DB_PASS", "x"),
        ("MYSQL_PWD", "x"),
        ("TLS_KEY_DATA", "x"),
        ("AWS_ACCESS_KEY_ID", "x"),
        ("SSH_AUTH_SOCK", "/tmp/agent"),
        ("GIT_ASKPASS", "/bin/ask"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/a.json"),
        ("DATABASE_URL", "postgres://app:word@db/app"),
        ("BROKER", "amqp://me:a/b#c@host"),
        ("DB", "host=db password=word"),
        ("HARMLESS", &format!("ghp_{RANDOM}")),
        ("BW_SESSION", RANDOM),
        ("http_proxy", "me:word@proxy:3128"),
        ("ALERT_WEBHOOK_URL", &format!("https://chat.example.com/hooks/{RANDOM}")),
    ];
    for (name, value) in withheld {
        assert_eq!(passed_on(name, value), None, "{name}");
    }
    let inherited = [
        ("PATH", &*format!("/opt/secret:/tmp/sk-{RANDOM}/bin")),
        ("PWD", "/work"),
        ("KEYBOARD", "us"),
        ("GITHUB_SHA", RANDOM),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "4096"),
        ("DESKTOP_SESSION", "gnome"),
        ("GIT_AUTHOR_EMAIL", "me@example.com"),
        ("LS_COLORS", "*.key=01;35:*.token=01"),
        ("COMPAT", "1"),
        ("IMAGE", "python:3.12@sha256:ab12"),
        ("DATABASE_URL", "postgres://app@db/app"),
        ("REMOTE", "ssh://git@example.com/a.git"),
        ("npm_config_registry", "http://localhost:4873/@scope/"),
        ("GIT_CONFIG_KEY_0", "credential.helper"),
    ];
    for (name, value) in inherited {
        assert_eq!(passed_on(name, value).as_deref(), Some(value), "{name}");
    }
}

#[test]
fn a_proxy_or_mirror_loses_only_its_login() {
    assert_eq!(passed_on("HTTPS_PROXY", "http://me:p@ss@proxy:3128").as_deref(), Some("http://proxy:3128"));
    let mirrors = passed_on("GOPROXY", "https://me:word@one/go,https://you:word@two/go,direct");
    assert_eq!(mirrors.as_deref(), Some("https://one/go,https://two/go,direct"));
}

#[test]
fn git_is_not_told_to_expect_a_setting_that_is_withheld() {
    let header = format!("Authorization: Basic {RANDOM}");
    let all = [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "http.extraheader"), ("GIT_CONFIG_VALUE_0", &header)];
    let all = all.map(|(name, value)| (name.into(), value.into()));
    let kept = |allowed: &[String]| environment::less(all.clone().into(), &environment::credentials_in(&all), allowed);
    assert_eq!(Vec::from_iter(kept(&[]).into_keys()), ["GIT_CONFIG_KEY_0"]);
    assert_eq!(kept(&["GIT_CONFIG_VALUE_0".into()]).len(), 3);
}

#[test]
fn a_shape_is_redacted_but_fails_no_artifact() {
    let key = format!("-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}{RANDOM}\n-----END RSA PRIVATE KEY-----");
    let shapes = [
        (format!("a ghp_{RANDOM}."), "a [secret GitHub token]."),
        (format!(r"key:\nsk-ant-api03-{RANDOM}"), r"key:\n[secret API key]"),
        (format!("AKIA{}", RANDOM[..16].to_uppercase()), "[secret AWS key]"),
        (format!("eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"), "[secret JWT]"),
        (format!("Bearer {RANDOM}"), "Bearer [secret credential]"),
        ("mysql://root:x7Kp2mQ9@db/app".into(), "mysql://root:[secret password]@db/app"),
        (key, "-----BEGIN RSA PRIVATE KEY-----[secret private key]-----END RSA PRIVATE KEY-----"),
    ];
    for (text, redacted) in shapes {
        assert_eq!(of("").redact(&text), redacted);
        assert_eq!((of("").found_in(text.as_bytes()), &*of("").without_shapes().redact(&text)), (None, &*text));
    }
    let ordinary = format!(
        "task-{RANDOM} sk-learn-is-not-what-the-package-is-called npm_config_fetch_retry_maxtimeout_in_milliseconds \
         Basic authentication, Bearer ${{TOKEN}} eyJ{RANDOM}{RANDOM} http://[::1]:80/a@b postgres://me:{{password}}@db \
         https://registry.example.com/@types/node@20.11.30 -----BEGIN PRIVATE KEY----- starts a key"
    );
    assert_eq!(of("").redact(&ordinary), ordinary);
}

#[test]
fn env_files_are_read_as_people_write_them_up_to_the_repositorys_root() {
    let top = tempfile::tempdir().unwrap();
    let (root, app) = (top.path().join("repository"), top.path().join("repository/app"));
    [root.join(".git"), app.join(".env")].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let written = format!(
        "\u{feff}export A_KEY = \"a{RANDOM}\" # note\r\nnonsense\r\n# B_KEY=b{RANDOM} # old\r\nC_KEY='c{RANDOM}\r\nmore'"
    );
    std::fs::write(root.join(".env"), [written.as_bytes(), b"\n\xff"].concat()).unwrap();
    for (file, name) in [(app.join(".env.local"), "D"), (app.join(".env.example"), "E"), (top.path().join(".env"), "F")]
    {
        std::fs::write(file, format!("{name}_KEY={name}{RANDOM}")).unwrap();
    }
    let mut secrets = Secrets::default();
    secrets.add_env_files(&app);
    let redacted = secrets.redact(&"a* b* c*\nmore D* E* F*".replace('*', RANDOM)).replace(RANDOM, "*");
    assert_eq!(redacted, "[secret A_KEY] [secret B_KEY] [secret C_KEY] [secret D_KEY] E* F*");
    assert_eq!(secrets.found_in(&[b"\xffa", RANDOM.as_bytes()].concat()), Some("A_KEY"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_sealed_text_holds_no_secret_and_comes_back_whole(
        text in r#"(\[secret |A_KEY|PATH|\]| |\[|x7Kp2mQ9|"z|\\"z|é){0,12}"#
    ) {
        let secrets = of("A_KEY=x7Kp2mQ9\nB_KEY=x7Kp2mQ9\"z");
        let sealed = secrets.seal(&text);
        prop_assert_eq!(secrets.found_in(sealed.as_bytes()), None);
        prop_assert_eq!(secrets.unseal(&sealed), text);
    }

    #[test]
    fn any_value_is_read_without_a_panic_and_striking_twice_changes_nothing(
        text in r#"(https://|://|[:@/=é "\n]|x7Kp2mQ9|sk-|Bearer |password|PRIVATE KEY-----|-----END){0,16}"#
    ) {
        let _either = (passed_on("A", &text), of(&format!("A_KEY={text}")));
        let redacted = of("").redact(&text).into_owned();
        prop_assert_eq!(of("").redact(&redacted), &*redacted);
    }
}
