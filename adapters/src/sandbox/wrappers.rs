//! Translation of a [`SandboxPolicy`] into a command prefix for bubblewrap or `sandbox-exec`.
//! Neither program is looked up on `PATH`, which the client controls.

use std::ffi::OsString;
use std::path::Path;

use crate::secrets::SandboxPolicy;

const BUBBLEWRAP_PATHS: [&str; 3] = [
    "/usr/bin/bwrap",
    "/usr/local/bin/bwrap",
    "/run/current-system/sw/bin/bwrap",
];

const BUBBLEWRAP_BASE_ARGUMENTS: &str =
    "--unshare-pid --unshare-ipc --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";

const SEATBELT_BASE_PROFILE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write-data
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny appleevent-send lsopen job-creation)
"#;

/// Ordered so that, for equal paths, the most restrictive level sorts last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AccessLevel {
    Writable,
    Readable,
    Hidden,
}

/// Returns the paths of `policy`, each after its ancestors, because in both programs a later rule
/// overrides an earlier one.
fn list_sorted_rules(policy: &SandboxPolicy) -> Vec<(&Path, AccessLevel)> {
    let mut rules = Vec::new();
    for (paths, level) in [
        (&policy.writable, AccessLevel::Writable),
        (&policy.readable, AccessLevel::Readable),
        (&policy.hidden, AccessLevel::Hidden),
    ] {
        rules.extend(paths.iter().map(|path| (path.as_path(), level)));
    }

    rules.sort();
    rules
}

pub(super) fn build_bubblewrap_prefix(policy: &SandboxPolicy) -> Vec<OsString> {
    let program = BUBBLEWRAP_PATHS
        .into_iter()
        .find(|path| Path::new(path).exists())
        .unwrap_or(BUBBLEWRAP_PATHS[0]);
    let mut arguments = vec![OsString::from(program)];
    arguments.extend(BUBBLEWRAP_BASE_ARGUMENTS.split(' ').map(OsString::from));

    // A mount point cannot be renamed. Mounting each writable ancestor of a hidden path therefore
    // prevents a command from moving that path to a location without a rule.
    let mut rules = list_sorted_rules(policy);
    for ancestor in policy
        .hidden
        .iter()
        .flat_map(|path| path.ancestors().skip(1))
    {
        if policy
            .writable
            .iter()
            .any(|directory| ancestor.starts_with(directory))
        {
            rules.push((ancestor, AccessLevel::Writable));
        }
    }
    rules.sort();
    rules.dedup();

    for (path, level) in rules {
        match level {
            AccessLevel::Writable => arguments.extend(["--bind".into(), path.into()]),
            AccessLevel::Readable => arguments.extend(["--ro-bind".into(), path.into()]),
            AccessLevel::Hidden if path.is_dir() => arguments.push("--tmpfs".into()),
            AccessLevel::Hidden => arguments.extend(["--ro-bind".into(), "/dev/null".into()]),
        }
        // Each of these options ends with the mount point.
        arguments.push(path.into());
    }
    for directory in policy.hidden.iter().filter(|path| path.is_dir()) {
        arguments.extend(["--remount-ro".into(), directory.into()]);
    }

    arguments.push("--".into());
    arguments
}

pub(super) fn build_seatbelt_prefix(policy: &SandboxPolicy) -> Vec<OsString> {
    let mut arguments = vec![OsString::from("/usr/bin/sandbox-exec")];
    let mut profile = SEATBELT_BASE_PROFILE.to_owned();

    for (index, (path, level)) in list_sorted_rules(policy).into_iter().enumerate() {
        let action = match level {
            AccessLevel::Writable => "allow file-read-data file-write*",
            AccessLevel::Readable => "allow file-read-data",
            AccessLevel::Hidden => "deny file-read-data file-write*",
        };

        // `path` is passed as a parameter, so that it is never parsed as profile syntax.
        profile += &format!("({action} (subpath (param \"P{index}\")))\n");
        let mut definition = OsString::from(format!("P{index}="));
        definition.push(path);
        arguments.extend(["-D".into(), definition]);
    }

    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

/// Returns a shell script that executes its arguments with `variables`, and the aliased variables
/// from which it reads their values. The values stay out of the wrapper's arguments, which any user
/// can list.
pub(super) fn alias_variables(variables: &[(String, String)]) -> (String, Vec<(String, &str)>) {
    let mut options = String::new();
    let mut assignments = String::new();
    let mut aliased_variables = Vec::new();

    for (index, (name, value)) in variables.iter().enumerate() {
        let alias = format!("DEPUTE_VALUE_{index}");
        options += &format!(" -u {alias}");
        assignments += &format!(" '{}'=\"${alias}\"", name.replace('\'', r"'\''"));
        aliased_variables.push((alias, value.as_str()));
    }

    let script = format!("exec /usr/bin/env{options}{assignments} \"$@\"");
    (script, aliased_variables)
}
