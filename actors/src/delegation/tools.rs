//! The delegation tools as [`Tool`]s, for a parent model that depute executes.

use std::sync::Arc;

use async_trait::async_trait;

use super::Delegation;
use super::caller::Caller;
use crate::child::{Tool, ToolCall, ToolSpec};
use crate::domain::Action;
use crate::rules::attempt::journal::RESULT_PAGE_BYTES;

struct ParentTool {
    spec: ToolSpec,
}

pub(crate) fn create_parent_tools() -> Vec<Arc<dyn Tool>> {
    Delegation::specs()
        .into_iter()
        .map(|spec| Arc::new(ParentTool { spec }) as Arc<dyn Tool>)
        .collect()
}

#[async_trait]
impl Tool for ParentTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn plan(&self, _: &ToolCall) -> Result<Action, String> {
        Ok(Action::new(&self.spec.name, self.spec.access, ""))
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let session = call
            .child
            .delegating_session()
            .ok_or("Only a parent model can delegate.")?;
        let runtime = call.child.run().admission.runtime.clone();

        // External programs truncate long tool results, so only `native` gets larger replies.
        let mut caller = Caller::default();
        if runtime == "native" {
            caller.reply_bytes = RESULT_PAGE_BYTES;
        }

        let delegation = Delegation {
            required_runtime: Some(runtime),
            ..Delegation::new(session).for_caller(caller)
        };
        let reply = delegation
            .call(&self.spec.name, call.arguments.clone())
            .await;
        if reply.is_error {
            Err(reply.text)
        } else {
            Ok(reply.text)
        }
    }
}
