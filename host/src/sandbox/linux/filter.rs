//! The seccomp filter. It hands connections to the supervisor, and refuses the calls that would get round that.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW as ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF as ASK, c_long, sock_filter,
};

/// The audit number of this processor, and the 32-bit programs' numbers for `socketcall`, `socket`, `connect`,
/// `io_uring_setup` and `keyctl`.
const PROCESSOR: Option<(u32, [c_long; 5])> = if cfg!(target_arch = "x86_64") {
    Some((0xC000_003E, [102, 359, 362, 425, 288]))
} else if cfg!(target_arch = "aarch64") {
    Some((0xC000_00B7, [102, 281, 283, 425, 311]))
} else {
    None
};
/// The calls of x32 programs start here.
const X32: u32 = 0x4000_0000;
// Places in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

type Code = Vec<sock_filter>;

fn load(place: u32) -> Code {
    vec![sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: place }]
}

fn give(action: u32) -> Code {
    vec![sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: action }]
}

fn fail(errno: i32) -> Code {
    give(SECCOMP_RET_ERRNO | errno as u32)
}

/// Runs `then`, which must give an action, where the loaded word passes `test` against `value`.
fn when(test: u32, value: u32, then: &[Code]) -> Code {
    let then = then.concat();
    [vec![sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: 0, jf: then.len() as u8, k: value }], then].concat()
}

fn on_call(number: c_long, then: &[Code]) -> Code {
    when(BPF_JEQ, number as u32, then)
}

/// With `makes_sockets`, the supervisor makes each socket too. `None` on a processor whose calls are not known.
pub fn build(makes_sockets: bool) -> Option<Code> {
    let (architecture, narrow) = PROCESSOR?;
    let made = give(if makes_sockets { ASK } else { ALLOW });
    let families =
        [(libc::AF_UNIX, &made), (libc::AF_INET, &made), (libc::AF_INET6, &made), (libc::AF_NETLINK, &give(ALLOW))];
    let families = families.map(|(family, action)| when(BPF_JEQ, family as u32, std::slice::from_ref(action)));
    // TCP Fast Open connects without `connect`.
    let sends = [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)].map(|(call, flags)| {
        let fast_open = when(BPF_JSET, libc::MSG_FASTOPEN as u32, &[fail(libc::EOPNOTSUPP)]);
        on_call(call, &[load(ARGUMENTS + 8 * flags), fast_open, give(ALLOW)])
    });
    // A ring makes calls that no filter sees, and the kernel's keyring holds credentials.
    let absent = [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
    let refuse = |call| on_call(call, &[fail(libc::ENOSYS)]);
    let native = [
        load(NUMBER),
        when(BPF_JGE, X32, &[fail(libc::ENOSYS)]),
        on_call(libc::SYS_connect, &[give(ASK)]),
        on_call(libc::SYS_socket, &[load(ARGUMENTS), families.concat(), fail(libc::EAFNOSUPPORT)]),
        sends.concat(),
        absent.map(refuse).concat(),
        give(ALLOW),
    ];
    Some(
        [
            load(ARCHITECTURE),
            when(BPF_JEQ, architecture, &native),
            load(NUMBER),
            narrow.map(refuse).concat(),
            give(ALLOW),
        ]
        .concat(),
    )
}
