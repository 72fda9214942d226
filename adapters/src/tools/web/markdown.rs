//! Conversion of HTML to Markdown, in bounded time and memory for any input.

use std::sync::LazyLock;

use depute_actors::text::compile_regex;
use htmd::HtmlToMarkdown;
use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{NestingDepthLimit, Options};
use regex::Regex;

use super::table::TableHandler;

const MAX_ELEMENT_DEPTH: usize = 128;
const MAX_TITLE_CHARS: usize = 200;

/// Parsing time is quadratic in the nesting depth, and the tag count is the only bound on that
/// depth that is known before parsing.
const MAX_TAG_COUNT: usize = 100_000;

const SKIPPED_TAGS: [&str; 7] = [
    "head",
    "script",
    "style",
    "noscript",
    "template",
    "iframe",
    "annotation",
];

/// The tags that [`convert_special_element`] handles.
const SPECIAL_TAGS: [&str; 8] = ["sup", "sub", "del", "msup", "msub", "mfrac", "msqrt", "svg"];

/// The content of a fetched document.
pub(super) struct Page {
    pub title: Option<String>,
    pub text: String,
}

/// Converts the first [`MAX_TAG_COUNT`] tags of `html` to Markdown.
pub(super) fn convert_html(html: &str) -> Result<Page, String> {
    let end_index = html
        .match_indices('<')
        .nth(MAX_TAG_COUNT)
        .map_or(html.len(), |(index, _)| index);

    let converter = build_converter();
    let format_error = |error| format!("Cannot convert the page to Markdown: {error}.");
    let tree = converter
        .html_to_tree(&replace_formatting_tags(&html[..end_index]))
        .map_err(format_error)?;

    let title = find_title(&tree.root());
    let mut text = converter.convert(&tree).map_err(format_error)?;
    if end_index < html.len() {
        text += &format!("\n[The page was truncated after {MAX_TAG_COUNT} tags.]");
    }
    Ok(Page { title, text })
}

fn build_converter() -> HtmlToMarkdown {
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Omit(MAX_ELEMENT_DEPTH),
        ..Options::default()
    };

    HtmlToMarkdown::builder()
        .options(options)
        .skip_tags(SKIPPED_TAGS.to_vec())
        .add_handler(vec!["table"], TableHandler::default())
        .add_handler(SPECIAL_TAGS.to_vec(), convert_special_element)
        .build()
}

fn find_title(root: &Node) -> Option<String> {
    let title_element = root.find(|node| node.tag_name() == Some("title"))?;
    let text_node = title_element.first_child()?;
    let text = text_node.text()?;

    let words: Vec<&str> = text.split_whitespace().collect();
    Some(words.join(" ").chars().take(MAX_TITLE_CHARS).collect())
}

/// Converts an element that has no Markdown syntax to explicit notation. As plain text, 10³ would
/// become 103, and a struck-out price would be indistinguishable from the current price.
fn convert_special_element(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let wrap_content = |prefix: &str| {
        let content = handlers.walk_children_content(element.node, element.context);
        format!("{prefix}{})", content.trim())
    };

    let text = match element.tag {
        "sup" => wrap_content("^("),
        "sub" => wrap_content("_("),
        "del" => wrap_content("(struck out: "),
        "msqrt" => wrap_content("sqrt("),
        "msup" => join_operands(handlers, element, "^"),
        "msub" => join_operands(handlers, element, "_"),
        "mfrac" => join_operands(handlers, element, "/"),
        _ => element.node.attr("aria-label")?.to_string(),
    };
    Some(text.into())
}

/// Parenthesizes each child element of the MathML `element`, and joins them with `operator`.
fn join_operands(handlers: &dyn Handlers, element: &Element, operator: &str) -> String {
    let operands: Vec<String> =
        std::iter::successors(element.node.first_child(), Node::next_sibling)
            .filter(|node| node.tag_name().is_some())
            .map(|node| handlers.handle(&node, element.context))
            .map(|result| result.map_or_default(|result| result.content))
            .collect();

    format!("({})", operands.join(&format!("){operator}(")))
}

