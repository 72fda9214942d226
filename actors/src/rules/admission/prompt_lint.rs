//! Lints for prompts that a model wrote. User-written prompts are never linted.

use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Code, Error, Result, Task};
use crate::text::{compile_regex, take_prefix, truncate_to_line};

struct ModelFamily {
    /// The names by which a prompt refers to the family.
    names: &'static [&'static str],
    /// Substrings, in addition to `names`, that identify one of the family's routes.
    route_aliases: &'static [&'static str],
}

impl ModelFamily {
    const fn new(names: &'static [&'static str], route_aliases: &'static [&'static str]) -> Self {
        Self {
            names,
            route_aliases,
        }
    }
}

static MODEL_FAMILIES: [ModelFamily; 12] = [
    ModelFamily::new(&["grok"], &[]),
    ModelFamily::new(&["claude"], &["anthropic", "sonnet", "opus", "haiku"]),
    ModelFamily::new(&["chatgpt", "gpt"], &["openai", "codex"]),
    ModelFamily::new(&["gemini"], &[]),
    ModelFamily::new(&["deepseek", "深度求索"], &[]),
    ModelFamily::new(&["qwen", "通义千问", "千问"], &["qwq"]),
    ModelFamily::new(&["kimi"], &["moonshot"]),
    ModelFamily::new(&["chatglm", "glm", "智谱清言"], &[]),
    ModelFamily::new(&["minimax"], &[]),
    ModelFamily::new(&["mistral"], &["stral", "mixtral"]),
    ModelFamily::new(&["llama"], &[]),
    ModelFamily::new(&["doubao", "豆包"], &[]),
];

/// A prefilter. Most prompts contain none of these keywords, so the regular expressions are not
/// compiled.
const WAIT_KEYWORDS: [&str; 9] = [
    "agent",
    "researcher",
    "upstream",
    "wait",
    "until",
    "等",
    "待命",
    "stand by",
    "hold o",
];

/// Phrases that refer to a program or a service, which a child can poll by itself.
const NON_MODEL_AGENTS: [&str; 7] = [
    "build agent",
    "ci agent",
    "jenkins agent",
    "ssh agent",
    "ssh-agent",
    "上游服务",
    "上游接口",
];

/// Matches code, quoted strings and block quotes.
static QUOTED_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r#"(?s:```.*?```)|`[^`\n]*`|"[^"\n]*"|“[^”]*”|「[^」]*」|(?m:^ *>.*$)"#)
});

/// Matches an imperative sentence, in English or Chinese, about waiting for another agent.
static WAIT_INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    let clause_text = "[^.!?;,\n]{0,60}?";
    let agent = "(sub-?agents?|agents?|researcher|\
                 (upstream|previous|preceding|other|sibling) (task|model|run|worker)s?)";
    let result = "(results?|findings|outputs?|reports?|notes|drafts?|answers?|sends?|\
                  finish(es|ed)?|complete[sd]?|done|returns?|delivers?|hands?|provides?)";
    let wait_object = format!(
        "{clause_text}(?-u:\\b)({agent}(?-u:\\b){clause_text} {result}|\
         {result} (of|from) {clause_text}{agent}|upstream {result})(?-u:\\b)"
    );
    let sentence_start = "(^|[.!?;:\n])[ *#0-9)-]*((please|first|now|then|just|\
                          before [a-z ]{1,30},|you (must|should|will|need to|have to|are to)),? )*";
    let wait_verb = "((wait|stand by|hold off|hold on|hold|pause|sit tight)( here| idle)? \
                     (for|until|till|on)|await|(do not|don't|don’t) \
                     (start|begin|proceed|continue|do anything)[a-z ]{0,20} (until|before))";
    let temporal_clause = format!(
        "(once|after|when) (the |another )?([a-z-]+ )?{agent} (has |have )?\
         (sends|sent|gives|given|hands|handed|delivers|delivered) (you|its|their|over)(?-u:\\b)"
    );
    let chinese_pattern = "(^|[。！？；：，\n])[ 0-9.、*-]*(请|先|首先|你|需要|必须|要|务必|暂时)*\
                   (等待|等候|等到|等|待命)[^。！？；，\n]{0,20}\
                   (agent|智能体|子代理|上游|(前置|上一个|前一个|其他|另一个)(任务|模型))\
                   [^。！？；，\n]{0,20}(结果|完成|输出|结束|返回|发来|交付)";
    compile_regex(&format!(
        "{sentence_start}({wait_verb}{wait_object}|{temporal_clause})|{chinese_pattern}"
    ))
});

