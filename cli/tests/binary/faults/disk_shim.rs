//! An `LD_PRELOAD` library that injects SIGKILL or disk errors into the daemon. The tests compile
//! it with rustc, and select a fault with one of these environment variables:
//!
//! - `KILL_AFTER_SYNC=N`: SIGKILL after the Nth `fdatasync` returns.
//! - `KILL_BEFORE_WRITE=N`: SIGKILL before the first log write that follows the Nth `fdatasync`.
//! - `KILL_BEFORE_CHANGE=N`: SIGKILL before the Nth `write`, `rename` or `unlink` in the store.
//! - `FAIL_SYNC=PATH`: `fdatasync` fails with `EIO` while `PATH` exists.
//! - `NO_SPACE=PATH`: log writes fail with `ENOSPC` while `PATH` exists.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const RTLD_NEXT: *mut c_void = -1isize as *mut c_void;
const SIGKILL: c_int = 9;
const EIO: c_int = 5;
const ENOSPC: c_int = 28;

/// Size in bytes of the store's commit counter, which is overwritten and needs no new disk space.
const COMMIT_COUNTER_SIZE: usize = 8;

static SYNC_COUNT: AtomicU64 = AtomicU64::new(0);
static CHANGE_COUNT: AtomicU64 = AtomicU64::new(0);

type FdatasyncFn = unsafe extern "C" fn(c_int) -> c_int;
type PwriteFn = unsafe extern "C" fn(c_int, *const c_void, usize, i64) -> isize;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn raise(signal: c_int) -> c_int;
    safe fn __errno_location() -> &'static mut c_int;
}

/// Raises SIGKILL if the value of `variable` equals the number of completed syncs.
fn kill_at_sync_count(variable: &str) {
    if std::env::var(variable).is_ok_and(|count| count.parse() == Ok(SYNC_COUNT.load(SeqCst))) {
        raise(SIGKILL);
    }
}

/// Sets `errno` and returns true if the value of `variable` is the path of an existing file.
fn inject_error(variable: &str, errno: c_int) -> bool {
    let is_enabled = std::env::var_os(variable).is_some_and(|path| Path::new(&path).exists());
    if is_enabled {
        *__errno_location() = errno;
    }

    is_enabled
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    if inject_error("FAIL_SYNC", EIO) {
        return -1;
    }

    // SAFETY: the symbol is libc's `fdatasync`, whose signature is `FdatasyncFn`.
    let result = unsafe {
        let symbol = dlsym(RTLD_NEXT, c"fdatasync".as_ptr());
        transmute::<*mut c_void, FdatasyncFn>(symbol)(fd)
    };

    SYNC_COUNT.fetch_add(1, SeqCst);
    kill_at_sync_count("KILL_AFTER_SYNC");
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pwrite64(
    fd: c_int,
    buffer: *const c_void,
    length: usize,
    offset: i64,
) -> isize {
    if length > COMMIT_COUNTER_SIZE {
        kill_at_sync_count("KILL_BEFORE_WRITE");
        if inject_error("NO_SPACE", ENOSPC) {
            return -1;
        }
    }

    // SAFETY: the symbol is libc's `pwrite64`, whose signature is `PwriteFn`, and the caller's
    // arguments are forwarded unchanged.
    unsafe {
        let symbol = dlsym(RTLD_NEXT, c"pwrite64".as_ptr());
        transmute::<*mut c_void, PwriteFn>(symbol)(fd, buffer, length, offset)
    }
}

/// The file or directory that an intercepted call modifies.
enum ChangeTarget<'a> {
    Path(&'a CStr),
    Descriptor(c_int),
}

/// Counts a change if `target` is in the store, and raises SIGKILL at `KILL_BEFORE_CHANGE`.
fn kill_at_change_count(target: ChangeTarget) {
    let Ok(fatal_change_number) = std::env::var("KILL_BEFORE_CHANGE") else {
        return;
    };

    let path = match target {
        ChangeTarget::Path(path) => path.to_string_lossy().into_owned(),
        ChangeTarget::Descriptor(fd) => {
            let path = std::fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
            path.display().to_string()
        }
    };
    if !path.contains("/store/") {
        return;
    }

    let change_number = CHANGE_COUNT.fetch_add(1, SeqCst) + 1;
    if fatal_change_number.parse() == Ok(change_number) {
        raise(SIGKILL);
    }
}

/// Defines libc wrappers that call `kill_at_change_count` before the original function.
macro_rules! intercept_changes {
    ($($name:ident($($argument:ident: $type:ty),+) -> $result:ty, target $target:expr;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),+) -> $result {
            type OriginalFn = unsafe extern "C" fn($($type),+) -> $result;

            // SAFETY: the symbol is the libc function with the same name and signature, the
            // caller's arguments are forwarded unchanged, and its paths are NUL-terminated.
            unsafe {
                kill_at_change_count($target);
                let symbol = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
                transmute::<*mut c_void, OriginalFn>(symbol)($($argument),+)
            }
        }
    )+};
}

intercept_changes! {
    write(fd: c_int, buffer: *const c_void, length: usize) -> isize,
        target ChangeTarget::Descriptor(fd);
    rename(old_path: *const c_char, new_path: *const c_char) -> c_int,
        target ChangeTarget::Path(CStr::from_ptr(old_path));
    unlink(path: *const c_char) -> c_int,
        target ChangeTarget::Path(CStr::from_ptr(path));
    unlinkat(directory_fd: c_int, path: *const c_char, flags: c_int) -> c_int,
        target ChangeTarget::Descriptor(directory_fd);
}
