//! Static descriptions of the external programs that depute can use as runtimes.

use crate::codec::Wire;

/// An external program that implements a runtime.
#[derive(Debug, PartialEq, Eq)]
pub struct Program {
    /// The runtime name, as used in tasks and under `[runtimes]`.
    pub runtime: &'static str,
    /// The default command, which `[runtimes.NAME]` may override.
    pub command: &'static str,
    /// The npm package that installs the program.
    pub package: &'static str,
    /// The version that depute is tested with.
    pub tested_version: &'static str,
    /// The provider name of routes that use the program's own login.
    pub account: &'static str,
    /// The API format that a provider must support, if the gateway cannot translate for this
    /// program.
    pub(crate) required_api_format: Option<Wire>,
}

impl Program {
    /// Claude Code.
    pub const CLAUDE_CODE: &Self = &Self {
        runtime: "claude-code",
        command: "claude",
        package: "@anthropic-ai/claude-code",
        tested_version: "2.1.361",
        account: "claude-account",
        required_api_format: Some(Wire::Messages),
    };

    /// Codex.
    pub const CODEX: &Self = &Self {
        runtime: "codex",
        command: "codex",
        package: "@openai/codex",
        tested_version: "0.182.0",
        account: "codex-account",
        required_api_format: None,
    };

    /// All external programs.
    pub const ALL: [&Self; 2] = [Self::CLAUDE_CODE, Self::CODEX];
}
