//! Turn counting, the attempt's ledger and the route check.

use super::budget::{BudgetDecision, BudgetScope, LedgerEntry};
use super::state::AttemptState;
use crate::domain::{Change, Code, Error, Millis, Progress, Result};
use crate::rules::identity::Identity;
use crate::text::truncate_to_line;

/// The maximum stored length of a model name that a provider reports.
const MAX_MODEL_NAME_BYTES: usize = 300;

impl AttemptState {
    /// Counts a turn against `limits.max_turns`, and returns its number in the journal.
    pub fn begin_turn(&mut self) -> Result<u32> {
        let max_turns = self.run.task().limits.get_max_turns();
        if self.meter.turn_count == max_turns {
            let message = format!(
                "The child did not finish within {max_turns} turns. Resume the run, or raise \
                 limits.max_turns."
            );
            return Err(Error::new(Code::MaxTurns, message));
        }

        // Text that precedes the first turn is that of a replayed one, whose calls do not start.
        if self.meter.turn_count == 0 {
            self.capture_tool_turn_text();
        }
        self.output.is_tool_turn_captured = false;

        self.meter.turn_count += 1;
        self.meter.last_turn += 1;
        Ok(self.meter.last_turn)
    }

    /// Fails if the attempt is halted, or if its limits do not allow `entry`.
    pub fn check_limits(&self, entry: &LedgerEntry) -> Result<BudgetDecision> {
        self.check_not_halted()?;

        let limits = self.run.task().limits.to_budget();
        self.meter
            .ledger
            .check_entry(entry, &limits, BudgetScope::Attempt)
    }

    /// Adds `entry` to the attempt's ledger.
    pub fn apply_ledger_entry(&mut self, entry: &LedgerEntry) {
        self.meter.ledger.apply_entry(entry);
        self.meter.is_dirty = true;
    }

    /// Stores `reported_model` as the effective model.
    ///
    /// Fails with `ROUTE_MISMATCH` unless `identity` accepts `reported_model` for the requested
    /// route. A blank or unchanged name is ignored.
    pub fn record_model(
        &mut self,
        reported_model: &str,
        identity: Option<&Identity>,
        now: Millis,
    ) -> Result<()> {
        let is_unchanged = self.meter.effective_model.as_deref() == Some(reported_model);
        if is_unchanged || reported_model.trim().is_empty() {
            return Ok(());
        }

        self.meter.is_dirty = true;
        let model = self
            .meter
            .effective_model
            .insert(truncate_to_line(reported_model, MAX_MODEL_NAME_BYTES));

        let route = &self.run.latest_attempt().route;
        if identity.is_some_and(|identity| identity.accepts_model(&route.model, reported_model)) {
            return Ok(());
        }

        let message = format!(
            "Requested {route}, but the provider reported {model:?}. If that is the same model, \
             add this line under [providers.{}]: reports_as = {{ {:?} = [{model:?}] }}",
            route.provider, route.model
        );
        self.record_change(
            Change::Progress(Progress::RouteWarning(message.clone())),
            now,
        );
        Err(Error::from_provider(Code::RouteMismatch, message, None))
    }
}
