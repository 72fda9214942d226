//! The minimum version of git.

/// Older versions lack `git merge-tree --write-tree`.
const MINIMUM_VERSION: (u32, u32) = (2, 38);

/// Fails unless `output`, which is the output of `git version`, names a supported version.
pub(super) fn check_version(output: &str) -> Result<(), String> {
    if parse_version(output).is_some_and(|version| version >= MINIMUM_VERSION) {
        return Ok(());
    }

    let (major, minor) = MINIMUM_VERSION;
    Err(format!(
        "git {major}.{minor} or later is required, got \"{output}\""
    ))
}

fn parse_version(output: &str) -> Option<(u32, u32)> {
    let mut components = output.strip_prefix("git version ")?.split(['.', ' ']);
    let major = components.next()?.parse().ok()?;
    let minor = components.next()?.parse().ok()?;
    Some((major, minor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_check_accepts_minimum_and_later() {
        for (output, expected) in [
            ("git version 2.38.0", true),
            ("git version 2.39.3 (Apple Git-146)", true),
            ("git version 3.0.0.rc1", true),
            ("git version 2.37.9", false),
            ("git version 2.9.5", false),
            ("", false),
        ] {
            assert_eq!(check_version(output).is_ok(), expected, "{output}");
        }
    }
}
