//! Token counts, costs and prices.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// Resource usage. An unknown value is `None`, never 0, and addition sums the known values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The number of provider requests.
    pub requests: u64,
    /// The number of tool calls.
    pub tool_calls: u64,
    /// All input tokens, including cached ones.
    pub input_tokens: Option<u64>,
    /// The subset of `input_tokens` that was read from a cache.
    pub cached_input_tokens: Option<u64>,
    /// All output tokens, including reasoning tokens.
    pub output_tokens: Option<u64>,
    /// The cost that providers reported, excluding `estimated_cost_usd`.
    pub cost_usd: Option<f64>,
    /// The cost of requests with no reported cost, estimated from the configured `prices`.
    pub estimated_cost_usd: Option<f64>,
    /// True if some tokens have no known cost, so that the cost fields are a lower bound.
    pub cost_is_partial: bool,
    /// The origin of the token counts.
    pub measurement_source: MeasurementSource,
}

/// The origin of token counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MeasurementSource {
    /// All counts were read from provider responses.
    #[default]
    Provider,
    /// Some counts were reported by an external program that uses its own login.
    Runtime,
}

/// A model's prices, in US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of uncached input tokens.
    pub input: f64,
    /// The price of output tokens.
    pub output: f64,
    /// The price of cached input tokens. Default: `input`.
    pub cached_input: Option<f64>,
}

impl Usage {
    /// Returns the sum of input and output tokens, or `None` if both are unknown.
    pub fn sum_tokens(&self) -> Option<u64> {
        add_token_counts(self.input_tokens, self.output_tokens)
    }

    /// Returns the sum of reported and estimated cost, or `None` if both are unknown.
    pub fn sum_cost_usd(&self) -> Option<f64> {
        add_costs(self.cost_usd, self.estimated_cost_usd)
    }

    fn has_cost(&self) -> bool {
        self.sum_cost_usd().is_some()
    }

    fn has_unpriced_tokens(&self) -> bool {
        self.sum_tokens().is_some() && !self.has_cost()
    }
}

impl Price {
    /// Returns the cost of `usage` in US dollars, or `None` if a token count is unknown.
    pub fn estimate_cost(&self, usage: &Usage) -> Option<f64> {
        let input_tokens = usage.input_tokens?;
        let output_tokens = usage.output_tokens?;
        let cached_tokens = usage.cached_input_tokens.unwrap_or(0).min(input_tokens);

        let microdollars = (input_tokens - cached_tokens) as f64 * self.input
            + cached_tokens as f64 * self.cached_input.unwrap_or(self.input)
            + output_tokens as f64 * self.output;
        Some(microdollars / 1e6)
    }
}

fn add_token_counts(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left.saturating_add(right)),
        _ => left.or(right),
    }
}

fn add_costs(left: Option<f64>, right: Option<f64>) -> Option<f64> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left + right),
        _ => left.or(right),
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let cost_is_partial = self.cost_is_partial
            || other.cost_is_partial
            || (self.has_cost() && other.has_unpriced_tokens())
            || (other.has_cost() && self.has_unpriced_tokens());

        Self {
            requests: self.requests + other.requests,
            tool_calls: self.tool_calls + other.tool_calls,
            input_tokens: add_token_counts(self.input_tokens, other.input_tokens),
            cached_input_tokens: add_token_counts(
                self.cached_input_tokens,
                other.cached_input_tokens,
            ),
            output_tokens: add_token_counts(self.output_tokens, other.output_tokens),
            cost_usd: add_costs(self.cost_usd, other.cost_usd),
            estimated_cost_usd: add_costs(self.estimated_cost_usd, other.estimated_cost_usd),
            cost_is_partial,
            measurement_source: self.measurement_source.max(other.measurement_source),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sum_of_priced_and_unpriced_tokens_has_partial_cost() {
        let rejected = Usage {
            requests: 1,
            ..Usage::default()
        };
        let unpriced = Usage {
            input_tokens: Some(9),
            ..Usage::default()
        };
        let priced = Usage {
            estimated_cost_usd: Some(0.5),
            ..unpriced
        };

        for (usages, expected) in [
            ([priced, priced, rejected], false),
            ([unpriced, unpriced, rejected], false),
            ([unpriced, rejected, priced], true),
            ([priced, unpriced, priced], true),
        ] {
            let total: Usage = usages.into_iter().sum();
            assert_eq!(total.cost_is_partial, expected, "{usages:?}");
        }
    }
}
