//! A parent model's access to its own session.

use std::any::Any;

use super::session::Session;
use crate::actors::host::SessionHost;
use crate::child::Child;
use crate::domain::Role;

impl Child {
    /// Returns the session if this run is its parent model.
    pub fn delegating_session(&self) -> Option<Session> {
        if self.run().admission.role != Role::Parent {
            return None;
        }

        let host: &dyn Any = self.host();
        let host = host.downcast_ref::<SessionHost>()?;
        let services = host.settings().services.clone();
        Some(Session::from_context(host.context().clone(), services))
    }
}
