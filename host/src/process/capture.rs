//! Output of any length, in bounded memory.

use std::collections::VecDeque;

/// How much of each end of a stream is kept.
const END_BYTES: usize = 1 << 20;
/// A cut moves to a line's end this near, so that it leaves no half of a secret.
const LINE_REACH: usize = 4096;

/// The first and last mebibyte of a stream.
#[derive(Debug, Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(END_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(END_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    /// Bytes that are not UTF-8 become U+FFFD.
    pub fn into_text(self) -> String {
        let (mut bytes, mut tail) = (self.head, Vec::from(self.tail));
        if self.dropped > 0 {
            let before = bytes.iter().rev().take(LINE_REACH).position(|byte| *byte == b'\n').unwrap_or(0);
            let after = tail.iter().take(LINE_REACH).position(|byte| *byte == b'\n').unwrap_or(0);
            bytes.truncate(bytes.len() - before);
            tail.drain(..after);
            bytes.extend(format!("\n[... {} bytes left out ...]\n", self.dropped + before + after).bytes());
        }
        bytes.append(&mut tail);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
