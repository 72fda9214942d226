//! Permission decisions, shared by every tool and runtime.

use crate::domain::{Access, Action, CommandApproval, Permissions, Policy, SessionSpec, Task};

/// Whether a run may perform an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PermissionDecision {
    /// The action runs without approval.
    Allow,
    /// The action needs approval.
    Ask,
    /// The action is forbidden.
    Deny,
}

impl Policy {
    /// Combines the permissions of `session` and `task`. `task` can only restrict the permissions
    /// of `session`.
    pub fn new(session: &SessionSpec, task: &Task) -> Self {
        let session_permissions = session.permissions.unwrap_or_default();
        Self {
            permissions: task
                .permissions
                .map_or(session_permissions, |task_permissions| {
                    task_permissions.min(session_permissions)
                }),
            session_permissions,
            allow: session.allow.clone(),
            tool_lists: session.tools.iter().chain(&task.tools).cloned().collect(),
            disallowed_tools: task.disallowed_tools.clone(),
        }
    }

    /// True if `tool` is on every allow list and is not disallowed.
    pub fn is_tool_listed(&self, tool: &str) -> bool {
        self.tool_lists
            .iter()
            .all(|list| matches_tool_list(list, tool))
            && !matches_tool_list(&self.disallowed_tools, tool)
    }

    /// True if `tool` should be advertised to the child: it is listed and not always denied.
    pub fn offers_tool(&self, tool: &str, access: Access) -> bool {
        self.is_tool_listed(tool) && self.decide_by_profile(access) != PermissionDecision::Deny
    }

    /// True if the run may modify the workspace. Otherwise its commands need a read-only sandbox.
    pub fn may_write(&self) -> bool {
        self.permissions > Permissions::ReadOnly
    }

    /// Decides whether `action` is allowed, needs approval or is denied.
    pub fn check_permission(&self, action: &Action) -> PermissionDecision {
        match self.decide_by_profile(action.access) {
            PermissionDecision::Deny => PermissionDecision::Deny,
            _ if action.sensitive.is_some() && self.permissions < Permissions::Full => {
                PermissionDecision::Ask
            }
            PermissionDecision::Ask if matches_tool_list(&self.allow, &action.tool) => {
                PermissionDecision::Allow
            }
            decision => decision,
        }
    }

    /// Decides whether a command that a task names, such as its `check`, may run.
    ///
    /// A user's command needs only the session's permission: the task's narrower profile restricts
    /// its child, and selects the command's sandbox.
    pub(crate) fn check_task_command(
        &self,
        approval: CommandApproval,
        sandboxed: bool,
    ) -> PermissionDecision {
        let action = Action::new("shell", Access::Shell { sandboxed }, "");
        if approval == CommandApproval::EachCall {
            return self.check_permission(&action);
        }

        let session_policy = Self {
            permissions: self.session_permissions,
            ..self.clone()
        };
        match session_policy.check_permission(&action) {
            PermissionDecision::Ask if approval == CommandApproval::Granted => {
                PermissionDecision::Allow
            }
            decision => decision,
        }
    }

    /// Returns the policy of `setup`, which may write its checkout even for a read-only task.
    pub(crate) fn to_setup_policy(&self) -> Self {
        let setup_permissions = self.session_permissions.min(Permissions::Edit);
        Self {
            permissions: self.permissions.max(setup_permissions),
            ..self.clone()
        }
    }

    fn decide_by_profile(&self, access: Access) -> PermissionDecision {
        use Permissions::{Ask, Edit, Full, ReadOnly};
        let is_session_editable = self.session_permissions >= Edit;
        match (self.permissions, access) {
            (Full, _) | (_, Access::Read | Access::Delegate) => PermissionDecision::Allow,
            (ReadOnly, Access::Fetch | Access::Shell { sandboxed: true })
                if is_session_editable =>
            {
                PermissionDecision::Allow
            }
            (ReadOnly, Access::Fetch | Access::External { read_only: true }) => {
                PermissionDecision::Ask
            }
            (ReadOnly, _) => PermissionDecision::Deny,
            (Edit, Access::Fetch | Access::Write | Access::Shell { sandboxed: true }) => {
                PermissionDecision::Allow
            }
            (Ask | Edit, _) => PermissionDecision::Ask,
        }
    }
}

/// True if `list` contains `tool`, or a matching pattern such as `mcp__docs__*`.
pub(crate) fn matches_tool_list(list: &[String], tool: &str) -> bool {
    list.iter().any(|entry| {
        entry
            .strip_suffix('*')
            .map_or(entry == tool, |prefix| tool.starts_with(prefix))
    })
}

#[cfg(test)]
mod tests {
    use PermissionDecision::{Allow, Ask, Deny};
    use Permissions::{Edit, Full, ReadOnly};

    use super::*;

    fn build_policy(session: Permissions, task: Option<Permissions>, allow: &[&str]) -> Policy {
        let allow = allow.iter().map(|tool| tool.to_string()).collect();
        let session = SessionSpec {
            permissions: Some(session),
            allow,
            ..SessionSpec::default()
        };
        Policy::new(
            &session,
            &Task {
                permissions: task,
                ..Task::default()
            },
        )
    }

    #[test]
    fn profiles_return_documented_decisions() {
        let accesses = [
            Access::Read,
            Access::Fetch,
            Access::Write,
            Access::Shell { sandboxed: true },
            Access::Shell { sandboxed: false },
            Access::External { read_only: true },
            Access::External { read_only: false },
        ];
        for (session, task, allow, expected) in [
            (
                ReadOnly,
                None,
                &[][..],
                [Allow, Ask, Deny, Deny, Deny, Ask, Deny],
            ),
            (
                ReadOnly,
                Some(Full),
                &["t"],
                [Allow, Allow, Deny, Deny, Deny, Allow, Deny],
            ),
            (
                Permissions::Ask,
                None,
                &[],
                [Allow, Ask, Ask, Ask, Ask, Ask, Ask],
            ),
            (Permissions::Ask, None, &["t*"], [Allow; 7]),
            (Edit, None, &[], [Allow, Allow, Allow, Allow, Ask, Ask, Ask]),
            (
                Edit,
                Some(ReadOnly),
                &[],
                [Allow, Allow, Deny, Allow, Deny, Ask, Deny],
            ),
            (Full, None, &[], [Allow; 7]),
        ] {
            let policy = build_policy(session, task, allow);
            assert_eq!(
                accesses.map(|access| policy.check_permission(&Action::new("t", access, ""))),
                expected,
                "{policy:?}"
            );
        }
    }

    #[test]
    fn sensitive_action_requires_approval_below_full_despite_allowlist() {
        let action = Action {
            sensitive: Some("is a secret".into()),
            ..Action::new("t", Access::Read, ".env")
        };
        assert_eq!(
            build_policy(Edit, None, &["t"]).check_permission(&action),
            Ask
        );
        assert_eq!(
            build_policy(Full, None, &[]).check_permission(&action),
            Allow
        );
    }
}