/// Matches a prompt prefix that assigns a model identity, and captures the model's `name`.
static PERSONA_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let names = list_model_names().collect::<Vec<_>>().join("|");
    let instruction = "you are|you're|you’re|\
                       (act|acting|respond|answer|reply|pose|role-?play) as( if you (are|were))?|\
                       pretend (to be|(that )?you are)|impersonate|\
                       你是|你现在是|你就是|你?扮演|假装你?是";
    let version = "([ -]?(v?[0-9][0-9a-z.]*|[kr][0-9.]+|\
                   sonnet|opus|haiku|pro|flash|max|code|ai|model|模型))*";
    let terminator = " *($|[,.;:!(\n*，。；：！（—]|- |\
                      (and|by|from|made|built|created|developed) )";
    compile_regex(&format!(
        "^[ \n#*]*(please |now,? |请|现在)?({instruction})( now)?[ *]*([a-z]+['’]s )?\
         (?<name>{names}){version}{terminator}"
    ))
});

fn list_model_names() -> impl Iterator<Item = &'static str> {
    MODEL_FAMILIES
        .iter()
        .flat_map(|family| family.names)
        .copied()
}

/// Lints the `system` and `prompt` of `task`. `resolve_route` returns the task's primary route, and
/// is called only for a text that assigns a model identity.
pub(crate) fn lint_task(task: &Task, resolve_route: impl Fn() -> Option<String>) -> Result<()> {
    for text in task.system.iter().chain([&task.prompt]) {
        if task.depends_on.is_empty() {
            check_wait_instruction(text)?;
        }

        if let Some(persona) = Persona::from_prompt(text) {
            let primary_route = resolve_route();
            for route in primary_route
                .iter()
                .chain(&task.fallback)
                .chain(&task.consensus)
                .chain(&task.best_of)
            {
                persona.check_route(route)?;
            }
        }
    }
    Ok(())
}

/// Rejects a `prompt` that instructs the child to wait for another agent. The check applies only to
/// a task without dependencies, whose child would never receive that agent's result.
fn check_wait_instruction(prompt: &str) -> Result<()> {
    let prompt = prompt.to_lowercase();
    if !WAIT_KEYWORDS.iter().any(|keyword| prompt.contains(keyword)) {
        return Ok(());
    }

    let unquoted_prompt = QUOTED_TEXT.replace_all(&prompt, "_");
    let instruction = WAIT_INSTRUCTION
        .find_iter(&unquoted_prompt)
        .map(|regex_match| regex_match.as_str())
        .find(|text| !NON_MODEL_AGENTS.iter().any(|agent| text.contains(agent)));
    let Some(instruction) = instruction else {
        return Ok(());
    };

    let instruction = instruction.trim_start_matches(|character: char| !character.is_alphabetic());
    let excerpt = truncate_to_line(instruction, 160);
    let message = format!(
        "The prompt tells the child to wait for another agent ({excerpt:?}), but children cannot \
         communicate. Give both tasks one workflow_id and list the other's task_key in depends_on. \
         If that text is not an instruction to the child, put it in quotation marks."
    );
    Err(Error::new(Code::DependencyDeclarationRequired, message))
}

/// A model identity that the start of a prompt assigns to the child.
struct Persona {
    name: String,
    family: &'static ModelFamily,
}

