//! Whether the environment says where the credentials for S3 are.

/// The variables of each source. With none of them whole, the client would ask an address that only a cloud has.
const SOURCES: [&[&str]; 5] = [
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
    &["AWS_METADATA_ENDPOINT"],
];

pub fn are_named(is_set: impl Fn(&str) -> bool) -> bool {
    SOURCES.iter().any(|names| names.iter().all(|name| is_set(name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_source_counts() {
        let with = |set: &[&str]| are_named(|name| set.contains(&name));
        assert!(with(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]));
        assert!(!with(&[]));
        assert!(!with(&["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"]));
    }
}
