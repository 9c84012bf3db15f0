//! The compositions and Seeds that come with the binary.

macro_rules! files {
    (compositions: $($composition:literal),*; seeds: $($seed:literal),*) => {&[
        $((concat!($composition, ".yaml"), include_str!(concat!("../compositions/", $composition, ".yaml"))),)*
        $((concat!("seeds/", $seed, ".md"), include_str!(concat!("../seeds/", $seed, ".md"))),)*
    ]};
}

/// Each by the path that follows `builtin:`, in the order in which they are listed.
pub const FILES: &[(&str, &str)] = files! {
    compositions: "minimal", "autonomous", "research", "ralph", "plan-execute-verify", "explore-narrow",
        "maker-checker", "hill-climb";
    seeds: "software-project", "research-brief", "taxonomy", "knowledge-graph"
};
