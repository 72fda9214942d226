//! Passes libFuzzer's inputs to the target named by `FUZZ_TARGET`. The targets are defined in each
//! crate's `fuzz` module.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let requested_name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let targets = [
        depute_actors::fuzz::TARGETS,
        depute_adapters::fuzz::TARGETS,
        depute_store::fuzz::TARGETS,
    ];
    let (_, target) = targets
        .concat()
        .into_iter()
        .find(|(name, _)| *name == requested_name)
        .unwrap_or_else(|| panic!("FUZZ_TARGET={requested_name:?} is not a fuzz target"));
    target
});

/// Removes libFuzzer's panic hook, which aborts even on a panic that depute catches. An uncaught
/// panic still ends the fuzzing run.
fn remove_panic_hook() {
    let _ = std::panic::take_hook();
}

libfuzzer_sys::fuzz_target!(init: remove_panic_hook(), |input: &[u8]| TARGET(input));

libfuzzer_sys::fuzz_mutator!(
    |buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
        if seed.is_multiple_of(2)
            && let Some(new_size) =
                depute_adapters::fuzz::replace_value(buffer, size, max_size, seed)
        {
            return new_size;
        }
        libfuzzer_sys::fuzzer_mutate(buffer, size, max_size)
    }
);