/// Renames formatting tags and removes the attributes of `code`. The HTML parser copies every
/// distinct unclosed formatting tag into each later paragraph, which can allocate gigabytes for
/// a small page.
fn replace_formatting_tags(html: &str) -> String {
    static REPLACEMENTS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        let replacements = [
            (
                r"(?i)<(/?)(?:b|big|em|font|i|nobr|small|strong|tt|u)([\s/>])",
                "<${1}span${2}",
            ),
            (r"(?i)<(/?)(?:s|strike)([\s/>])", "<${1}del${2}"),
            (r"(?i)<code[\s/][^>]*>", "<code>"),
        ];
        replacements.map(|(source, replacement)| (compile_regex(source), replacement))
    });

    let mut html = html.to_owned();
    for (regex, replacement) in REPLACEMENTS.iter() {
        html = regex.replace_all(&html, *replacement).into_owned();
    }
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert_to_text(html: &str) -> String {
        convert_html(html).unwrap().text
    }

    #[test]
    fn conversion_returns_title_and_markdown() {
        let html = "<title>\n Tea &amp; 茶 </title><style>p{}</style><h1>Tea</h1>\
            <script>x()</script><a href='/b'>B</a> <b>is</b> <code class='x'>hot</code>";

        let page = convert_html(html).unwrap();

        assert_eq!(page.title.as_deref(), Some("Tea & 茶"));
        assert_eq!(page.text, "# Tea\n\n[B](/b) is `hot`");
    }

    #[test]
    fn superscript_and_strikethrough_use_explicit_notation() {
        let html = "10<sup>3</sup> units at <DEL class='old'>50</DEL> 20. <s>Supported</s>";
        let expected = "10^(3) units at (struck out: 50) 20. (struck out: Supported)";
        assert_eq!(convert_to_text(html), expected);
    }

    #[test]
    fn mathml_structure_is_preserved() {
        let html = "<math><mfrac><mn>1</mn> <msup><mn>10</mn><mn>3</mn></msup></mfrac></math>";
        assert_eq!(convert_to_text(html), "(1)/((10)^(3))");
    }

    #[test]
    fn table_cells_stay_in_their_columns() {
        let html = "<table><caption>Plans</caption><tr><th>Plan<th>Seats<th>Price<th>Help
        <tr><th scope=row>Free<td><td>0<td rowspan=2><svg aria-label=Yes><path/></svg>
        <tr><th>Pro<td>a|b<tr><th>Firm<td colspan=2><p>Ask</p><p>us</p><td>No</table>";
        let expected_lines = [
            "Plans",
            "",
            "| Plan | Seats | Price | Help |",
            "| --- | --- | --- | --- |",
            "| Free |  | 0 | Yes |",
            "| Pro | a\\|b |  | Yes |",
            "| Firm | Ask us | Ask us | No |",
        ];
        assert_eq!(convert_to_text(html), expected_lines.join("\n"));
    }

    #[test]
    fn layout_table_is_flattened() {
        let html = "<table><td>Menu<td><table><td>a<td>b</table></table>";
        assert_eq!(convert_to_text(html), "Menu\n\n| a | b |\n| --- | --- |");
    }

    #[test]
    fn span_expansion_is_bounded() {
        let rows = "<tr><td colspan=1000 rowspan=9000>text".repeat(9000);
        let text = convert_to_text(&format!("<table>{rows}</table>"));
        assert!(text.len() < 5 << 20);
    }

    #[test]
    fn deep_nesting_is_truncated() {
        let tags = "<span>".repeat(MAX_TAG_COUNT + 1);
        let text = convert_to_text(&format!("top{tags}deep"));
        assert_eq!(text, "top\n[The page was truncated after 100000 tags.]");
    }

    #[test]
    fn unclosed_formatting_tags_are_not_duplicated() {
        let unclosed_tags: String = (0..500).map(|index| format!("<b id={index}>")).collect();
        let paragraphs = "<p>x</p>".repeat(500);
        let text = convert_to_text(&format!("<p>{unclosed_tags}</p>{paragraphs}"));
        assert_eq!(text, ["x"; 500].join("\n\n"));
    }
}
