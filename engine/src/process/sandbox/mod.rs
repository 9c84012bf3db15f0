//! What a command may read and write.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[allow(dead_code)]
mod refusal;
pub use refusal::{Refusal, Refusals, Refused};

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
pub use self::landlock::{Confiner, unavailable};

#[cfg(not(target_os = "linux"))]
mod none;
#[cfg(not(target_os = "linux"))]
pub use self::none::{Confiner, unavailable};

/// Everything can be read and nothing written, but for these absolute paths. One that does not exist is passed over.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Their files cannot be read, though the names can be listed.
    pub closed: Vec<PathBuf>,
    /// Open to reading, also inside a closed folder.
    pub readable: Vec<PathBuf>,
    /// Open to reading and writing. A closed path inside one stays closed.
    pub writable: Vec<PathBuf>,
    /// The hosts that it may reach, as `example.com`, `*.example.com` or `localhost:5432`.
    pub hosts: Vec<String>,
    /// Whether it may reach every host.
    pub open_network: bool,
}
