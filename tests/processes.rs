//! Handles that another process saved. One test only, so that no other thread runs at its `fork`.

use magpool::{Handle, HandleError, Pool, Pooled};
use std::env;
use std::process::Command;

/// A new pool, with one handle.
fn level() -> (Pool<String>, Handle<String>) {
    let pool = Pool::default();
    let handle = Pooled::into_handle(pool.take());
    (pool, handle)
}

fn from_a_new_process() -> u128 {
    // The host cannot start a program for another CPU by itself.
    let emulator = env::var_os("MAGPOOL_EMULATOR");
    let mut words = emulator.into_iter().chain([env::current_exe().unwrap().into()]);
    let mut child = Command::new(words.next().unwrap());
    child.args(words).arg("--nocapture").env("MAGPOOL_SAVE_A_HANDLE", "1");
    let output = child.output().unwrap();
    String::from_utf8(output.stderr).unwrap().trim().parse().unwrap()
}

#[cfg(unix)]
fn from_a_fork() -> u128 {
    use std::io::{Read, Write};
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: the only other thread is waiting for this one, and the child exits without returning.
    unsafe {
        if libc::fork() == 0 {
            libc::_exit(writer.write_all(&level().1.to_bits().to_ne_bytes()).is_err().into());
        }
    }
    drop(writer);
    let mut bits = [0; 16];
    reader.read_exact(&mut bits).unwrap();
    u128::from_ne_bytes(bits)
}

#[test]
fn a_saved_handle_means_nothing_to_another_process() {
    if env::var_os("MAGPOOL_SAVE_A_HANDLE").is_some() {
        return eprintln!("{}", level().1.to_bits());
    }
    let sources: &[fn() -> u128] = &[
        from_a_new_process,
        #[cfg(unix)]
        from_a_fork,
    ];
    for source in sources {
        let saved = Handle::from_bits(source());
        let (pool, ours) = level();
        assert_eq!(saved.to_u64(), ours.to_u64());
        assert_eq!(pool.get(saved).unwrap_err(), HandleError::WrongPool);
    }
}
