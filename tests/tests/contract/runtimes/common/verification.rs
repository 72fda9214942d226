//! The follow-up question and checks have the same effect on every runtime.

use depute::adapters::scripted::Reply;
use depute::{Evidence, Permissions, Status, Task};
use depute_tests::assertions::{assert_completed, assert_contains, assert_outcome};

use crate::runtimes::kind::RuntimeKind;

test_on_every_runtime!(
    unmarked_report_is_kept_after_question,
    child_fixes_its_failing_check,
    claim_after_unattended_denial_is_partial,
);

async fn unmarked_report_is_kept_after_question(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| match request.number {
            1 => runtime.build_shell_reply("true").saying("Three findings."),
            2 => Reply::text(""),
            _ => Reply::text("completed").unmarked(),
        })
        .await;

    let run = runtime
        .run_task(&env, Permissions::Full, Task::new("Go."))
        .await;

    assert_completed(&run);
    assert_eq!(
        (&*run.summary, run.evidence),
        ("Three findings.", Some(Evidence::Statement))
    );
    assert_eq!(provider.count(), 3);
    assert_contains(
        &provider.received()[2].prompt(),
        "one word for your outcome",
    );
}

async fn child_fixes_its_failing_check(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| match request.number {
            2 => runtime.build_write_reply("out.txt", "ok"),
            number => Reply::text(format!("Answer {number}.")).unmarked(),
        })
        .await;
    let task = Task::new("Go.").check("echo one; echo two >&2; echo three; test -f out.txt");

    let run = runtime.run_task(&env, Permissions::Edit, task).await;

    assert_completed(&run);
    assert_eq!(
        (&*run.summary, run.evidence),
        ("Answer 3.", Some(Evidence::Check))
    );
    assert_contains(&provider.received()[0].system(), "test -f out.txt");
    assert_contains(&provider.received()[1].prompt(), "one\ntwo\nthree");
}

async fn claim_after_unattended_denial_is_partial(runtime: RuntimeKind) {
    let (env, provider) = runtime
        .start_environment(move |request| match request.number {
            1 => runtime.build_write_reply("out.txt", "ok"),
            _ => Reply::text("I wrote out.txt."),
        })
        .await;

    let run = runtime
        .run_task(&env, Permissions::Ask, Task::new("Go."))
        .await;

    assert_outcome(&run, Status::Partial, None);
    assert!(!env.has_file("out.txt"));
    assert_contains(&provider.received()[2].prompt(), "were denied");
}
