//! depute's overhead on a one-turn task on Claude Code and on Codex, and the gateway's overhead on
//! the time to first token. Both programs must be installed in `DEPUTE_PROGRAMS`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use depute::adapters::config::{ConfigSource, Environment};
use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Reply, ScriptedProvider};
use depute::{Config, Handle, Session, SessionSpec, Status, Task};
use depute_benches::{compute_median, create_scratch_directory, generate_random_text};
use serde_json::{Value, json};

const TASK_COUNT: usize = 21;
const REQUEST_COUNT: usize = 501;
const ANSWER: &str = "the-answer";

#[tokio::main]
async fn main() {
    let provider = ScriptedProvider::start(|_| Reply::text(ANSWER))
        .unwrap()
        .without_history();
    let programs_directory =
        PathBuf::from(std::env::var_os("DEPUTE_PROGRAMS").expect("DEPUTE_PROGRAMS should be set"));
    let direct_runners: [fn(Command, &Path, &ScriptedProvider); 2] =
        [run_claude_directly, run_codex_directly];
    let cases = [
        ("claude-code", "claude", Wire::Messages),
        ("codex", "codex", Wire::Responses),
    ];
    for ((runtime, name, api_format), run_directly) in cases.into_iter().zip(direct_runners) {
        let directory = create_scratch_directory();
        let program = programs_directory.join("node_modules/.bin").join(name);
        let handle = open_handle(
            directory.path(),
            provider.config("acme", api_format),
            runtime,
            &program,
        )
        .await;

        let mut direct_durations = Vec::new();
        let mut depute_durations = Vec::new();
        for _ in 0..TASK_COUNT {
            let home = create_scratch_directory();
            let mut command = Command::new(&program);
            command
                .env_clear()
                .env("PATH", std::env::var("PATH").unwrap())
                .env("HOME", home.path());
            command
                .current_dir(directory.path().join("work"))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            command.stderr(Stdio::null());
            let start_time = Instant::now();
            run_directly(command, home.path(), &provider);
            direct_durations.push(get_elapsed_millis(start_time));

            let start_time = Instant::now();
            let run = create_session(&handle, directory.path(), runtime)
                .await
                .run([Task::new("Go.")])
                .await
                .unwrap()
                .remove(0);
            assert_eq!(
                (run.status, run.summary.as_str()),
                (Status::Completed, ANSWER),
                "{:?}",
                run.error
            );
            // The session's shutdown is included, like the exit of the directly run program.
            handle
                .live_sessions()
                .wait_for(|live_count| *live_count == 0)
                .await
                .unwrap();
            depute_durations.push(get_elapsed_millis(start_time));
        }
        print_overhead(
            &format!("{runtime}, one turn"),
            direct_durations,
            depute_durations,
        );
    }
    for (path, api_format) in [
        ("/v1/messages", Wire::Messages),
        ("/responses", Wire::Responses),
        ("/responses", Wire::Chat),
    ] {
        benchmark_first_token(&provider, path, api_format).await;
    }
}

async fn open_handle(directory: &Path, providers: String, runtime: &str, program: &Path) -> Handle {
    std::fs::create_dir(directory.join("work")).unwrap();
    let text = format!("{providers}models = ['m']\n[runtimes.{runtime}]\ncommand = {program:?}\n");
    let environment = Environment::default().with("PATH", std::env::var("PATH").unwrap());
    let environment = environment.with("HOME", directory.to_str().unwrap());
    let config = Config::parse(&ConfigSource { path: None, text }, environment).unwrap();
    depute::open(directory.join("state"), config).await.unwrap()
}

async fn create_session(handle: &Handle, directory: &Path, runtime: &str) -> Session {
    let spec = SessionSpec {
        runtime: runtime.to_owned(),
        model: Some("acme/m".to_owned()),
        workspace: directory.join("work"),
        ..SessionSpec::default()
    };
    handle.session(spec).await.unwrap()
}

fn run_claude_directly(mut command: Command, _home: &Path, provider: &ScriptedProvider) {
    command.args([
        "-p",
        "Go.",
        "--model=m",
        "--tools=Bash,Read,Edit,Write,Glob",
        "--strict-mcp-config",
    ]);
    command
        .args(["--setting-sources", "", "--disable-slash-commands"])
        .stdin(Stdio::null());
    command
        .env("ANTHROPIC_BASE_URL", provider.origin())
        .env("ANTHROPIC_API_KEY", "unused");
    command
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .env("DISABLE_AUTOUPDATER", "1");
    command
        .env("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1")
        .env("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    assert_eq!(
        String::from_utf8_lossy(&command.output().unwrap().stdout).trim(),
        ANSWER
    );
}

