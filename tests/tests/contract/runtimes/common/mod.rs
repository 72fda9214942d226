//! Test cases that are written once and run on every runtime.

/// Defines three tests for each `async fn case(runtime: RuntimeKind)`, one for each runtime.
macro_rules! test_on_every_runtime {
    ($($case:ident),+ $(,)?) => {
        test_on_every_runtime!(@module native, Native, [], $($case),+);
        test_on_every_runtime!(
            @module claude_code, ClaudeCode, [#[ignore = "needs claude"]], $($case),+
        );
        test_on_every_runtime!(@module codex, Codex, [#[ignore = "needs codex"]], $($case),+);
    };
    (@module $module:ident, $kind:ident, $attributes:tt, $($case:ident),+) => {
        mod $module {
            $(test_on_every_runtime!(@test $kind, $attributes, $case);)+
        }
    };
    (@test $kind:ident, [$(#[$attribute:meta])*], $case:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$attribute])*
        async fn $case() {
            super::$case($crate::runtimes::kind::RuntimeKind::$kind).await;
        }
    };
}

mod outcomes;
mod parents;
mod permissions;
mod resume;
mod routes;
mod secrets;
mod tool_calls;
mod verification;
mod workflow_keys;
