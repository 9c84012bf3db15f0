//! The compositions and Seeds that come with the binary.

pub const FILES: &[(&str, &str)] = &[];
