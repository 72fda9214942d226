//! The restrictions that a daemon inherits from the command that starts it, and cannot lift.

use std::fs;
use std::os::unix::fs::MetadataExt;

use depute_adapters::config::ProcessAttributes;
use serde::{Deserialize, Serialize};

/// A limit on open files that is sufficient for any client. Node.js raises its soft limit to the
/// hard limit, which varies between the login sessions of one user.
const SUFFICIENT_OPEN_FILE_LIMIT: u64 = 65_536;

/// The restrictions of a process. All but `process` are known only on Linux.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restrictions {
    process: ProcessAttributes,
    /// The inode number of the network namespace.
    network_namespace: Option<u64>,
    has_network_routes: bool,
    seccomp_filter_count: u32,
}

impl Restrictions {
    /// Captures the restrictions of this process.
    pub fn current() -> Self {
        let namespace = fs::metadata("/proc/self/ns/net");
        let routes = fs::read_to_string("/proc/self/net/route").unwrap_or_default();
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let seccomp_filter_count = status
            .lines()
            .find_map(|line| line.strip_prefix("Seccomp_filters:")?.trim().parse().ok());

        Self {
            process: ProcessAttributes::current(),
            network_namespace: namespace.ok().map(|metadata| metadata.ino()),
            // The first line is a header.
            has_network_routes: routes.lines().count() > 1,
            seccomp_filter_count: seccomp_filter_count.unwrap_or_default(),
        }
    }

    /// Describes a restriction of this daemon that `client` does not have, if there is one.
    pub fn find_excess_restriction(&self, client: &Self) -> Option<String> {
        // A client without a network can use a daemon that has one.
        if self.network_namespace != client.network_namespace
            && (client.has_network_routes || !self.has_network_routes)
        {
            return Some("another network namespace".to_owned());
        }
        if self.seccomp_filter_count > client.seccomp_filter_count {
            return Some("a sandbox's seccomp filter".to_owned());
        }
        if self.process.niceness > client.process.niceness {
            return Some(format!("niceness {}", self.process.niceness));
        }

        client.process.limits.iter().find_map(|(name, limit)| {
            let hard_limit = self.process.limits.get(name)?.hard?;
            let is_sufficient = limit.soft.is_some_and(|soft| soft <= hard_limit)
                || (name == "nofile" && hard_limit >= SUFFICIENT_OPEN_FILE_LIMIT);
            if is_sufficient {
                return None;
            }
            Some(format!("a hard `{name}` limit of {hard_limit}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use depute_adapters::config::ResourceLimit;

    use super::*;

    type Change = fn(&mut Restrictions);

    fn set_limit(restrictions: &mut Restrictions, name: &str, value: Option<u64>) {
        let limit = ResourceLimit {
            soft: value,
            hard: value,
        };
        restrictions.process.limits.insert(name.to_owned(), limit);
    }

    fn build_restrictions(change: Change) -> Restrictions {
        let mut restrictions = Restrictions {
            process: ProcessAttributes {
                umask: 0o022,
                niceness: 0,
                limits: [].into(),
            },
            network_namespace: Some(1),
            has_network_routes: true,
            seccomp_filter_count: 0,
        };
        set_limit(&mut restrictions, "fsize", None);
        set_limit(&mut restrictions, "nofile", Some(1 << 20));
        change(&mut restrictions);
        restrictions
    }

    #[test]
    fn restriction_is_excess_only_if_daemon_has_it_and_client_does_not() {
        let cases: [(Change, Option<&str>); 7] = [
            (|daemon| daemon.process.umask = 0o077, None),
            (|daemon| daemon.process.niceness = 15, Some("niceness 15")),
            (|daemon| set_limit(daemon, "nofile", Some(1 << 19)), None),
            (
                |daemon| set_limit(daemon, "nofile", Some(256)),
                Some("a hard `nofile` limit of 256"),
            ),
            (
                |daemon| set_limit(daemon, "fsize", Some(512)),
                Some("a hard `fsize` limit of 512"),
            ),
            (
                |daemon| daemon.seccomp_filter_count = 1,
                Some("a sandbox's seccomp filter"),
            ),
            (
                |daemon| {
                    daemon.network_namespace = Some(2);
                    daemon.has_network_routes = false;
                },
                Some("another network namespace"),
            ),
        ];
        let unrestricted = build_restrictions(|_| {});

        for (change, expected) in cases {
            let restricted = build_restrictions(change);
            assert_eq!(
                restricted.find_excess_restriction(&unrestricted).as_deref(),
                expected
            );
            assert_eq!(restricted.find_excess_restriction(&restricted), None);
            assert_eq!(unrestricted.find_excess_restriction(&restricted), None);
        }
    }
}
