//! Default settings of the built-in providers.

use crate::codec::{Dialect, MessagesAuth, Wire};

/// The name of the preset for a local Ollama server.
pub(crate) const OLLAMA_PRESET_NAME: &str = "ollama";

/// The default settings of one provider.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Preset {
    /// The provider name, or an empty string for [`Preset::GENERIC`].
    pub name: &'static str,
    /// The base URL of each supported API format, with the preferred format first.
    pub base_urls: &'static [(Wire, &'static str)],
    /// The environment variables that may hold the API key, in order of precedence.
    pub key_variables: &'static [&'static str],
    /// True if the provider has a hosted web search.
    pub has_hosted_search: bool,
    /// The context window, in tokens, that all of the provider's current models support.
    pub context_window: u64,
    /// Pairs of a requested and a reported name that denote the same model, although the names do
    /// not match.
    pub aliases: &'static [(&'static str, &'static str)],
    /// The provider's deviations from the standard API formats.
    pub dialect: Dialect,
}

impl Preset {
    /// The settings of a provider that has no preset.
    pub const GENERIC: Self = Self {
        dialect: Dialect {
            messages_auth: MessagesAuth::Both,
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    };

    /// Returns the preset called `name`, or [`Preset::GENERIC`] if there is none.
    pub fn from_name(name: &str) -> &'static Self {
        PRESETS
            .iter()
            .find(|preset| preset.name == name)
            .unwrap_or(&Self::GENERIC)
    }

    /// True for [`Preset::GENERIC`].
    pub fn is_generic(&self) -> bool {
        self.name.is_empty()
    }
}

/// Returns the names of the built-in providers.
pub(crate) fn list_preset_names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.name)
}

/// Returns the environment variables that hold the API keys of the built-in providers.
pub(crate) fn list_preset_key_variables() -> impl Iterator<Item = &'static str> {
    PRESETS
        .iter()
        .flat_map(|preset| preset.key_variables)
        .copied()
}

const DEFAULT_PRESET: Preset = Preset {
    name: "",
    base_urls: &[],
    key_variables: &[],
    has_hosted_search: false,
    context_window: 128_000,
    aliases: &[],
    dialect: Dialect::STANDARD,
};

const BEARER_DIALECT: Dialect = Dialect {
    messages_auth: MessagesAuth::Bearer,
    ..Dialect::STANDARD
};

