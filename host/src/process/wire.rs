//! What `pipe` and a supervisor say to each other: a request, then its answer, each a length and JSON.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sandbox::Confinement;

/// The most that Linux takes in one message.
const MOST_FILES: usize = 253;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Only a supervisor's first request can be this.
    Confine(Confinement),
    /// The answer is the exit, and what was refused.
    Run(Control),
}

/// Standard input, output and error travel beside it, and then the workspace's lease if there is one.
#[derive(Serialize, Deserialize)]
pub struct Control {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(Word, Word)>,
    pub dir: PathBuf,
}

/// An `OsString` that travels as text where it can, which is many times cheaper than a list of bytes.
#[derive(Serialize, Deserialize)]
pub enum Word {
    Text(String),
    Raw(OsString),
}

impl From<&OsString> for Word {
    fn from(word: &OsString) -> Self {
        word.clone().into_string().map_or_else(Self::Raw, Self::Text)
    }
}

impl From<Word> for OsString {
    fn from(word: Word) -> Self {
        match word {
            Word::Text(text) => text.into(),
            Word::Raw(raw) => raw,
        }
    }
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize, files: &[BorrowedFd<'_>]) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let frame = [&(body.len() as u64).to_le_bytes(), body.as_slice()].concat();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(files));
    }
    let sent = retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&frame)], &mut control, SendFlags::empty()))?;
    socket.write_all(&frame[sent..])
}

/// Fails once the other side has gone or hung up.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let got = retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut control, RecvFlags::empty()))?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            files.extend(received);
        }
    }
    files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;
    socket.read_exact(&mut length[got.bytes..])?;
    let mut body = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, files))
}
