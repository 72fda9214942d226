//! Measures the daemon from outside, while a load runs.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use depute_benches::{DeputeBinary, measure_disk_bytes, measure_millis};

/// The unit of the CPU times in `/proc/PID/stat`.
const TICKS_PER_SECOND: f64 = 100.0;
const PROBE_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Meter {
    WithoutProbe,
    /// Another client runs one small task after another during the load.
    WithProbe,
}

pub struct Measurement {
    pub cpu_seconds: f64,
    /// The highest resident memory since the daemon started.
    pub peak_mib: f64,
    pub store_mib: f64,
    /// The duration of the probe's slowest `depute ask`.
    pub longest_delay_millis: f64,
}

impl Meter {
    /// Measures `run_load`. If no daemon is running, its start is included.
    pub fn measure_load(self, depute: &DeputeBinary, run_load: impl FnOnce()) -> Measurement {
        let was_running = depute.is_daemon_running();
        depute.run_command(&["daemon", "start"]);
        let pid = depute.get_daemon_pid();
        let initial_cpu_seconds = if was_running {
            read_cpu_seconds(pid)
        } else {
            0.0
        };

        let is_probing = AtomicBool::new(self == Self::WithProbe);
        let longest_delay_millis = std::thread::scope(|scope| {
            let probe = scope.spawn(|| run_probe(depute, &is_probing));
            let stop_guard = std::mem::DropGuard::new((), |()| is_probing.store(false, Relaxed));
            run_load();
            drop(stop_guard);
            probe.join().unwrap()
        });

        let store_bytes = measure_disk_bytes(&depute.get_state_directory().join("store"));
        Measurement {
            cpu_seconds: read_cpu_seconds(pid) - initial_cpu_seconds,
            peak_mib: read_peak_kib(pid) / 1024.0,
            store_mib: store_bytes as f64 / f64::from(1 << 20),
            longest_delay_millis,
        }
    }
}

fn run_probe(depute: &DeputeBinary, is_probing: &AtomicBool) -> f64 {
    let mut longest_millis = 0.0_f64;
    while is_probing.load(Relaxed) {
        let millis = measure_millis(|| depute.run_command(&["ask", "small", "--model", "probe/m"]));
        longest_millis = longest_millis.max(millis);
        std::thread::sleep(PROBE_INTERVAL);
    }
    longest_millis
}

fn read_cpu_seconds(pid: u32) -> f64 {
    let statistics = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let (_, fields) = statistics.rsplit_once(") ").unwrap();

    // `utime` and `stime`.
    let ticks = fields.split(' ').skip(11).take(2);
    ticks
        .map(|field| field.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS_PER_SECOND
}

fn read_peak_kib(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let field = status
        .lines()
        .find_map(|line| line.strip_circumfix("VmHWM:", "kB"));
    field.unwrap().trim().parse().unwrap()
}
