//! Measures the time during which this process was not running, as under SIGSTOP.
//!
//! An attempt's own timers reveal only a stall that overlaps their deadlines. One thread therefore
//! ticks for all attempts, for as long as there are any.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const TICK_INTERVAL: Duration = Duration::from_millis(200);

/// A gap of at least this length between two ticks is a stall.
const MIN_STALL: Duration = Duration::from_millis(700);

static MONITOR: Mutex<Monitor> = Mutex::new(Monitor {
    subscriber_count: 0,
    last_tick: None,
    stalled_time: Duration::ZERO,
});

struct Monitor {
    subscriber_count: usize,
    /// `None` while the thread is not running.
    last_tick: Option<Instant>,
    stalled_time: Duration,
}

impl Monitor {
    fn record_tick(&mut self) {
        let Some(last_tick) = &mut self.last_tick else {
            return;
        };

        let now = Instant::now();
        let gap = now - *last_tick;
        if gap >= MIN_STALL {
            self.stalled_time += gap;
        }
        *last_tick = now;
    }
}

/// Keeps the measurement running until it is dropped.
pub(super) struct StallSubscription(());

impl StallSubscription {
    pub fn new() -> Self {
        let mut monitor = MONITOR.lock();
        monitor.subscriber_count += 1;

        if monitor.last_tick.is_none() {
            let builder = thread::Builder::new().name("depute-stalls".to_owned());
            if builder.spawn(run_ticks).is_ok() {
                monitor.last_tick = Some(Instant::now());
            }
        }
        Self(())
    }
}

impl Drop for StallSubscription {
    fn drop(&mut self) {
        MONITOR.lock().subscriber_count -= 1;
    }
}

/// Returns the total length of all measured stalls, including one that has just ended.
pub(super) fn measure_stalled_time() -> Duration {
    let mut monitor = MONITOR.lock();
    monitor.record_tick();
    monitor.stalled_time
}

fn run_ticks() {
    loop {
        thread::sleep(TICK_INTERVAL);

        let mut monitor = MONITOR.lock();
        monitor.record_tick();
        if monitor.subscriber_count == 0 {
            monitor.last_tick = None;
            return;
        }
    }
}
