//! Shared code of the benchmarks. `docs/performance.md` describes them and lists the results.

mod binary;
mod engine;
mod mcp_client;
mod measurement;
mod mock_provider;
mod setup;

pub use binary::DeputeBinary;
pub use engine::{STEP_BYTES, create_session, open_handle, run_chain};
pub use mcp_client::McpClient;
pub use measurement::{compute_median, measure_disk_bytes, measure_millis, measure_resident_kib};
pub use mock_provider::MockProvider;
pub use setup::{
    create_scratch_directory, generate_random_text, is_selected, read_setting, sleep_seconds,
};
