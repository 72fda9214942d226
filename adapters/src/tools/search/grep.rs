//! The `grep` tool.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use depute_actors::{Access, Action, Tool, ToolCall, ToolSpec};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use ignore::DirEntry;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::arguments::{SearchArguments, plan_search};
use super::walk::{FileWalker, MAX_RESULT_COUNT};
use crate::secrets::KeyRedactor;
use crate::tools::files::state::FileToolState;
use crate::tools::support::build_object_schema;

pub(in crate::tools) const GREP_TOOL_NAME: &str = "grep";

const MAX_DISPLAYED_LINE_BYTES: usize = 400;
const MAX_SEARCHED_LINE_BYTES: usize = 64 << 20;

pub(in crate::tools) struct GrepTool {
    state: Arc<FileToolState>,
}

impl GrepTool {
    pub fn new(state: Arc<FileToolState>) -> Self {
        Self { state }
    }
}

#[async_trait]
impl Tool for GrepTool {
    fn spec(&self) -> ToolSpec {
        let description =
            "Finds lines, as path:line:text. Skips binary, secret and git-ignored files.";
        let properties = json!({
            "pattern": {"type": "string", "description": "Regular expression"},
            "path": {"type": "string", "description": "Directory or file to search"},
            "glob": {"type": "string", "description": "Only files like this, such as *.rs"},
            "ignore_case": {"type": "boolean"},
        });
        let parameters = build_object_schema(properties, &["pattern"]);
        ToolSpec::new(GREP_TOOL_NAME, description, parameters, Access::Read)
    }

    async fn plan(&self, call: &ToolCall) -> Result<Action, String> {
        plan_search(&self.state, call, GREP_TOOL_NAME)
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let arguments: SearchArguments = call.parse()?;
        let matcher = build_matcher(&arguments)?;
        let glob = arguments.glob.as_deref().filter(|glob| !glob.is_empty());

        let mut walker = FileWalker::new(&self.state, call, arguments.get_path(), glob)?;
        walker.skips_secret_names = true;

        let line_matcher = LineMatcher {
            matcher,
            redactor: self.state.context.redactor.clone(),
            cancellation: walker.cancellation.clone(),
        };
        let create_visitor = move || {
            let line_matcher = line_matcher.clone();
            let mut searcher = build_searcher();
            move |entry: &DirEntry, display_path: &Path| {
                line_matcher.search_file(&mut searcher, entry, display_path)
            }
        };
        walker.collect_results(create_visitor).await
    }
}

fn build_matcher(arguments: &SearchArguments) -> Result<RegexMatcher, String> {
    RegexMatcherBuilder::new()
        .case_insensitive(arguments.ignore_case.unwrap_or(false))
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&arguments.pattern)
        .map_err(|error| {
            let pattern = &arguments.pattern;
            format!("`pattern` is not a valid regular expression, got `{pattern}`: {error}")
        })
}

fn build_searcher() -> Searcher {
    SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_SEARCHED_LINE_BYTES))
        .build()
}

/// Finds and formats matching lines. Each thread has its own clone.
#[derive(Clone)]
struct LineMatcher {
    matcher: RegexMatcher,
    redactor: KeyRedactor,
    cancellation: CancellationToken,
}

impl LineMatcher {
    /// Returns the matching lines of `entry` as `path:line:text`.
    fn search_file(
        &self,
        searcher: &mut Searcher,
        entry: &DirEntry,
        display_path: &Path,
    ) -> Vec<String> {
        let mut results = Vec::new();
        if !entry
            .file_type()
            .is_some_and(|file_type| file_type.is_file())
        {
            return results;
        }

        let display_path = display_path.display();
        let sink = sinks::Lossy(|line_number, line| {
            let text = self.format_line(line);
            results.push(format!("{display_path}:{line_number}:{text}"));

            let should_continue =
                results.len() <= MAX_RESULT_COUNT && !self.cancellation.is_cancelled();
            Ok(should_continue)
        });

        if let Err(error) = searcher.search_path(&self.matcher, entry.path(), sink) {
            results.push(format!("[{display_path} was not searched: {error}]"));
        }
        results
    }

    /// Truncates `line` to [`MAX_DISPLAYED_LINE_BYTES`] around its first match.
    fn format_line(&self, line: &str) -> String {
        // Redaction must come first, because a truncated key would not be recognized.
        let line = line.trim_end_matches(['\r', '\n']).to_owned();
        let line = self.redactor.redact_keys(line);
        if line.len() <= MAX_DISPLAYED_LINE_BYTES {
            return line;
        }

        let match_start = match self.matcher.find(line.as_bytes()) {
            Ok(Some(first_match)) => first_match.start(),
            _ => 0,
        };
        let start =
            line.floor_char_boundary(match_start.saturating_sub(MAX_DISPLAYED_LINE_BYTES / 2));
        let end = line.floor_char_boundary(start + MAX_DISPLAYED_LINE_BYTES);

        let ellipsis = if start > 0 { "…" } else { "" };
        format!("{ellipsis}{} [line truncated]", &line[start..end])
    }
}
