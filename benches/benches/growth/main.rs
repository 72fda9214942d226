//! How the daemon's cost grows with large outputs, long agents and parallel calls. Each load runs at
//! its base size and at ten times that size. Needs Linux, and 4 GB of disk space.

mod loads;
mod meter;
mod script;

use depute_benches::is_selected;

use self::loads::LOADS;
use self::meter::Meter;

fn main() {
    println!(
        "| Load | CPU s, 1x | CPU s, 10x | Ratio | Peak MiB, 1x | Peak MiB, 10x | Store MiB, 10x | Longest delay ms |"
    );
    println!("|---|---|---|---|---|---|---|---|");

    for (name, run_load) in LOADS.into_iter().filter(|(name, _)| is_selected(name)) {
        let base = run_load(1, Meter::WithoutProbe);
        let large = run_load(10, Meter::WithoutProbe);
        // The probe's own tasks cost CPU, so it has a separate run.
        let delay_millis = run_load(10, Meter::WithProbe).longest_delay_millis;

        println!(
            "| {name} | {:.2} | {:.2} | {:.1}x | {:.0} | {:.0} | {:.0} | {delay_millis:.0} |",
            base.cpu_seconds,
            large.cpu_seconds,
            large.cpu_seconds / base.cpu_seconds,
            base.peak_mib,
            large.peak_mib,
            large.store_mib,
        );
    }
}