const PRESETS: &[Preset] = &[
    Preset {
        name: "openai",
        base_urls: &[
            (Wire::Responses, "https://api.openai.com/v1"),
            (Wire::Chat, "https://api.openai.com/v1"),
        ],
        key_variables: &["OPENAI_API_KEY"],
        has_hosted_search: true,
        context_window: 256_000,
        aliases: &[("gpt-5.6", "gpt-5.6-sol")],
        dialect: Dialect {
            output_limit_field: "max_completion_tokens",
            accepts_cache_key: true,
            ..Dialect::STANDARD
        },
    },
    Preset {
        name: "anthropic",
        base_urls: &[(Wire::Messages, "https://api.anthropic.com")],
        key_variables: &["ANTHROPIC_API_KEY"],
        has_hosted_search: true,
        context_window: 200_000,
        dialect: Dialect {
            reasoning_binds_history: true,
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "deepseek",
        base_urls: &[
            (Wire::Chat, "https://api.deepseek.com"),
            (Wire::Responses, "https://api.deepseek.com"),
            (Wire::Messages, "https://api.deepseek.com/anthropic"),
        ],
        key_variables: &["DEEPSEEK_API_KEY"],
        aliases: &[
            ("deepseek-chat", "deepseek-v4-flash"),
            ("deepseek-reasoner", "deepseek-v4-flash"),
        ],
        dialect: Dialect {
            requires_reasoning_content: true,
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "qwen",
        base_urls: &[
            (
                Wire::Chat,
                "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            ),
            (
                Wire::Responses,
                "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
            ),
            (
                Wire::Messages,
                "https://dashscope-intl.aliyuncs.com/apps/anthropic",
            ),
        ],
        key_variables: &["DASHSCOPE_API_KEY"],
        dialect: Dialect {
            quota_is_rate_limit: true,
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "kimi",
        base_urls: &[
            (Wire::Chat, "https://api.moonshot.ai/v1"),
            (Wire::Responses, "https://api.moonshot.ai/v1"),
            (Wire::Messages, "https://api.moonshot.ai/anthropic"),
        ],
        key_variables: &["MOONSHOT_API_KEY"],
        context_window: 256_000,
        dialect: Dialect {
            output_limit_field: "max_completion_tokens",
            requires_reasoning_content: true,
            ..BEARER_DIALECT
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "glm",
        base_urls: &[
            (Wire::Chat, "https://api.z.ai/api/paas/v4"),
            (Wire::Messages, "https://api.z.ai/api/anthropic"),
        ],
        key_variables: &["ZAI_API_KEY", "ZHIPU_API_KEY"],
        dialect: BEARER_DIALECT,
        ..DEFAULT_PRESET
    },
    Preset {
        name: "xai",
        base_urls: &[
            (Wire::Responses, "https://api.x.ai/v1"),
            (Wire::Chat, "https://api.x.ai/v1"),
        ],
        key_variables: &["XAI_API_KEY"],
        has_hosted_search: true,
        context_window: 256_000,
        aliases: &[
            ("grok-4-fast", "grok-4-fast-reasoning"),
            ("grok-3-mini", "grok-3-mini-high"),
            ("grok-3-fast", "grok-3"),
            ("grok-3-fast-latest", "grok-3"),
            ("grok-3-mini-fast", "grok-3-mini"),
            ("grok-3-mini-fast-latest", "grok-3-mini"),
        ],
        dialect: Dialect {
            reports_cost: true,
            supports_x_search: true,
            ..Dialect::STANDARD
        },
    },
    Preset {
        name: "minimax",
        base_urls: &[
            (Wire::Messages, "https://api.minimax.io/anthropic"),
            (Wire::Chat, "https://api.minimax.io/v1"),
            (Wire::Responses, "https://api.minimax.io/v1"),
        ],
        key_variables: &["MINIMAX_API_KEY"],
        dialect: Dialect {
            output_limit_field: "max_completion_tokens",
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "openrouter",
        base_urls: &[
            (Wire::Chat, "https://openrouter.ai/api/v1"),
            (Wire::Responses, "https://openrouter.ai/api/v1"),
            (Wire::Messages, "https://openrouter.ai/api"),
        ],
        key_variables: &["OPENROUTER_API_KEY"],
        has_hosted_search: true,
        aliases: &[
            ("x-ai/grok-3-beta", "x-ai/grok-3"),
            ("x-ai/grok-3-mini-beta", "x-ai/grok-3-mini"),
            (
                "google/gemini-2.5-pro-preview-06-05",
                "google/gemini-2.5-pro",
            ),
            ("mistralai/devstral-small-2507", "mistralai/devstral-small"),
            ("qwen/qwen3-235b-a22b-07-25", "qwen/qwen3-235b-a22b-2507"),
        ],
        dialect: Dialect {
            reports_cost: true,
            is_openrouter: true,
            ..BEARER_DIALECT
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "groq",
        base_urls: &[
            (Wire::Chat, "https://api.groq.com/openai/v1"),
            (Wire::Responses, "https://api.groq.com/openai/v1"),
        ],
        key_variables: &["GROQ_API_KEY"],
        aliases: &[("compound-beta", "groq/compound")],
        ..DEFAULT_PRESET
    },
    Preset {
        name: "mistral",
        base_urls: &[(Wire::Chat, "https://api.mistral.ai/v1")],
        key_variables: &["MISTRAL_API_KEY"],
        dialect: Dialect {
            accepts_stream_options: false,
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "gemini",
        base_urls: &[(
            Wire::Chat,
            "https://generativelanguage.googleapis.com/v1beta/openai",
        )],
        key_variables: &["GEMINI_API_KEY"],
        context_window: 1_000_000,
        dialect: Dialect {
            requires_thought_signature: true,
            ..Dialect::STANDARD
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: OLLAMA_PRESET_NAME,
        base_urls: &[
            (Wire::Chat, "http://localhost:11434/v1"),
            (Wire::Responses, "http://localhost:11434/v1"),
            (Wire::Messages, "http://localhost:11434"),
        ],
        context_window: 32_000,
        dialect: BEARER_DIALECT,
        ..DEFAULT_PRESET
    },
    Preset {
        name: "ollama-cloud",
        base_urls: &[
            (Wire::Chat, "https://ollama.com/v1"),
            (Wire::Responses, "https://ollama.com/v1"),
            (Wire::Messages, "https://ollama.com"),
        ],
        key_variables: &["OLLAMA_API_KEY"],
        dialect: BEARER_DIALECT,
        ..DEFAULT_PRESET
    },
    Preset {
        name: "llamacpp",
        base_urls: &[
            (Wire::Chat, "http://localhost:8080/v1"),
            (Wire::Responses, "http://localhost:8080/v1"),
            (Wire::Messages, "http://localhost:8080"),
        ],
        key_variables: &["LLAMA_API_KEY"],
        dialect: Dialect {
            reports_file_paths: true,
            ..BEARER_DIALECT
        },
        ..DEFAULT_PRESET
    },
    Preset {
        name: "vllm",
        base_urls: &[
            (Wire::Chat, "http://localhost:8000/v1"),
            (Wire::Responses, "http://localhost:8000/v1"),
            (Wire::Messages, "http://localhost:8000"),
        ],
        key_variables: &["VLLM_API_KEY"],
        dialect: BEARER_DIALECT,
        ..DEFAULT_PRESET
    },
];
