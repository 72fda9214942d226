//! An attempt's idle and hard timeouts. The current time is always a parameter.

use std::time::Duration;

use humantime::format_duration;
use tokio::time::Instant;

use crate::domain::{Code, Error, Limits, Result};

/// A timer that fires at least this late shows that depute itself was not running.
const STALL_THRESHOLD: Duration = Duration::from_millis(500);

/// How long before the idle deadline there is an extra check. A stall that ends near the deadline
/// is then either detected, or leaves [`STALL_THRESHOLD`] to read the output that has arrived.
const STALL_CHECK_MARGIN: Duration = STALL_THRESHOLD.saturating_mul(2);

/// Tracks `limits.idle_timeout` and `limits.hard_timeout` across pauses.
#[derive(Debug)]
pub(crate) struct TimeoutTracker {
    /// The start time, moved forward by the duration of every finished wait.
    adjusted_start: Instant,
    last_activity: Instant,
    /// The end of the latest wait or stall. No earlier time is excluded again.
    excluded_until: Instant,
    /// The argument of the last call of `exclude_stalls`.
    stalled_time: Option<Duration>,
    /// The number of active [`PauseKind::Wait`] pauses.
    wait_count: u32,
    /// When `wait_count` last became nonzero.
    wait_start: Instant,
    /// The number of active [`PauseKind::Tool`] pauses.
    tool_count: u32,
}

/// The reason for a pause, which determines the timeouts that it suspends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PauseKind {
    /// A wait for an approval, a slot, a lock or a cooldown. Suspends both timeouts.
    Wait,
    /// A tool call. Suspends only the idle timeout.
    Tool,
}

impl TimeoutTracker {
    pub fn new(now: Instant) -> Self {
        Self {
            adjusted_start: now,
            last_activity: now,
            excluded_until: now,
            stalled_time: None,
            wait_count: 0,
            wait_start: now,
            tool_count: 0,
        }
    }

    pub fn reset_idle_timeout(&mut self, now: Instant) {
        self.last_activity = now;
    }

    pub fn begin_pause(&mut self, kind: PauseKind, now: Instant) {
        match kind {
            PauseKind::Tool => self.tool_count += 1,
            PauseKind::Wait => {
                if self.wait_count == 0 {
                    self.wait_start = now;
                }
                self.wait_count += 1;
            }
        }
    }

    pub fn end_pause(&mut self, kind: PauseKind, now: Instant) {
        self.reset_idle_timeout(now);

        match kind {
            PauseKind::Tool => self.tool_count -= 1,
            PauseKind::Wait => {
                self.wait_count -= 1;
                if self.wait_count == 0 {
                    self.adjusted_start += now - self.wait_start;
                    self.excluded_until = now;
                }
            }
        }
    }

    /// Notes that a sleep from `sleep_start` until `deadline` has ended at `now`.
    ///
    /// If it ended late, depute was stalled for an unknown part of it, as by SIGSTOP. The whole
    /// sleep is then excluded from the timeouts.
    pub fn record_wakeup(&mut self, sleep_start: Instant, deadline: Instant, now: Instant) {
        if now < deadline + STALL_THRESHOLD || self.wait_count > 0 {
            return;
        }

        self.adjusted_start += now - sleep_start.max(self.excluded_until);
        self.excluded_until = now;
        self.reset_idle_timeout(now);
    }

    /// Excludes the growth of `stalled_time`, the process's total, since the last call.
    pub fn exclude_stalls(&mut self, stalled_time: Duration, now: Instant) {
        let previous_time = self.stalled_time.replace(stalled_time);
        let stall = stalled_time
            .saturating_sub(previous_time.unwrap_or(stalled_time))
            .min(now - self.excluded_until);
        if stall.is_zero() || self.wait_count > 0 {
            return;
        }

        self.adjusted_start += stall;
        self.excluded_until = now;
        self.last_activity = now.min(self.last_activity + stall);
    }

    /// Returns the time elapsed until `now`, excluding waits.
    pub fn get_execution_time(&self, now: Instant) -> Duration {
        let end = if self.wait_count > 0 {
            self.wait_start
        } else {
            now
        };
        end - self.adjusted_start
    }

    /// Returns the time of the next check, or `None` during a wait. Fails if a deadline has passed.
    pub fn check_deadlines(&self, limits: &Limits, now: Instant) -> Result<Option<Instant>> {
        if self.wait_count > 0 {
            return Ok(None);
        }

        let hard_deadline = self.adjusted_start + limits.get_hard_timeout();
        if now >= hard_deadline {
            return Err(build_timeout_error(
                "No answer",
                "hard_timeout",
                limits.get_hard_timeout(),
            ));
        }
        if self.tool_count > 0 {
            return Ok(Some(hard_deadline));
        }

        let idle_deadline = self.last_activity + limits.get_idle_timeout();
        if now >= idle_deadline {
            return Err(build_timeout_error(
                "No activity",
                "idle_timeout",
                limits.get_idle_timeout(),
            ));
        }

        let next_check = if idle_deadline > now + STALL_CHECK_MARGIN {
            idle_deadline - STALL_CHECK_MARGIN
        } else {
            idle_deadline
        };
        Ok(Some(hard_deadline.min(next_check)))
    }
}

fn build_timeout_error(description: &str, key: &str, timeout: Duration) -> Error {
    let message = format!(
        "{description} within limits.{key} ({}). Resume the run, or raise the limit.",
        format_duration(timeout)
    );
    Error::new(Code::Timeout, message).retryable()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stall_between_deadlines_is_excluded_once() {
        let start = Instant::now();
        let seconds = Duration::from_secs;
        let mut tracker = TimeoutTracker::new(start);
        tracker.exclude_stalls(seconds(100), start);

        tracker.exclude_stalls(seconds(104), start + seconds(10));
        assert_eq!(tracker.get_execution_time(start + seconds(10)), seconds(6));

        tracker.begin_pause(PauseKind::Wait, start + seconds(10));
        tracker.end_pause(PauseKind::Wait, start + seconds(20));
        tracker.exclude_stalls(seconds(109), start + seconds(20));
        assert_eq!(tracker.get_execution_time(start + seconds(20)), seconds(6));
    }

    #[test]
    fn stall_is_excluded_from_timeouts_and_punctual_wakeup_is_not() {
        let limits = Limits {
            idle_timeout: Some(Duration::from_secs(10).into()),
            hard_timeout: Some(Duration::from_secs(30).into()),
            ..Limits::default()
        };

        // The times of the wakeups, and the expected time of the next check, in milliseconds.
        let cases: [(&[u64], Option<u64>); 5] = [
            (&[9_000], Some(10_000)),
            (&[9_400, 10_100], None),
            (&[10_001], Some(19_001)),
            (&[60_000], Some(69_000)),
            (&[60_000, 69_000, 70_000], None),
        ];
        for (wakeups, expected) in cases {
            let start = Instant::now();
            let to_instant = |millis| start + Duration::from_millis(millis);
            let mut tracker = TimeoutTracker::new(start);

            let mut sleep_start = start;
            let mut result = tracker.check_deadlines(&limits, start);
            for &millis in wakeups {
                let now = to_instant(millis);
                tracker.record_wakeup(sleep_start, result.unwrap().unwrap(), now);
                result = tracker.check_deadlines(&limits, now);
                sleep_start = now;
            }

            assert_eq!(
                result.ok().flatten(),
                expected.map(to_instant),
                "{wakeups:?}"
            );
        }
    }
}
