//! Limits on requests, tool calls, tokens and cost, for both attempts and sessions.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::domain::{Budget, Code, Error, Result, Route, Usage};

/// The usage so far, and the usage that requests in flight are expected to add.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ledger {
    pub usage: Usage,
    reserved: RequestEstimate,
    in_flight_count: u32,
}

/// The decision on an entry that the usage so far does not forbid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BudgetDecision {
    Allow,
    /// The requests in flight may reach a limit. Check again when one of them has ended.
    Wait,
}

/// The expected input size and cost of a request.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RequestEstimate {
    pub tokens: u64,
    pub cost_usd: f64,
}

/// One change to a [`Ledger`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum LedgerEntry {
    /// Counts a request and reserves its estimate.
    RequestStarted(RequestEstimate),
    /// Releases the estimate of a request.
    RequestEnded(RequestEstimate),
    /// Counts a tool call.
    ToolCall,
    /// Adds the usage that a provider or a runtime reported.
    Usage(Usage),
}

/// The source of the limits: an attempt's `limits` or a session's `budget`.
#[derive(Clone, Copy)]
pub(crate) enum BudgetScope {
    Attempt,
    Session,
}

impl Ledger {
    pub fn new(usage: Usage) -> Self {
        Self {
            usage,
            ..Self::default()
        }
    }

    /// Fails with `MAX_BUDGET` if `entry` starts a request or a tool call that `limits` forbid.
    ///
    /// Only actual usage causes a failure. An estimate can be far too high, as for a cached prompt.
    pub fn check_entry(
        &self,
        entry: &LedgerEntry,
        limits: &Budget,
        scope: BudgetScope,
    ) -> Result<BudgetDecision> {
        match entry {
            LedgerEntry::RequestStarted(_) => {
                let tokens = self.usage.sum_tokens().unwrap_or(0);
                let cost_usd = self.usage.sum_cost_usd().unwrap_or(0.0);

                scope.check_limit("max_requests", self.usage.requests, limits.max_requests)?;
                scope.check_limit("max_tokens", tokens, limits.max_tokens)?;
                scope.check_limit("max_cost_usd", cost_usd, limits.max_cost_usd)?;

                let expected_tokens = tokens.saturating_add(self.reserved.tokens);
                let expected_cost_usd = cost_usd + self.reserved.cost_usd;
                if limits
                    .max_tokens
                    .is_some_and(|limit| expected_tokens >= limit)
                    || limits
                        .max_cost_usd
                        .is_some_and(|limit| expected_cost_usd >= limit)
                {
                    return Ok(BudgetDecision::Wait);
                }
            }
            LedgerEntry::ToolCall => scope.check_limit(
                "max_tool_calls",
                self.usage.tool_calls,
                limits.max_tool_calls,
            )?,
            LedgerEntry::RequestEnded(_) | LedgerEntry::Usage(_) => {}
        }
        Ok(BudgetDecision::Allow)
    }

    pub fn apply_entry(&mut self, entry: &LedgerEntry) {
        match entry {
            LedgerEntry::RequestStarted(estimate) => {
                self.usage.requests += 1;
                self.in_flight_count += 1;
                self.reserved.tokens += estimate.tokens;
                self.reserved.cost_usd += estimate.cost_usd;
            }
            LedgerEntry::RequestEnded(estimate) => {
                self.reserved.tokens -= estimate.tokens;
                self.reserved.cost_usd = (self.reserved.cost_usd - estimate.cost_usd).max(0.0);

                // A rounding error must not cause a wait that no request would end.
                self.in_flight_count -= 1;
                if self.in_flight_count == 0 {
                    self.reserved = RequestEstimate::default();
                }
            }
            LedgerEntry::ToolCall => self.usage.tool_calls += 1,
            LedgerEntry::Usage(usage) => self.usage += *usage,
        }
    }
}

impl BudgetScope {
    /// Fails if `current_value` has reached `limit`, which the file key `key` sets.
    fn check_limit<T: PartialOrd + Display>(
        self,
        key: &str,
        current_value: T,
        limit: Option<T>,
    ) -> Result<()> {
        let Some(limit) = limit.filter(|limit| current_value >= *limit) else {
            return Ok(());
        };

        let message = match self {
            Self::Attempt => format!(
                "The attempt reached limits.{key} ({limit}). Resume the run to reset the count."
            ),
            Self::Session => format!(
                "The session reached budget.{key} ({limit}). Resume with a higher --{}.",
                key.replace('_', "-")
            ),
        };
        Err(Error::new(Code::MaxBudget, message))
    }
}

/// Builds the error for a `max_cost_usd` that cannot be enforced on `route`.
pub(crate) fn build_unknown_cost_error(route: &Route) -> Error {
    let message = format!(
        "max_cost_usd is set, but {route} reports no cost and none can be estimated. Add prices \
         for {:?} under [providers.{}], or remove the limit.",
        route.model, route.provider
    );
    Error::new(Code::CapabilityUnavailable, message)
}

/// Fails if `limits` restrict cost or tokens and `usage`, from a complete reply, lacks that value.
pub(crate) fn check_usage_reported(usage: &Usage, limits: &Budget, route: &Route) -> Result<()> {
    if limits.max_cost_usd.is_some() && usage.sum_cost_usd().is_none() {
        return Err(build_unknown_cost_error(route));
    }
    if limits.max_tokens.is_some() && usage.sum_tokens().is_none() {
        let message = format!("max_tokens is set, but {route} reports no usage. Use max_requests.");
        return Err(Error::new(Code::CapabilityUnavailable, message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_waits_for_reservations_and_fails_only_on_actual_usage() {
        let token_limit = Budget {
            max_tokens: Some(100),
            ..Budget::default()
        };
        let cost_limit = Budget {
            max_cost_usd: Some(100.0),
            ..Budget::default()
        };

        // Used, reserved, expected decision.
        let cases = [
            (50, 49, Ok(BudgetDecision::Allow)),
            (50, 50, Ok(BudgetDecision::Wait)),
            (0, 500, Ok(BudgetDecision::Wait)),
            (100, 0, Err(Code::MaxBudget)),
            (100, 50, Err(Code::MaxBudget)),
        ];
        for limits in [token_limit, cost_limit] {
            for (used, reserved, expected) in cases {
                let mut ledger = Ledger::new(Usage {
                    input_tokens: Some(used),
                    output_tokens: Some(0),
                    cost_usd: Some(used as f64),
                    ..Usage::default()
                });
                let entry = LedgerEntry::RequestStarted(RequestEstimate {
                    tokens: reserved,
                    cost_usd: reserved as f64,
                });
                ledger.apply_entry(&entry);

                let decision = ledger.check_entry(&entry, &limits, BudgetScope::Session);
                assert_eq!(
                    decision.map_err(|error| error.code),
                    expected,
                    "{used}, {reserved}"
                );
            }
        }
    }
}
