//! Conversion of HTML tables to Markdown. htmd's own handler drops row headers and ignores spans,
//! which puts values in the wrong column.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use htmd::element_handler::{Context, Element, ElementHandler, HandlerResult, Handlers};
use htmd::node::Node;

/// The limit on the bytes that repeated and empty cells add to one page.
const MAX_EXPANSION_BYTES: usize = 4 << 20;

/// The estimated memory of one grid cell, excluding its text.
const CELL_OVERHEAD_BYTES: usize = 64;

const MAX_COLUMN_SPAN: usize = 1000;
const EMPTY_CELL: &str = "  |";

/// The text of a row's cells, by column index.
type GridRow = BTreeMap<usize, String>;

/// Converts the tables of one page.
#[derive(Default)]
pub(super) struct TableHandler {
    expansion_bytes: AtomicUsize,
}

impl ElementHandler for TableHandler {
    fn handle(&self, handlers: &dyn Handlers, table: &Element) -> Option<HandlerResult> {
        let rows: Vec<Vec<Node>> = list_child_elements(table.node, &["thead", "tbody", "tfoot"])
            .flat_map(|section| list_child_elements(&section, &["tr"]))
            .map(|row| list_child_elements(&row, &["th", "td"]).collect())
            .collect();
        let mut blocks: Vec<String> = list_child_elements(table.node, &["caption"])
            .map(|caption| convert_content(handlers, &caption))
            .collect();

        // A table that contains tables or code blocks is used for layout, not for data.
        if rows.iter().flatten().any(contains_block_element) {
            let cells = rows.iter().flatten();
            blocks.extend(cells.map(|cell| convert_content(handlers, cell)));
        } else {
            let grid = self.build_grid(handlers, &rows);
            blocks.push(self.format_grid(&grid));
        }

        Some(format!("\n\n{}\n\n", blocks.join("\n\n")).into())
    }
}

impl TableHandler {
    /// Assigns the cells of `rows` to columns. A spanning cell is repeated in every position that
    /// it covers, until the page exceeds [`MAX_EXPANSION_BYTES`].
    fn build_grid(&self, handlers: &dyn Handlers, rows: &[Vec<Node>]) -> Vec<GridRow> {
        let mut grid = vec![GridRow::new(); rows.len()];

        for (first_row, cells) in rows.iter().enumerate() {
            let mut first_column = 0;
            for cell in cells {
                while grid[first_row].contains_key(&first_column) {
                    first_column += 1;
                }

                let text = convert_cell(handlers, cell);
                let column_span = parse_span(cell, "colspan").clamp(1, MAX_COLUMN_SPAN);
                let row_span = parse_span(cell, "rowspan").clamp(1, rows.len() - first_row);
                let positions = (first_row..first_row + row_span).flat_map(|row| {
                    (first_column..first_column + column_span).map(move |column| (row, column))
                });

                for (row, column) in positions {
                    let is_repetition = (row, column) != (first_row, first_column);
                    if is_repetition && !self.try_reserve_bytes(text.len() + CELL_OVERHEAD_BYTES) {
                        break;
                    }
                    grid[row].insert(column, text.clone());
                }
            }
        }
        grid
    }

    /// Formats the non-empty rows of `grid`, with the first row as the header.
    fn format_grid(&self, grid: &[GridRow]) -> String {
        let mut lines = Vec::new();
        for row in grid.iter().filter(|row| !row.is_empty()) {
            let is_header = lines.is_empty();
            lines.push(self.format_row(row));
            if is_header {
                lines.push(format!("|{}", " --- |".repeat(row.len())));
            }
        }
        lines.join("\n")
    }

    fn format_row(&self, row: &GridRow) -> String {
        let mut line = "|".to_owned();
        let mut next_column = 0;

        for (column, text) in row {
            let empty_cell_count = column - next_column;
            if self.try_reserve_bytes(empty_cell_count * EMPTY_CELL.len()) {
                line += &EMPTY_CELL.repeat(empty_cell_count);
            }
            line += &format!(" {text} |");
            next_column = column + 1;
        }
        line
    }

    /// Adds `byte_count` to `expansion_bytes`. Returns false if the total had already
    /// reached [`MAX_EXPANSION_BYTES`].
    fn try_reserve_bytes(&self, byte_count: usize) -> bool {
        self.expansion_bytes
            .fetch_add(byte_count, Ordering::Relaxed)
            < MAX_EXPANSION_BYTES
    }
}

fn convert_content(handlers: &dyn Handlers, node: &Node) -> String {
    let content = handlers.walk_children_content(node, Context::BLOCK);
    content.trim().to_owned()
}

/// Converts `cell` to a single line in which every `|` is escaped exactly once.
fn convert_cell(handlers: &dyn Handlers, cell: &Node) -> String {
    let content = convert_content(handlers, cell);
    let words: Vec<&str> = content.split_whitespace().collect();
    words.join(" ").replace("\\|", "|").replace('|', "\\|")
}

fn parse_span(cell: &Node, attribute: &str) -> usize {
    cell.attr(attribute)
        .and_then(|value| value.trim().parse().ok())
        .unwrap_or(1)
}

fn contains_block_element(cell: &Node) -> bool {
    cell.find(|node| matches!(node.tag_name(), Some("table" | "pre")))
        .is_some()
}

/// Returns the children of `node` that have one of `tags`.
fn list_child_elements<'a>(
    node: &Node<'a>,
    tags: &'static [&str],
) -> impl Iterator<Item = Node<'a>> + use<'a> {
    let children = std::iter::successors(node.first_child(), Node::next_sibling);
    children.filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag)))
}
