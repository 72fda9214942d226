//! A session's stored settings, combined with the services of its host.

use std::sync::Arc;

use parking_lot::Mutex;

use super::runtime::{Offer, Runtime, Terms};
use super::services::Services;
use crate::domain::{Budget, Code, Error, Policy, Result, Route, SessionSpec, Task};
use crate::rules::attempt::budget::build_unknown_cost_error;
use crate::text::format_truncated_list;

/// The configuration under which a session admits and executes runs.
pub(crate) struct Settings {
    pub spec: Arc<SessionSpec>,
    pub services: Arc<Services>,
    /// The last argument and result of `adopt_spec`, so that runs share one copy of the inputs.
    pub cached_adoption: Mutex<Option<(Arc<SessionSpec>, Arc<Settings>)>>,
}

impl Settings {
    /// Validates `spec`, and fills its unset fields with the defaults of `services`.
    pub fn new(mut spec: SessionSpec, services: Services) -> Result<Self> {
        if spec.slots == 0 {
            let message = "`slots` must be at least 1, got 0.";
            return Err(Error::new(Code::InvalidSubagentSpec, message));
        }
        if let Some(limit) = spec.budget.max_cost_usd
            && (!limit.is_finite() || limit < 0.0)
        {
            let message = format!("`max_cost_usd` must be finite and at least 0, got {limit}.");
            return Err(Error::new(Code::InvalidSubagentSpec, message));
        }

        spec.workspace = services.workspaces.resolve(&spec.workspace)?;
        if spec.workspace.to_str().is_none() {
            let message = format!(
                "The workspace path {:?} is not UTF-8. Rename the directory.",
                spec.workspace
            );
            return Err(Error::new(Code::InvalidSubagentSpec, message));
        }

        spec.model = spec.model.or_else(|| services.default_model.clone());
        spec.permissions.get_or_insert(services.default_permissions);
        for (provider, urls) in &services.endpoints {
            spec.endpoints
                .entry(provider.clone())
                .or_insert_with(|| urls.clone());
        }

        Ok(Self {
            spec: Arc::new(spec),
            services: Arc::new(services),
            cached_adoption: Mutex::default(),
        })
    }

    /// Returns these settings with the session's `current_spec`. They keep their services, and the
    /// `endpoints` that those services were checked against.
    pub fn adopt_spec(self: &Arc<Self>, current_spec: &Arc<SessionSpec>) -> Arc<Self> {
        if Arc::ptr_eq(&self.spec, current_spec) {
            return self.clone();
        }

        let mut cached_adoption = self.cached_adoption.lock();
        if let Some((cached_spec, settings)) = &*cached_adoption
            && Arc::ptr_eq(cached_spec, current_spec)
        {
            return settings.clone();
        }

        let spec = SessionSpec {
            endpoints: self.spec.endpoints.clone(),
            ..SessionSpec::clone(current_spec)
        };
        let settings = Arc::new(Self {
            spec: Arc::new(spec),
            services: self.services.clone(),
            cached_adoption: Mutex::default(),
        });
        *cached_adoption = Some((current_spec.clone(), settings.clone()));
        settings
    }

    /// Fails if the URLs of `provider` differ from those that the session has stored.
    ///
    /// A conversation must not be sent to a different server without the user's consent.
    pub fn check_endpoint_unchanged(&self, provider: &str) -> Result<()> {
        if let Some(stored_urls) = self.spec.endpoints.get(provider)
            && let Some(current_urls) = self.services.endpoints.get(provider)
            && stored_urls != current_urls
        {
            let message = format!(
                "This session used {provider} at {stored_urls}, but it is now at {current_urls}. \
                 Restore the URL, or accept the change by passing the configuration with --config."
            );
            return Err(Error::new(Code::InvalidConfig, message));
        }
        Ok(())
    }

    /// Returns each limit of `task`, or the session's where the task sets none.
    pub(super) fn resolve_limits(&self, task: &Task) -> Budget {
        let limits = &task.limits;
        let budget = &self.spec.budget;

        Budget {
            max_tool_calls: limits.max_tool_calls.or(budget.max_tool_calls),
            max_requests: limits.max_requests.or(budget.max_requests),
            max_tokens: limits.max_tokens.or(budget.max_tokens),
            max_cost_usd: limits.max_cost_usd.or(budget.max_cost_usd),
        }
    }

    pub(super) fn build_terms(&self, task: &Task, route: Route) -> Terms {
        Terms {
            route,
            policy: Policy::new(&self.spec, task),
            background: self.spec.background,
            caps: self.resolve_limits(task),
        }
    }

    /// Returns the runtime called `runtime_name`, and its offer for `terms`.
    pub(super) async fn request_offer(
        &self,
        runtime_name: &str,
        terms: &Terms,
    ) -> Result<(Arc<dyn Runtime>, Offer)> {
        let runtime = self.find_runtime(runtime_name)?;
        self.check_endpoint_unchanged(&terms.route.provider)?;

        let offer = runtime.offer(terms).await?;
        if terms.caps.max_cost_usd.is_some() && offer.never_reports_cost && offer.price.is_none() {
            return Err(build_unknown_cost_error(&terms.route));
        }
        Ok((runtime.clone(), offer))
    }

    pub(super) fn find_runtime(&self, name: &str) -> Result<&Arc<dyn Runtime>> {
        self.services.runtimes.get(name).ok_or_else(|| {
            let known_names = format_truncated_list(self.services.runtimes.keys());
            let message = format!("There is no runtime {name:?}. Use one of {known_names}.");
            Error::new(Code::InvalidSubagentSpec, message)
        })
    }
}
