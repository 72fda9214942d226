//! The demo's repository, and the replies of its models.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use depute_adapters::provider::Wire;
use depute_adapters::scripted::{Received, Reply};
use serde_json::json;

/// The providers of the workflow.
pub const PROVIDERS: [(&str, Wire); 2] =
    [("openai", Wire::Responses), ("anthropic", Wire::Messages)];

/// The name of each script that the models write, and its expected output for "Ada King lovelace".
const TESTS: [(&str, &str); 2] = [("slug", "ada-king-lovelace"), ("initials", "AKL")];

const SLUG_SCRIPT: &str = "echo \"$1\" | tr 'A-Z ' 'a-z-'\n";
const INITIALS_SCRIPT: &str = "echo \"$1\" | sed 's/\\([^ ]\\)[^ ]* */\\1/g'\n";

/// What the first version of `initials.sh` makes its test print.
const FAILURE_TEXT: &str = "expected AKL, got AKl";

const BYTES_PER_TOKEN: u64 = 4;
const REPLY_DELAY: Duration = Duration::from_millis(250);

/// Creates a repository at `directory` whose only commit has one test for each script.
pub fn create_repository(directory: &Path) -> io::Result<()> {
    std::fs::create_dir_all(directory.join("tests"))?;
    for (name, expected) in TESTS {
        let test = format!(
            "actual=$(sh {name}.sh 'Ada King lovelace')\n\
             [ \"$actual\" = {expected} ] || {{ echo \"expected {expected}, got $actual\"; exit 1; }}\n"
        );
        std::fs::write(directory.join(format!("tests/{name}.sh")), test)?;
    }

    let script = "git init -q; git add .; git -c user.name=demo -c user.email=demo@localhost \
                  commit -qm 'Add the tests'";
    let output = Command::new("/bin/sh")
        .args(["-ec", script])
        .current_dir(directory)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output()?;

    if !output.status.success() {
        let error_text = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(format!(
            "git is required: {}",
            error_text.trim()
        )));
    }
    Ok(())
}

/// Returns the scripted reply. The fix follows only a request that has the real test's output.
pub fn build_reply(request: &Received) -> Reply {
    let write_file = |path: &str, content: &str| {
        Reply::call("write_file", json!({"path": path, "content": content}))
    };

    let reply = match (request.wire, request.tool_results().len()) {
        (Wire::Responses, 0) => write_file("slug.sh", SLUG_SCRIPT),
        (Wire::Responses, _) => Reply::text("I wrote slug.sh."),
        (_, 0) => write_file("initials.sh", INITIALS_SCRIPT),
        (_, 1) if request.contains(FAILURE_TEXT) => write_file(
            "initials.sh",
            &INITIALS_SCRIPT.replace('\n', " | tr a-z A-Z\n"),
        ),
        (_, 1) => Reply::text("I wrote initials.sh."),
        _ => Reply::text("initials.sh now converts the initials to upper case."),
    };

    let input_tokens = request.bytes.len() as u64 / BYTES_PER_TOKEN;
    reply.usage(input_tokens, 30).delay(REPLY_DELAY)
}
