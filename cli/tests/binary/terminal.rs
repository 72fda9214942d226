//! Interactive prompts and terminal output, through a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{BorrowedFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::ptr::null_mut;
use std::sync::Arc;

use depute::adapters::scripted::{Gate, Reply};
use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{ioctl_tiocsctty, setsid};
use serde_json::json;

use crate::fixtures::{
    create_hanging_environment, run_prompt_as_command, wait_for_pending_requests,
};
use crate::harness::{TestEnvironment, assert_contains, kill_and_reap_process, wait_for_value};

const ROW_COUNT: u16 = 12;
const COLUMN_COUNT: u16 = 100;

/// Opens a pseudo-terminal, and returns its master and slave files.
#[allow(unsafe_code)]
fn open_pty() -> (File, File) {
    let mut master_fd = 0;
    let mut slave_fd = 0;
    let mut size = libc::winsize {
        ws_row: ROW_COUNT,
        ws_col: COLUMN_COUNT,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };

    // SAFETY: each pointer is valid or null, and nothing else owns the two new descriptors.
    let (master, slave) = unsafe {
        let result = libc::openpty(
            &mut master_fd,
            &mut slave_fd,
            null_mut(),
            null_mut(),
            &raw mut size,
        );
        assert_eq!(result, 0);
        (File::from_raw_fd(master_fd), File::from_raw_fd(slave_fd))
    };

    fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
    fcntl_setfd(&slave, FdFlags::CLOEXEC).unwrap();
    (master, slave)
}

/// A `depute` process with a controlling pseudo-terminal. Dropping it kills the process.
struct PtyProcess {
    process: Child,
    master: File,
    output: Arc<Mutex<Vec<u8>>>,
}

