//! Accounting for turns, requests and tool calls, and the check of the reported model.

use super::attempt::Child;
use crate::domain::{Price, Result, Usage, get_unix_millis};
use crate::rules::attempt::AttemptState;
use crate::rules::attempt::budget::{
    BudgetDecision, LedgerEntry, RequestEstimate, check_usage_reported,
};

/// The ratio that estimates a request's tokens from its size.
const BYTES_PER_TOKEN: u64 = 4;

/// The budget reservation for one request. If it is dropped without [`Ticket::settle`], the
/// request is counted with unknown token usage.
pub struct Ticket {
    child: Child,
    estimate: RequestEstimate,
}

impl Child {
    /// Counts a model turn against `max_turns`, and returns its number in the journal.
    pub fn begin_turn(&self) -> Result<u32> {
        self.update_state(AttemptState::begin_turn)
            .map_err(|error| self.halt(error))
    }

    /// Reserves a request of about `request_bytes` against the attempt's limits and the session's
    /// budget. It waits while the reservations of other requests could reach a limit.
    ///
    /// Call it before every request, including retries. The reply replaces the streamed text.
    pub async fn reserve(&self, request_bytes: usize) -> Result<Ticket> {
        self.flush_steps().await?;

        let tokens = request_bytes as u64 / BYTES_PER_TOKEN;
        let cost_usd = self
            .get_price()
            .map_or(0.0, |price| tokens as f64 * price.input / 1e6);
        let estimate = RequestEstimate { tokens, cost_usd };

        let entry = LedgerEntry::RequestStarted(estimate);
        if self.reserve_budget(&entry)? == BudgetDecision::Wait {
            self.wait_for_budget(&entry).await?;
        }
        let ticket = Ticket {
            child: self.clone(),
            estimate,
        };
        self.begin_text();
        self.touch();

        // A budget is enforced across a crash only if each request is counted durably before it is
        // sent.
        if self.session_spec().budget.has_limit() {
            self.flush().await?;
        }
        Ok(ticket)
    }

    /// Checks `reported_model`, the model name in a provider's reply, against the route.
    ///
    /// Call it for every reply, before any of the reply's tool calls run.
    pub fn check_model(&self, reported_model: &str) -> Result<()> {
        let identity = self.0.offer.get().map(|offer| &offer.identity);

        self.update_state(|state| state.record_model(reported_model, identity, get_unix_millis()))
            .map_err(|error| self.halt(error))?;
        self.check_not_halted()
    }

    /// Adds `usage` that has no [`Ticket`], such as that of a program with its own login.
    pub fn meter(&self, usage: Usage) {
        self.update_ledgers(&LedgerEntry::Usage(usage));
    }

    /// Repeats the reservation of `entry` after each request's end, until it succeeds or fails.
    async fn wait_for_budget(&self, entry: &LedgerEntry) -> Result<()> {
        let _pause = self.waiting("waiting for the budget");
        loop {
            let request_end = self.host().wait_for_request_end();
            if self.reserve_budget(entry)? == BudgetDecision::Allow {
                return Ok(());
            }
            request_end.await;
        }
    }

    /// Adds `entry` to the attempt's ledger and the session's, if both allow it. If the limits of
    /// either forbid it, the attempt is halted. Only a request can be told to wait.
    pub(super) fn reserve_budget(&self, entry: &LedgerEntry) -> Result<BudgetDecision> {
        let result = self.update_state(|state| {
            if state.check_limits(entry)? == BudgetDecision::Wait
                || self.host().reserve_budget(entry)? == BudgetDecision::Wait
            {
                return Ok(BudgetDecision::Wait);
            }
            state.apply_ledger_entry(entry);
            Ok(BudgetDecision::Allow)
        });

        self.wake_watchdog();
        result.map_err(|error| self.halt(error))
    }

    /// Adds `entry` to the attempt's ledger and the session's, without checking their limits.
    fn update_ledgers(&self, entry: &LedgerEntry) {
        self.update_state(|state| {
            state.apply_ledger_entry(entry);
            self.host().record_usage(entry);
        });
    }

    fn get_price(&self) -> Option<Price> {
        self.0.offer.get()?.price
    }
}

impl Ticket {
    /// Records the tokens and the cost in `reported_usage`, and ignores its other counts.
    ///
    /// Fails if `is_complete_reply` is true, cost or tokens are limited, and the reply did not
    /// report the limited value.
    pub fn settle(self, reported_usage: Usage, is_complete_reply: bool) -> Result<()> {
        let child = &self.child;

        let estimated_cost_usd = match reported_usage.cost_usd {
            Some(_) => None,
            None => child
                .get_price()
                .and_then(|price| price.estimate_cost(&reported_usage)),
        };
        let usage = Usage {
            requests: 0,
            tool_calls: 0,
            estimated_cost_usd,
            ..reported_usage
        };
        child.meter(usage);

        if !is_complete_reply {
            return Ok(());
        }
        let limits = child.0.settings.resolve_limits(child.task());
        check_usage_reported(&usage, &limits, child.route()).map_err(|error| child.halt(error))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.child
            .update_ledgers(&LedgerEntry::RequestEnded(self.estimate));
    }
}
