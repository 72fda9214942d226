//! The loads. `scale` is 1 or 10, and each name gives the size at 10.

use std::time::{Duration, Instant};

use depute::adapters::provider::Wire;
use depute::adapters::scripted::{Gate, Reply, ScriptedProvider};
use depute_benches::{DeputeBinary, McpClient, generate_random_text, sleep_seconds};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::meter::{Measurement, Meter};
use crate::script::build_reply;

type Load = fn(usize, Meter) -> Measurement;

pub const LOADS: [(&str, Load); 11] = [
    (
        "One agent, 400 turns of 100 kB, followed",
        |scale, meter| run_agents(1, 40 * scale, 100_000, true, meter),
    ),
    ("One agent, detached", |scale, meter| {
        run_agents(1, 40 * scale, 100_000, false, meter)
    }),
    ("50 agents, 100 turns of 50 kB, followed", |scale, meter| {
        run_agents(5 * scale, 100, 50_000, true, meter)
    }),
    ("50 agents, detached", |scale, meter| {
        run_agents(5 * scale, 100, 50_000, false, meter)
    }),
    ("1,000 answers of 100 kB, and a merge", run_fan_in),
    (
        "60 small MCP calls and a pause, beside 600 MB of output",
        call_large_session,
    ),
    (
        "Restart, `show` and `resume` with 1,280 MB of journals",
        resume_journals,
    ),
    ("`read_result` over 300 pages", read_pages),
    (
        "Prune one session from beside 1 GB of output and 15,000 runs",
        prune_large_volume,
    ),
    ("300 parallel MCP calls of three tasks", call_in_parallel),
    (
        "20 `read_file` calls of 30 MB in one turn",
        read_large_files,
    ),
];

const POLL_INTERVAL: Duration = Duration::from_millis(100);

struct Fixture {
    depute: DeputeBinary,
    provider: ScriptedProvider,
    answer_gate: Gate,
    /// Serves the probe, so that it does not wait for the provider of the load.
    _probe_provider: ScriptedProvider,
}

impl Fixture {
    /// Creates a fixture whose agents wait for `answer_gate` before their final answer.
    fn with_closed_gate() -> Self {
        let answer_gate = Gate::default();
        let script_gate = answer_gate.clone();
        let provider = ScriptedProvider::start(move |request| build_reply(request, &script_gate))
            .unwrap()
            .without_history();

        let probe_provider = ScriptedProvider::start(|_| Reply::text("done")).unwrap();

        let probe_config = probe_provider.config("probe", Wire::Chat);
        let provider_config = provider.config("mock", Wire::Chat);
        Self {
            depute: DeputeBinary::with_config(&format!(
                "default_model = 'mock/mock'\n{probe_config}{provider_config}context_window = 128000\n"
            )),
            provider,
            answer_gate,
            _probe_provider: probe_provider,
        }
    }

    fn new() -> Self {
        let fixture = Self::with_closed_gate();
        fixture.answer_gate.open();
        fixture
    }

    /// Writes the files that agents read: a different one for each turn.
    fn write_inputs(&self, agent_count: usize, turn_count: usize, file_bytes: usize) {
        for agent in 0..agent_count {
            for turn in 1..=turn_count {
                let text = generate_random_text(file_bytes).replace('+', "\n");
                self.depute.write_file(&format!("{agent}-{turn}"), &text);
            }
        }
        // Writing these back later would delay the daemon's syncs.
        rustix::fs::sync();
    }

    /// Writes `agents.yaml` and its inputs.
    fn write_agents(&self, agent_count: usize, turn_count: usize, file_bytes: usize) {
        self.write_inputs(agent_count, turn_count, file_bytes);
        let task = json!({
            "for_each": format!("range({agent_count})"),
            "prompt": format!("read {{{{ item }}}} {turn_count}"),
            "limits": {"max_turns": turn_count + 2},
        });
        let workflow = json!({"tasks": {"agents": task}});
        self.depute.write_file("agents.yaml", &workflow.to_string());
    }

    /// Starts `agents.yaml` with a slot for each agent, and returns the session's id.
    fn start_agents(&self) -> String {
        let arguments = ["run", "agents.yaml", "--jobs", "64", "--detach"];
        self.depute.run_command(&arguments).trim().to_owned()
    }