impl PtyProcess {
    /// Spawns `depute` with `arguments`.
    #[allow(unsafe_code)]
    fn new(env: &TestEnvironment, arguments: &[&str]) -> Self {
        let (master, slave) = open_pty();
        let mut command = env.build_command(arguments);
        command
            .env("TERM", "xterm")
            .stdin(slave.try_clone().unwrap())
            .stdout(slave.try_clone().unwrap())
            .stderr(slave);

        // SAFETY: the hook only makes system calls, and descriptor 0 is open in the child.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                ioctl_tiocsctty(BorrowedFd::borrow_raw(0))?;
                Ok(())
            });
        }
        let process = command.spawn().unwrap();

        let output = Arc::new(Mutex::new(Vec::new()));
        let reader_output = output.clone();
        let mut reader = master.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(byte_count @ 1..) = reader.read(&mut buffer) {
                reader_output.lock().extend(&buffer[..byte_count]);
            }
        });

        Self {
            process,
            master,
            output,
        }
    }

    /// Waits until the output contains `expected`, and returns all output so far.
    #[track_caller]
    fn wait_for_output(&self, expected: &str) -> String {
        wait_for_value(expected, || {
            let output = String::from_utf8_lossy(&self.output.lock()).into_owned();
            if output.contains(expected) {
                Some(output)
            } else {
                None
            }
        })
    }

    fn send_input(&mut self, input: &str) {
        self.master.write_all(input.as_bytes()).unwrap();
    }

    fn wait_for_exit_code(&mut self) -> Option<i32> {
        wait_for_value("the command to exit", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for PtyProcess {
    fn drop(&mut self) {
        kill_and_reap_process(&mut self.process);
    }
}

#[test]
fn approval_prompt_shows_command_and_discards_earlier_input() {
    for (type_ahead, input, is_approved) in [
        ("no\nechoed", "maybe\nY\n", true),
        ("yes\nechoed", "n\n", false),
    ] {
        let gate = Gate::new();
        let provider_gate = gate.clone();
        let env = TestEnvironment::new(move |request| {
            run_prompt_as_command(request).hold(&provider_gate)
        });
        let mut terminal = PtyProcess::new(&env, &["ask", "touch created"]);

        terminal.send_input(type_ahead);
        terminal.wait_for_output("echoed");
        gate.open();

        let output = terminal.wait_for_output("Approve? [y/n]");
        assert_contains(&output, &["ask asks to use shell: touch created"]);

        terminal.send_input(input);
        assert_eq!(terminal.wait_for_exit_code(), Some(0));
        assert_eq!(env.has_file("created"), is_approved);
    }
}

#[test]
fn approval_prompt_closes_when_other_client_resolves_request() {
    let env = TestEnvironment::new(run_prompt_as_command);
    let mut terminal = PtyProcess::new(&env, &["ask", "touch created"]);
    terminal.wait_for_output("Approve? [y/n]");

    let request_ids = wait_for_pending_requests(&env, &env.get_latest_session_id(), 1);
    env.run_depute(&["approve", &request_ids[0]]).expect_code(0);

    terminal.wait_for_output("no longer pending");
    assert_eq!(terminal.wait_for_exit_code(), Some(0));
}

#[test]
fn live_progress_fits_terminal_size_and_ctrl_c_cancels() {
    let env = create_hanging_environment();
    let key_suffix = "-long".repeat(20);
    let mut workflow = String::from("tasks:\n");
    for index in 0..300 {
        workflow += &format!("  task{index}{key_suffix}: {{ prompt: Work. }}\n");
    }
    env.write_file("flow.yaml", &workflow);

    let mut terminal = PtyProcess::new(&env, &["run", "flow.yaml"]);
    let output = terminal.wait_for_output("of 300 runs shown: 300 unfinished");
    assert_contains(&output, &["acme/small", "task0-long", "running", "queued"]);

    for frame in output.split("\x1b[J") {
        assert!(frame.matches('\n').count() < ROW_COUNT.into(), "{frame}");
        for line in frame.lines() {
            assert!(
                console::measure_text_width(line) <= COLUMN_COUNT.into(),
                "{frame}"
            );
        }
    }

    terminal.send_input("\x03");
    terminal.wait_for_output("300 cancelled");
    assert_eq!(terminal.wait_for_exit_code(), Some(130));
}

#[test]
fn control_characters_from_users_models_and_tools_are_escaped() {
    const PAYLOAD: &str = "\x1b]0;title\x07\x1b[2J\u{9b}2J\u{202e}mark";

    let env = TestEnvironment::new(|request| match request.turn() {
        1 => Reply::call("write_file", json!({"path": PAYLOAD, "content": PAYLOAD})),
        _ => Reply::text(PAYLOAD).cite(format!("https://example.com/{PAYLOAD}"), PAYLOAD),
    });
    let mut terminal = PtyProcess::new(&env, &["ask", PAYLOAD]);
    terminal.wait_for_output("Approve? [y/n]");
    terminal.send_input("y\n");
    let mut outputs = vec![terminal.wait_for_output("Session ")];

    let session_id = env.get_latest_session_id();
    let commands: [&[&str]; _] = [
        &["ls"],
        &["show", &session_id],
        &["show", &session_id, "--json"],
        &["watch", &session_id],
        &["events", &session_id],
        &["export"],
        &["show", PAYLOAD],
        &["run", PAYLOAD],
    ];
    for arguments in commands {
        let output = env.build_command(arguments).output().unwrap();
        outputs.push(String::from_utf8([output.stdout, output.stderr].concat()).unwrap());
    }

    for output in outputs {
        assert!(output.contains("mark"), "{output:?}");
        assert!(
            !output.contains(['\x07', '\u{9b}', '\u{202e}']),
            "{output:?}"
        );
        assert!(!output.contains("\x1b[2J"), "{output:?}");
    }

    let session = env.run_json(0, &["show", &session_id]);
    assert_eq!(session["runs"][0]["summary"], PAYLOAD);

    // `run_depute` redirects standard output to a regular file, which gets the exact result.
    let output = env.run_depute(&["watch", &session_id]);
    assert_eq!(output.stdout, format!("{PAYLOAD}\n"));
}
