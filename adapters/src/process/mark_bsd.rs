//! Process marks on macOS, where a mark is an environment variable that is read with `ps`.

use std::collections::{HashMap, HashSet};

use rustix::process::Pid;
use tokio::process::Command;

use super::identifiers::{ProcessMark, to_pid};

const MARK_VARIABLE: &str = "DEPUTE_CHILD";

/// The `ps` option that selects every process.
const ALL_PROCESSES: &str = "-A";

/// One line of `ps` output.
struct ProcessInfo {
    pid: Pid,
    parent_pid: Option<Pid>,
    mark: Option<ProcessMark>,
    /// The complete line, which ends with the process's environment.
    line: String,
}

pub(super) fn generate_mark() -> ProcessMark {
    let (_, random_bits) = uuid::Uuid::new_v4().as_u64_pair();
    random_bits
}

pub(super) fn attach_mark(command: &mut Command, mark: ProcessMark) {
    command.env(MARK_VARIABLE, mark.to_string());
}

pub(super) fn read_mark(pid: Pid) -> Option<ProcessMark> {
    read_process_info(pid)?.mark
}

/// Returns the running processes that have one of `marks`.
pub(super) fn find_marked_pids(marks: &HashSet<ProcessMark>) -> Vec<Pid> {
    list_processes(ALL_PROCESSES)
        .into_iter()
        .filter(|process| process.mark.is_some_and(|mark| marks.contains(&mark)))
        .map(|process| process.pid)
        .collect()
}

/// Returns true if the initial environment of `pid` contains `assignment` (`NAME=VALUE`).
pub(super) fn has_variable(pid: Pid, assignment: &str) -> bool {
    let Some(process) = read_process_info(pid) else {
        return false;
    };
    process
        .line
        .split_whitespace()
        .any(|field| field == assignment)
}

pub(super) fn read_parent_pid(pid: Pid) -> Option<Pid> {
    read_process_info(pid)?.parent_pid
}

/// Returns a map from every PID to its parent's PID.
pub(super) fn read_parent_pids() -> HashMap<Pid, Pid> {
    list_processes(ALL_PROCESSES)
        .into_iter()
        .filter_map(|process| Some((process.pid, process.parent_pid?)))
        .collect()
}

fn read_process_info(pid: Pid) -> Option<ProcessInfo> {
    list_processes(&format!("-p{}", pid.as_raw_nonzero())).pop()
}

/// Runs `ps` with `selection_option`. Returns no processes if `ps` cannot be run.
fn list_processes(selection_option: &str) -> Vec<ProcessInfo> {
    let result = std::process::Command::new("/bin/ps")
        .env_clear()
        .args(["-Eww", "-o", "pid=", "-o", "ppid=", "-o", "command="])
        .arg(selection_option)
        .output();
    let Ok(output) = result else {
        return Vec::new();
    };

    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(parse_process_info)
        .collect()
}

fn parse_process_info(line: &str) -> Option<ProcessInfo> {
    let mut fields = line.split_whitespace();
    let pid = to_pid(fields.next()?.parse().ok()?)?;
    let parent_pid = to_pid(fields.next()?.parse().ok()?);
    let mark = fields.rev().find_map(parse_mark);

    Some(ProcessInfo {
        pid,
        parent_pid,
        mark,
        line: line.to_owned(),
    })
}

fn parse_mark(assignment: &str) -> Option<ProcessMark> {
    let value = assignment.strip_prefix(MARK_VARIABLE)?.strip_prefix('=')?;
    value.parse().ok()
}