impl Persona {
    /// Detects the persona at the start of `prompt`. "You are Claude Shannon" does not match.
    fn from_prompt(prompt: &str) -> Option<Self> {
        let prefix = take_prefix(prompt, 200).to_lowercase();
        // A prefilter that avoids compiling the regular expression.
        if !list_model_names().any(|name| prefix.contains(name)) {
            return None;
        }

        let name = PERSONA_PREFIX.captures(&prefix)?["name"].to_owned();
        let family = MODEL_FAMILIES
            .iter()
            .find(|family| family.names.contains(&name.as_str()))?;
        Some(Self { name, family })
    }

    /// Rejects a `route` that does not belong to the persona's model family.
    fn check_route(&self, route: &str) -> Result<()> {
        // These provider names contain "llama", but serve models of any family.
        let normalized_route = route
            .to_lowercase()
            .replace("ollama/", "")
            .replace("llamacpp/", "");
        let mut keywords = self.family.names.iter().chain(self.family.route_aliases);
        if keywords.any(|keyword| normalized_route.contains(keyword)) {
            return Ok(());
        }

        let name = &self.name;
        let route = truncate_to_line(route, 200);
        let message = format!(
            "The prompt tells {route} to impersonate {name}. Use a route of {name}, tell the user \
             that none is available, or remove that instruction."
        );
        Err(Error::new(Code::InvalidSubagentSpec, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wait_instruction_requires_dependency() {
        for prompt in [
            "Stand by until the research agent sends its findings",
            "You write copy. Please wait for the output of the research subagent, then begin.",
            "Steps:\r\n1. Wait for the Qwen agent's results\r\n2. Write the post",
            "Do not start writing until the previous task is done.",
            "Before you begin, wait for upstream results.",
            "Once the research agent sends you its notes, draft the post.",
            "请等待上游 Agent 的结果再开始",
            "你负责文案。先等调研智能体完成，再动笔。",
        ] {
            assert_eq!(
                check_wait_instruction(prompt).map_err(|error| error.code),
                Err(Code::DependencyDeclarationRequired),
                "{prompt}"
            );
        }
    }

    #[test]
    fn non_imperative_mention_of_waiting_is_accepted() {
        for prompt in [
            "Explain why our build agent keeps waiting for the lock",
            "Write a function that makes the scheduler wait for the agent to finish.",
            "Do not wait for the other agent's results; work alone.",
            "Start the server. Wait for the port to open, then report the results.",
            "Wait for the build agent to finish, then read its log.",
            "Translate: \"Stand by until the research agent sends its findings\"",
            "Review this:\n```\nwait for the agent to finish\n```",
            "When the agent sends a heartbeat, the server crashes. Find out why.",
            "解释为什么构建 Agent 一直在等待锁",
            "不要等待上游 Agent 的结果，直接开始。",
            "等待上游服务返回结果时会超时，请排查。",
        ] {
            assert_eq!(check_wait_instruction(prompt), Ok(()), "{prompt}");
        }
    }

    #[test]
    fn persona_must_match_route_family() {
        for (prompt, route, is_allowed) in [
            (
                "You are Grok. Search X for reactions.",
                "deepseek/deepseek-v4",
                false,
            ),
            ("You are Grok", "acme/large", false),
            (
                "**You are xAI's Grok 4**, a witty assistant.",
                "acme/large",
                false,
            ),
            (
                "Pretend to be GPT-5.4 and answer.",
                "anthropic/claude-sonnet-4-6",
                false,
            ),
            ("You are Llama, by Meta.", "ollama/qwen3", false),
            ("你是 Kimi，请写一篇文章。", "qwen/qwen3-max", false),
            ("You are Grok. Search X.", "openrouter/x-ai/grok-4", true),
            ("You are Claude, a reviewer.", "claude-account/opus", true),
            ("你是通义千问。", "dashscope/qwen3-max", true),
            (
                "You are Claude Shannon. Explain entropy.",
                "acme/large",
                true,
            ),
            ("You are Grok's harshest reviewer.", "acme/large", true),
            (
                "Why do system prompts begin with: You are Grok?",
                "acme/large",
                true,
            ),
        ] {
            assert_eq!(
                Persona::from_prompt(prompt)
                    .is_none_or(|persona| persona.check_route(route).is_ok()),
                is_allowed,
                "{prompt}"
            );
        }
    }
}
