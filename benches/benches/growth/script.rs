//! The scripted model. The first line of a prompt selects its behaviour.

use std::time::Duration;

use depute::adapters::scripted::{Call, Gate, Received, Reply};
use depute_benches::generate_random_text;
use serde_json::json;

/// The size of one page of `read_result`.
const PAGE_BYTES: usize = 32 << 10;
const BYTES_PER_TOKEN: u64 = 4;

/// The final answer of a `read` waits for `answer_gate`.
pub fn build_reply(request: &Received, answer_gate: &Gate) -> Reply {
    let prompt = request.prompt();
    let words: Vec<&str> = prompt.lines().next().unwrap().split(' ').collect();
    let count = words.last().unwrap().parse::<usize>().unwrap_or(0);
    let turn = request.turn();

    let reply = match words[..] {
        ["read", agent, _] if turn <= count => {
            Reply::call("read_file", json!({"path": format!("{agent}-{turn}")}))
        }
        ["read", ..] => Reply::text("done").hold(answer_gate),
        ["read-parallel", _] if turn == 1 => Reply::calls(
            (1..=count).map(|index| Call::new("read_file", json!({"path": format!("0-{index}")}))),
        ),
        ["page", _] if turn == 1 => {
            let command = format!("base64 /dev/urandom | head -c {}", count * PAGE_BYTES);
            Reply::call("shell", json!({"command": command}))
        }
        ["page", _] if turn <= count + 1 => {
            let arguments = json!({"handle": "tool/1/0", "offset": (turn - 2) * PAGE_BYTES});
            Reply::call("read_result", arguments)
        }
        ["write", _] => Reply::chunks((0..count / 1_000).map(|_| generate_random_text(1_000))),
        ["sleep", _] => Reply::text("done").delay(Duration::from_millis(count as u64)),
        _ => Reply::text("done"),
    };
    // The runtime keeps a conversation within the context window by this count.
    reply.usage(request.bytes.len() as u64 / BYTES_PER_TOKEN, 10)
}