    fn wait_for_requests(&self, request_count: usize) {
        while self.provider.count() < request_count {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

fn run_agents(
    agent_count: usize,
    turn_count: usize,
    file_bytes: usize,
    is_followed: bool,
    meter: Meter,
) -> Measurement {
    let fixture = Fixture::new();
    let depute = &fixture.depute;
    fixture.write_agents(agent_count, turn_count, file_bytes);

    meter.measure_load(depute, || {
        let session_id = fixture.start_agents();
        if !is_followed {
            fixture.wait_for_requests(agent_count * (turn_count + 1));
        }
        depute.run_command(&["watch", &session_id]);
    })
}

fn run_fan_in(scale: usize, meter: Meter) -> Measurement {
    let Fixture { depute, .. } = &Fixture::new();
    let workflow = json!({"tasks": {
        "each": {"for_each": format!("range({})", 100 * scale), "prompt": "write 100000"},
        "merge": {"depends_on": ["each"], "prompt": "merge"},
    }});
    depute.write_file("fan.yaml", &workflow.to_string());

    meter.measure_load(depute, || {
        assert_eq!(depute.run_command(&["run", "fan.yaml"]), "done\n");
    })
}

fn call_large_session(scale: usize, meter: Meter) -> Measurement {
    const TURN_COUNT: usize = 25;

    let fixture = Fixture::new();
    let agent_count = 24 * scale;
    fixture.write_inputs(agent_count, TURN_COUNT, 100_000);

    let mut client = McpClient::start(&fixture.depute);
    for first_agent in (0..agent_count).step_by(24) {
        let tasks: Vec<_> = (first_agent..first_agent + 24)
            .map(|agent| json!({"prompt": format!("read {agent} {TURN_COUNT}")}))
            .collect();
        client.call_tool("spawn_subagents", &json!({"tasks": tasks}), 1);
    }

    meter.measure_load(&fixture.depute, || {
        for _ in 0..20 {
            client.call_tool(
                "spawn_subagents",
                &json!({"tasks": [{"prompt": "small"}]}),
                1,
            );
            client.call_tool("list_subagent_runs", &json!({}), 1);
            client.call_tool("wait_subagents", &json!({}), 1);
        }
        sleep_seconds(3);
    })
}

fn resume_journals(scale: usize, meter: Meter) -> Measurement {
    const AGENT_COUNT: usize = 64;

    let fixture = Fixture::with_closed_gate();
    let depute = &fixture.depute;
    let turn_count = 20 * scale;
    fixture.write_agents(AGENT_COUNT, turn_count, 100_000);

    let session_id = fixture.start_agents();
    fixture.wait_for_requests(AGENT_COUNT * (turn_count + 1));
    let daemon_pid = Pid::from_raw(depute.get_daemon_pid() as i32).unwrap();
    kill_process(daemon_pid, Signal::KILL).unwrap();
    sleep_seconds(1);
    fixture.answer_gate.open();

    meter.measure_load(depute, || {
        assert!(
            depute
                .run_command(&["show", &session_id])
                .contains("failed")
        );
        depute.run_command(&["resume", &session_id]);
    })
}

fn read_pages(scale: usize, meter: Meter) -> Measurement {
    let Fixture { depute, .. } = &Fixture::new();
    let page_count = 30 * scale;
    let task =
        json!({"prompt": format!("page {page_count}"), "limits": {"max_turns": page_count + 3}});
    depute.write_file("page.yaml", &json!({"tasks": {"page": task}}).to_string());

    meter.measure_load(depute, || {
        depute.run_command(&["run", "page.yaml", "--permissions", "full"]);
    })
}

fn prune_large_volume(scale: usize, meter: Meter) -> Measurement {
    let fixture = Fixture::new();
    let depute = &fixture.depute;
    depute.run_command(&["ask", "small"]);
    sleep_seconds(1);
    let cutoff_time = Instant::now();

    fixture.write_agents(10, 10 * scale, 1_000_000);
    depute.run_command(&["run", "agents.yaml"]);
    depute.write_chain_workflow("chains.yaml", 1_500 * scale);
    depute.run_command(&["run", "chains.yaml", "--jobs", "256"]);
    depute.run_command(&["daemon", "stop"]);

    meter.measure_load(depute, || {
        let age = format!("{}ms", cutoff_time.elapsed().as_millis());
        let pruned = depute.run_json_command(&["prune", "--older-than", &age]);
        assert_eq!(pruned["sessions"], 1);
    })
}

fn call_in_parallel(scale: usize, meter: Meter) -> Measurement {
    let Fixture { depute, .. } = &Fixture::new();
    let mut client = McpClient::start(depute);
    let arguments = json!({"tasks": vec![json!({"prompt": "sleep 20"}); 3]});

    meter.measure_load(depute, || {
        client.call_tool("spawn_subagents", &arguments, 30 * scale);
    })
}

fn read_large_files(scale: usize, meter: Meter) -> Measurement {
    let fixture = Fixture::new();
    let depute = &fixture.depute;
    let file_count = 2 * scale;
    fixture.write_inputs(1, file_count, 30_000_000);

    meter.measure_load(depute, || {
        depute.run_command(&["ask", &format!("read-parallel {file_count}")]);
    })
}
