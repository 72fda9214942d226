//! A tool that forwards its calls to an MCP server.

use std::sync::Arc;

use async_trait::async_trait;
use depute_actors::{Finding, Source, Tool, ToolCall, ToolSpec, Trust};
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};

use super::server::McpServer;

pub(super) struct McpTool {
    pub server: Arc<McpServer>,
    /// The tool's name on the server.
    pub remote_name: String,
    pub spec: ToolSpec,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, call: &ToolCall) -> Result<String, String> {
        let arguments = call.parse::<Option<_>>()?.unwrap_or_default();
        let request =
            CallToolRequestParams::new(self.remote_name.clone()).with_arguments(arguments);

        let result = self.server.call_tool(request).await?;
        if result.is_error == Some(true) {
            return Err(format_result(&result));
        }

        call.child.found(Finding::Source(Source {
            uri: format!("mcp://{}/{}", self.server.name, self.remote_name),
            title: None,
            trust: Trust::External,
        }));
        Ok(format_result(&result))
    }
}

fn format_result(result: &CallToolResult) -> String {
    match (result.content.as_slice(), &result.structured_content) {
        ([], Some(value)) => value.to_string(),
        ([], None) => "[No output]".to_owned(),
        (blocks, _) => {
            let texts: Vec<String> = blocks.iter().map(format_content_block).collect();
            texts.join("\n")
        }
    }
}

fn format_content_block(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(content) => content.text.clone(),
        ContentBlock::ResourceLink(link) => format!("[Resource {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded)
            if let ResourceContents::TextResourceContents { text, .. } = &embedded.resource =>
        {
            text.clone()
        }
        _ => "[Non-text content was omitted]".to_owned(),
    }
}
