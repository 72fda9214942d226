//! The name of a worktree's branch.

/// The first component of a branch name. git cannot have both a branch `depute` and a branch
/// `depute/NAME`, so the alternatives `depute-2`, `depute-3` and so on are used on a conflict.
pub(super) const DEFAULT_NAMESPACE: &str = "depute";

/// Returns the branch of the worktree `name`: the one in `existing_branches` if there is one, or
/// else a name that conflicts with none of them.
pub(super) fn select_branch(name: &str, existing_branches: &[&str]) -> String {
    let own_branch = existing_branches.iter().find(|branch| {
        branch
            .split_once('/')
            .is_some_and(|(namespace, rest)| is_own_namespace(namespace) && rest == name)
    });
    if let Some(branch) = own_branch {
        return (*branch).to_owned();
    }

    // The comparison ignores case, because some file systems do.
    let is_taken = |namespace: &str| {
        existing_branches
            .iter()
            .any(|branch| branch.eq_ignore_ascii_case(namespace))
    };
    let mut namespace = DEFAULT_NAMESPACE.to_owned();
    let mut suffix = 1;
    while is_taken(&namespace) {
        suffix += 1;
        namespace = format!("{DEFAULT_NAMESPACE}-{suffix}");
    }
    format!("{namespace}/{name}")
}

/// True if `branch` belongs to a worktree of the session with the short ID `session`.
pub(super) fn is_session_branch(branch: &str, session: &str) -> bool {
    branch.split_once('/').is_some_and(|(namespace, name)| {
        let numbers = name.strip_prefix(session).unwrap_or_default();
        is_own_namespace(namespace)
            && numbers.starts_with('.')
            && numbers
                .chars()
                .all(|character| matches!(character, '.' | '0'..='9'))
    })
}

/// True for `depute` and `depute-NUMBER`, and false for a user's namespace such as `depute-backup`.
fn is_own_namespace(namespace: &str) -> bool {
    namespace
        .strip_prefix(DEFAULT_NAMESPACE)
        .is_some_and(|suffix| {
            suffix.is_empty()
                || suffix
                    .strip_prefix('-')
                    .is_some_and(|number| number.parse::<u32>().is_ok())
        })
}

pub(super) fn format_reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selected_branch_exists_or_has_no_conflict() {
        let cases: [(&[&str], &str); 6] = [
            (&["depute-backup/a.1", "depute/a.1"], "depute/a.1"),
            (&[], "depute/a.1"),
            (&["depute-fix", "depute/b.1"], "depute/a.1"),
            (&["Depute"], "depute-2/a.1"),
            (&["depute", "depute-2"], "depute-3/a.1"),
            (&["depute-2/a.1"], "depute-2/a.1"),
        ];
        for (existing_branches, expected) in cases {
            assert_eq!(select_branch("a.1", existing_branches), expected);
        }
    }
}
