//! Distinguishes a process that is making progress from one that is blocked.

/// Samples the state and the CPU time of one process.
pub(super) struct ActivityMonitor {
    pid: u32,
    cpu_ticks: u64,
}

impl ActivityMonitor {
    pub fn new(pid: u32) -> Self {
        Self { pid, cpu_ticks: 0 }
    }

    /// Returns true if the process is runnable, is waiting for the disk, or has used CPU time since
    /// the previous sample. Always false on a system without `/proc`.
    pub fn sample_activity(&mut self) -> bool {
        let text = std::fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        let Some((state, cpu_ticks)) = parse_stat(&text) else {
            return false;
        };

        let previous_ticks = std::mem::replace(&mut self.cpu_ticks, cpu_ticks);
        matches!(state, "R" | "D") || cpu_ticks > previous_ticks
    }
}

/// Returns the `state` field of `/proc/PID/stat`, and the sum of `utime` and `stime`.
fn parse_stat(text: &str) -> Option<(&str, u64)> {
    let (_, fields) = text.rsplit_once(") ")?;
    let mut fields = fields.split(' ');

    let state = fields.next()?;
    let user_ticks: u64 = fields.nth(10)?.parse().ok()?;
    let system_ticks: u64 = fields.next()?.parse().ok()?;
    Some((state, user_ticks + system_ticks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stat_is_parsed_after_command_name() {
        let text = "7 (a) b) D 1 7 7 0 -1 4194304 90 0 0 0 30 12 0 0 20 0 1";
        assert_eq!(parse_stat(text), Some(("D", 42)));
        assert_eq!(parse_stat(""), None);
    }
}