fn run_codex_directly(mut command: Command, home: &Path, provider: &ScriptedProvider) {
    let settings = format!(
        "model = 'm'\nmodel_provider = 'p'\ncheck_for_update_on_startup = false\n\
         analytics.enabled = false\n\
         agents.enabled = false\nskills.bundled.enabled = false\n\
         features = {{ plugins = false, apps = false, shell_snapshot = false }}\n\
         model_providers.p = {{ name = 'p', base_url = '{}' }}\n",
        provider.url(Wire::Responses)
    );
    std::fs::write(home.join("config.toml"), settings).unwrap();

    let mut server = command
        .arg("app-server")
        .env("CODEX_HOME", home)
        .spawn()
        .unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();

    let mut send_request = |method: &str, params: Value, expected_text: &str| -> Value {
        writeln!(
            input,
            "{}",
            json!({"id": 1, "method": method, "params": params})
        )
        .unwrap();
        serde_json::from_str(
            &lines
                .by_ref()
                .map(Result::unwrap)
                .find(|line| line.contains(expected_text))
                .unwrap(),
        )
        .unwrap()
    };
    send_request(
        "initialize",
        json!({"clientInfo": {"name": "bench", "version": "1"}}),
        "\"result\"",
    );
    let thread =
        send_request("thread/start", json!({}), "\"result\"")["result"]["thread"]["id"].take();
    let completion = send_request(
        "turn/start",
        json!({"threadId": thread, "input": [{"type": "text", "text": "Go."}]}),
        "turn/completed",
    );
    assert!(completion.to_string().contains(ANSWER), "{completion}");
    drop(input);
    server.wait().unwrap();
}

/// Times requests of a typical size to the gateway. A stub program writes the gateway's URL and its
/// attempt's token to a file.
async fn benchmark_first_token(provider: &ScriptedProvider, path: &str, api_format: Wire) {
    let directory = create_scratch_directory();
    let program = directory.path().join("program");
    let credentials_path = directory.path().join("work/credentials");
    let script = "#!/bin/sh\necho $ANTHROPIC_BASE_URL $ANTHROPIC_API_KEY > partial\n\
        mv partial credentials\ncat > /dev/null\n";
    std::fs::write(&program, script).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();

    let mut config = provider.config("acme", api_format);
    if api_format != Wire::Messages {
        config += &format!("messages_url = {:?}\n", provider.origin());
    }
    let handle = open_handle(directory.path(), config, "claude-code", &program).await;
    let session = create_session(&handle, directory.path(), "claude-code").await;
    let mut task = Task {
        tools: Some(Vec::new()),
        ..Task::new("Go.")
    };
    task.limits.max_turns = Some(u32::MAX);
    session.spawn([task]).await.unwrap();
    while !credentials_path.exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let credentials = std::fs::read_to_string(credentials_path).unwrap();
    let (gateway, token) = credentials.trim().split_once(' ').unwrap();

    let history: Vec<_> = (0..50)
        .map(|_| json!({"role": "user", "content": generate_random_text(1024)}))
        .collect();
    let history_field = if path == "/responses" {
        "input"
    } else {
        "messages"
    };
    let body = json!({"model": "m", "stream": true, history_field: history}).to_string();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let urls = [
        provider.url(api_format) + api_format.path(),
        format!("{gateway}{path}"),
    ];
    let mut durations = [Vec::new(), Vec::new()];
    for _ in 0..REQUEST_COUNT {
        for (url, durations) in urls.iter().zip(&mut durations) {
            let request = client.post(url).bearer_auth(token).body(body.clone());
            let start_time = Instant::now();
            let mut response = request.send().await.unwrap();
            while !String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap())
                .contains(ANSWER)
            {}
            durations.push(get_elapsed_millis(start_time));
            response.bytes().await.unwrap();
        }
    }
    session.stop().await.unwrap();

    let [direct_durations, depute_durations] = durations;
    print_overhead(
        &format!("first token, 50 kB to {path} for a {api_format:?} provider"),
        direct_durations,
        depute_durations,
    );
}

fn get_elapsed_millis(start_time: Instant) -> f64 {
    start_time.elapsed().as_secs_f64() * 1e3
}

fn print_overhead(label: &str, direct_durations: Vec<f64>, depute_durations: Vec<f64>) {
    let direct_millis = compute_median(direct_durations);
    let depute_millis = compute_median(depute_durations);
    println!(
        "{label}: {direct_millis:.2} ms direct, {depute_millis:.2} ms through depute, \
         {:+.2} ms added",
        depute_millis - direct_millis
    );
}
