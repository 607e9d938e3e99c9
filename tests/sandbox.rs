//! `avoid_membarrier`, in a process of its own.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod common;

use common::*;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use magpool::KeyedPool;

/// From now on, the call kills the process if this thread or one that it starts makes it.
fn forbid_membarrier() {
    let step = |code: u32, k, skip| sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_membarrier as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, none) = (libc::c_ulong::from(libc::SECCOMP_MODE_FILTER), 0_u64);
    // SAFETY: the first call takes integers, and the second copies `program`, which is valid.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, none, none, none), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}

#[test]
fn pools_never_make_the_call() {
    assert!(magpool::avoid_membarrier());
    forbid_membarrier();
    let pool = Census::default().builder().build();
    with_parked_thread(|| warm(&pool), || assert_eq!(pool.trim(0), 1));

    let keyed = KeyedPool::<usize, ()>::new(|()| ());
    (0..500).for_each(|key| drop(keyed.take_with(&key, || ())));
    assert_eq!(keyed.trim(0), 500);
    assert!(magpool::avoid_membarrier());
}
