//! Token counts and cost, read from the `usage` objects of a response.

use depute_actors::Usage;
use serde_json::Value;

/// The unit of xAI's `cost_in_usd_ticks`.
const TICKS_PER_USD: f64 = 1e10;

/// The latest reported value of each counter. Providers repeat cumulative values in several
/// events, so reports are never summed.
#[derive(Default)]
pub(crate) struct UsageCounters {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    total_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cost_usd: Option<f64>,
}

impl UsageCounters {
    /// Updates the counters from a `usage` object. Servers mix the field names of the API
    /// formats, so all of them are accepted.
    pub fn apply_report(&mut self, usage: &Value) {
        update_counter(
            &mut self.input_tokens,
            &[&usage["prompt_tokens"], &usage["input_tokens"]],
        );
        update_counter(
            &mut self.output_tokens,
            &[&usage["completion_tokens"], &usage["output_tokens"]],
        );
        update_counter(&mut self.total_tokens, &[&usage["total_tokens"]]);
        update_counter(
            &mut self.cache_write_tokens,
            &[&usage["cache_creation_input_tokens"]],
        );
        update_counter(
            &mut self.cache_read_tokens,
            &[
                &usage["prompt_tokens_details"]["cached_tokens"],
                &usage["input_tokens_details"]["cached_tokens"],
                &usage["cache_read_input_tokens"],
                &usage["prompt_cache_hit_tokens"],
                &usage["cached_tokens"],
            ],
        );

        let cost_from_ticks = usage["cost_in_usd_ticks"]
            .as_f64()
            .map(|ticks| ticks / TICKS_PER_USD);
        let cost_usd = usage["cost"]
            .as_f64()
            .or(usage["cost"]["total_cost"].as_f64())
            .or(cost_from_ticks);
        if cost_usd.is_some_and(|cost_usd| cost_usd >= 0.0) {
            self.cost_usd = cost_usd;
        }
    }

    /// Returns the number of tokens read from or written to the prompt cache.
    pub fn sum_cache_tokens(&self) -> u64 {
        let read_tokens = self.cache_read_tokens.unwrap_or(0);
        read_tokens.saturating_add(self.cache_write_tokens.unwrap_or(0))
    }

    /// Converts the counters to a `Usage`. `extra_input_tokens` is the part of the input that the
    /// API format excludes from its input count.
    pub fn to_usage(&self, extra_input_tokens: u64) -> Usage {
        // No request is empty, so 0 is a placeholder for an unknown count.
        let input_tokens = self
            .input_tokens
            .map(|tokens| tokens.saturating_add(extra_input_tokens))
            .filter(|&tokens| tokens > 0);

        // Some providers count reasoning tokens in the total but not in the output.
        let output_from_total = self
            .total_tokens
            .zip(input_tokens)
            .and_then(|(total, input)| total.checked_sub(input));
        let output_tokens = self
            .output_tokens
            .max(output_from_total)
            .filter(|&tokens| tokens > 0 || input_tokens.is_some());

        Usage {
            input_tokens,
            cached_input_tokens: input_tokens.and(self.cache_read_tokens),
            output_tokens,
            cost_usd: self.cost_usd,
            ..Usage::default()
        }
    }
}

/// Sets `counter` to the first of `candidates` that is an unsigned integer.
fn update_counter(counter: &mut Option<u64>, candidates: &[&Value]) {
    let Some(tokens) = candidates.iter().find_map(|value| value.as_u64()) else {
        return;
    };
    // Some servers send 0 for a count that they reported in an earlier event.
    if tokens > 0 || counter.is_none() {
        *counter = Some(tokens);
    }
}
