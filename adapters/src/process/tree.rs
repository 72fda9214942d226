//! Finding and killing processes by their marks.

use std::collections::HashSet;
use std::path::Path;

use rustix::process::{Pid, Signal, getpid, kill_process};

use super::identifiers::{ProcessMark, to_pid};
use super::mark::{find_marked_pids, has_variable, read_mark, read_parent_pid, read_parent_pids};
use super::mark_file::MarkFile;

/// The maximum length of an ancestor chain. The parent PIDs can form a cycle if PIDs were reused
/// while the process table was read.
const MAX_ANCESTOR_COUNT: usize = 1024;

/// A spawned program and all its descendants.
pub(crate) struct ProcessTree {
    marks: HashSet<ProcessMark>,
}

impl ProcessTree {
    pub(super) fn new(marks: HashSet<ProcessMark>) -> Self {
        Self { marks }
    }

    /// Kills every process in the tree.
    pub fn kill_all(&self) {
        kill_marked_processes(&self.marks);
    }

    /// Kills the processes whose initial environment contains `assignment`, in the form
    /// `NAME=VALUE`, and their descendants.
    pub fn kill_by_variable(&self, assignment: &str) {
        kill_matching_processes(&self.marks, |pid| has_variable(pid, assignment));
    }
}

/// Kills the processes that an exited daemon of `state_directory` left running, and returns their
/// count. Processes of a running daemon are not affected.
pub fn kill_orphaned_processes(state_directory: &Path) -> usize {
    let mark_files = MarkFile::lock_orphaned_files(state_directory);
    if mark_files.is_empty() {
        return 0;
    }

    let marks = mark_files.iter().map(|file| file.mark).collect();
    kill_marked_processes(&marks)
}

/// Returns true if `pid` is a program spawned for `state_directory`, or a descendant of one.
pub fn is_spawned_process(state_directory: &Path, pid: u32) -> bool {
    list_ancestors(to_pid(pid), read_parent_pid)
        .filter_map(read_mark)
        .any(|mark| MarkFile::is_mark_recorded(state_directory, mark))
}

/// Kills every process that has one of `marks`, and returns the number of processes killed.
/// Descendants are killed too, because a nested depute gives its programs other marks.
pub(super) fn kill_marked_processes(marks: &HashSet<ProcessMark>) -> usize {
    kill_matching_processes(marks, |_| true)
}

fn kill_matching_processes(marks: &HashSet<ProcessMark>, predicate: impl Fn(Pid) -> bool) -> usize {
    // The current process is included so that it is never signalled.
    let mut visited_pids = HashSet::from([getpid()]);

    // A process can fork between the listing and the signal, so repeat until no new PID appears.
    loop {
        let marked_pids: HashSet<Pid> = find_marked_pids(marks)
            .into_iter()
            .filter(|pid| !visited_pids.contains(pid) && predicate(*pid))
            .collect();
        if marked_pids.is_empty() {
            return visited_pids.len() - 1;
        }

        let parent_pids = read_parent_pids();
        let has_marked_ancestor = |pid: &Pid| {
            let mut ancestors = list_ancestors(Some(*pid), |pid| parent_pids.get(&pid).copied());
            ancestors.any(|ancestor| marked_pids.contains(&ancestor))
        };
        let descendant_pids = parent_pids.keys().copied().filter(has_marked_ancestor);

        for pid in descendant_pids.chain(marked_pids.iter().copied()) {
            if visited_pids.insert(pid) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }
}

/// Returns `pid`, followed by its ancestors.
fn list_ancestors(
    pid: Option<Pid>,
    get_parent: impl Fn(Pid) -> Option<Pid>,
) -> impl Iterator<Item = Pid> {
    std::iter::successors(pid, move |pid| get_parent(*pid)).take(MAX_ANCESTOR_COUNT)
}
