//! The interface of a runtime.

use async_trait::async_trait;

use super::attempt::Child;
use crate::domain::{Answer, Budget, Capability, Millis, Policy, Price, Result, Route};
use crate::rules::identity::Identity;

/// Executes attempts, and reports the work of each attempt to [`Child`], which enforces the rules.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Describes the child that the runtime would start for the given terms, or fails if it cannot.
    ///
    /// The method is called at admission and again before each attempt, so it should be fast.
    async fn offer(&self, _terms: &Terms) -> Result<Offer> {
        Ok(Offer::default())
    }

    /// Lists the known routes that a parent model can select. The model name `*` matches any model.
    async fn routes(&self) -> Vec<Route> {
        Vec::new()
    }

    /// Runs `child` until its final answer, continuing from any steps in [`Child::journal`].
    ///
    /// The future is dropped when the attempt is cancelled or times out, which must stop everything
    /// that it started; see [`Child::defer`]. The method is called again within the same attempt if
    /// the answer needs a repair.
    async fn run(&self, child: Child) -> Result<Answer>;

    /// Deletes the runtime's own files that were last used before `before`. A prune calls it.
    async fn prune_files(&self, _before: Millis) {}
}

/// The requirements of a task on a runtime.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    /// The requested route.
    pub route: Route,
    /// The permission policy of the run.
    pub policy: Policy,
    /// True if the session is marked `background`.
    pub background: bool,
    /// Each limit of the attempt, or else of the session. A runtime that cannot enforce one fails.
    pub caps: Budget,
}

/// The capabilities and model metadata that a runtime provides for given [`Terms`].
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// The capabilities of the tools that the child gets.
    pub capabilities: Vec<Capability>,
    /// True if the child can write without authorization, and so needs the write lock at its start.
    pub writes_unasked: bool,
    /// How the model name that the provider reports is compared with the requested one.
    pub identity: Identity,
    /// The price of the model, for estimating a cost that is not reported.
    pub price: Option<Price>,
    /// True if the provider's replies are known never to report their cost.
    pub never_reports_cost: bool,
    /// True if an answer states its outcome only by the marker that [`Child::system`] asks for. If
    /// false, returning an answer without a marker states that the task is completed.
    pub requires_marker: bool,
}
