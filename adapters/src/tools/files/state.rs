//! The state that the file and search tools of one attempt share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use depute_actors::{Access, Child, ToolCall};
use parking_lot::Mutex;

use super::path::ResolvedPath;
use super::read_tracker::ReadTracker;
use crate::tools::context::ToolContext;

pub(in crate::tools) struct FileToolState {
    pub context: Arc<ToolContext>,
    pub(super) read_tracker: ReadTracker,
    /// The real path for which approval was requested, by call key.
    approval_paths: Mutex<HashMap<String, PathBuf>>,
}

impl FileToolState {
    pub fn new(context: Arc<ToolContext>, child: &Child) -> Self {
        Self {
            context,
            read_tracker: ReadTracker::new(child),
            approval_paths: Mutex::default(),
        }
    }

    /// Resolves `path` while `call` is planned, and records a path that needs approval.
    pub fn resolve_path_for_plan(
        &self,
        call: &ToolCall,
        access: Access,
        path: &str,
    ) -> Result<ResolvedPath, String> {
        let resolved_path = self.resolve_path(call, access, path)?;

        if resolved_path.approval_reason.is_some() {
            let real_path = resolved_path.real_path.clone();
            self.approval_paths
                .lock()
                .insert(call.key.clone(), real_path);
        }
        Ok(resolved_path)
    }

    /// Resolves `path` again after `call` was authorized, because a symlink may have changed in
    /// the meantime. Fails if the result needs approval and is not the path that was approved.
    pub fn resolve_path_for_call(
        &self,
        call: &ToolCall,
        access: Access,
        path: &str,
    ) -> Result<ResolvedPath, String> {
        let resolved_path = self.resolve_path(call, access, path)?;
        let approved_path = self.approval_paths.lock().remove(&call.key);

        match resolved_path.approval_reason {
            Some(reason) if approved_path.as_ref() != Some(&resolved_path.real_path) => {
                Err(format!(
                    "{path} now resolves to {}, which {reason}. The call was not executed.",
                    resolved_path.display_path
                ))
            }
            _ => Ok(resolved_path),
        }
    }

    fn resolve_path(
        &self,
        call: &ToolCall,
        access: Access,
        path: &str,
    ) -> Result<ResolvedPath, String> {
        ResolvedPath::new(
            &self.context.path_policy,
            call.child.workspace(),
            path,
            access,
        )
    }
}
