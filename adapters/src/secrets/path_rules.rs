//! The table of protected paths, as documented in `docs/permissions.md`.

use std::ffi::OsStr;

/// One protected path, with its rule for the file tools and its rule for the sandbox.
pub(super) struct PathRule {
    pub pattern: PathPattern,
    pub file_tools: FileToolRule,
    pub sandbox: SandboxRule,
}

/// Selects paths, either by a name in any directory or by location. A rule also applies to all
/// descendants of a selected path. Names are compared without regard to ASCII case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PathPattern {
    /// This exact name.
    Name(&'static str),
    /// Any name that starts with this prefix.
    Prefix(&'static str),
    /// Any name that ends with a dot and this extension.
    Extension(&'static str),
    /// This stem, with any extension or none.
    Stem(&'static str),
    /// This stem, with one of [`DATA_FILE_EXTENSIONS`].
    DataFile(&'static str),
    /// This absolute path.
    Absolute(&'static str),
    /// This path, relative to the user's home directory.
    InUserHome(&'static str),
    /// depute's state directory.
    StateDirectory,
    /// The default location of the configuration file.
    DefaultConfigFile,
    /// The configuration file that was loaded.
    ActiveConfigFile,
}

/// How the file tools treat a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileToolRule {
    /// Reads and writes need approval.
    Ask,
    /// Writes need approval.
    AskOnWrite,
    /// Reads and writes fail, at every permission level.
    Deny,
}

/// How the sandbox treats a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SandboxRule {
    /// The path is as accessible as its parent directory.
    Inherit,
    /// The path's contents can be neither read nor written.
    Hide,
    /// Only the entry of this name in the user's home directory is hidden.
    HideInUserHome,
    /// The path is hidden unless it is in the workspace, where hiding a file can prevent commands
    /// from creating any file in the same directory.
    HideOutsideWorkspace,
}

const DATA_FILE_EXTENSIONS: [&str; 4] = ["json", "toml", "yaml", "yml"];

/// Extensions of templates and public keys. A name with such an extension matches no pattern.
const PUBLIC_EXTENSIONS: [&str; 5] = ["example", "sample", "template", "dist", "pub"];

/// Every protected path. The sandbox hides only credentials that builds do not need.
pub(super) const PATH_RULES: &[PathRule] = {
    use FileToolRule::{Ask, AskOnWrite, Deny};
    use PathPattern::*;
    use SandboxRule::{Hide, HideInUserHome, HideOutsideWorkspace, Inherit};

    &[
        PathRule::new(StateDirectory, Ask, Hide),
        PathRule::new(DefaultConfigFile, Ask, Hide),
        PathRule::new(ActiveConfigFile, Ask, HideOutsideWorkspace),
        PathRule::new(InUserHome(".azure"), Ask, Hide),
        PathRule::new(InUserHome(".docker"), Ask, Hide),
        PathRule::new(InUserHome(".config/gh"), Ask, Hide),
        PathRule::new(InUserHome(".config/gcloud"), Ask, Hide),
        PathRule::new(InUserHome(".claude/.credentials.json"), Ask, Hide),
        PathRule::new(InUserHome(".codex/auth.json"), Ask, Hide),
        PathRule::new(Name(".ssh"), Ask, HideInUserHome),
        PathRule::new(Name(".gnupg"), Ask, HideInUserHome),
        PathRule::new(Name(".aws"), Ask, HideInUserHome),
        PathRule::new(Name(".kube"), Ask, HideInUserHome),
        PathRule::new(Name(".netrc"), Ask, HideInUserHome),
        PathRule::new(Name(".git-credentials"), Ask, HideInUserHome),
        PathRule::new(Name(".pypirc"), Ask, HideInUserHome),
        PathRule::new(Name(".npmrc"), Ask, Inherit),
        PathRule::new(Name(".pgpass"), Ask, Inherit),
        PathRule::new(Prefix(".env."), Ask, Inherit),
        PathRule::new(Extension("env"), Ask, Inherit),
        PathRule::new(Extension("envrc"), Ask, Inherit),
        PathRule::new(Extension("pem"), Ask, Inherit),
        PathRule::new(Extension("key"), Ask, Inherit),
        PathRule::new(Extension("p12"), Ask, Inherit),
        PathRule::new(Extension("pfx"), Ask, Inherit),
        PathRule::new(Extension("jks"), Ask, Inherit),
        PathRule::new(Extension("keystore"), Ask, Inherit),
        PathRule::new(Extension("tfvars"), Ask, Inherit),
        PathRule::new(Extension("tfstate"), Ask, Inherit),
        PathRule::new(Stem("id_rsa"), Ask, Inherit),
        PathRule::new(Stem("id_dsa"), Ask, Inherit),
        PathRule::new(Stem("id_ecdsa"), Ask, Inherit),
        PathRule::new(Stem("id_ed25519"), Ask, Inherit),
        PathRule::new(DataFile("credentials"), Ask, Inherit),
        PathRule::new(DataFile(".credentials"), Ask, Inherit),
        PathRule::new(DataFile("secrets"), Ask, Inherit),
        PathRule::new(Name(".git"), AskOnWrite, Inherit),
        PathRule::new(Absolute("/proc"), Deny, Inherit),
    ]
};

impl PathRule {
    const fn new(pattern: PathPattern, file_tools: FileToolRule, sandbox: SandboxRule) -> Self {
        Self {
            pattern,
            file_tools,
            sandbox,
        }
    }
}

/// Returns true if a file or directory called `name` usually contains secrets.
pub(crate) fn is_secret_name(name: &OsStr) -> bool {
    has_name_rule(name, FileToolRule::Ask)
}

/// Returns true if `name` matches a name pattern whose rule is `file_tool_rule`.
pub(super) fn has_name_rule(name: &OsStr, file_tool_rule: FileToolRule) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    if PUBLIC_EXTENSIONS.contains(&extension) {
        return false;
    }

    let mut rules = PATH_RULES
        .iter()
        .filter(|rule| rule.file_tools == file_tool_rule);
    rules.any(|rule| match rule.pattern {
        PathPattern::Name(expected) => name == expected,
        PathPattern::Prefix(prefix) => name.starts_with(prefix),
        PathPattern::Extension(expected) => extension == expected,
        PathPattern::Stem(expected) => stem == expected,
        PathPattern::DataFile(expected) => {
            stem == expected && DATA_FILE_EXTENSIONS.contains(&extension)
        }
        _ => false,
    })
}

/// Returns the absolute paths that the file tools never access.
pub(super) fn list_denied_paths() -> impl Iterator<Item = &'static str> {
    PATH_RULES
        .iter()
        .filter_map(|rule| match (rule.pattern, rule.file_tools) {
            (PathPattern::Absolute(path), FileToolRule::Deny) => Some(path),
            _ => None,
        })
}
