// Layered layout of the dependency graph. Columns run from left to right, and each run is to the
// right of all its upstream runs. All dimensions are in pixels.

import { appendValue } from "../lib/multimap.js";

export const NODE_WIDTH = 208;
export const NODE_HEIGHT = 72;

const DUMMY_NODE_HEIGHT = 8;
const COLUMN_GAP = 52;
const ROW_GAP = 16;
const MARGIN = 28;

/** Above this dummy node count, multi-column edges are drawn directly, behind the nodes. */
const MAX_DUMMY_NODES = 2000;

/** Maximum height for vertical centring, which keeps short columns within the viewport. */
const MAX_CENTERING_HEIGHT = 560;

/**
 * A run, or a dummy node, which reserves space for an edge that passes through a column.
 * @typedef {object} LayoutNode
 * @property {string} id The run id, or an empty string for a dummy node.
 * @property {number} column
 * @property {number} x
 * @property {number} y
 * @property {number} height
 * @property {LayoutNode[]} predecessors
 */

/**
 * A segment of a dependency edge. `sourceId` is the id of the run at which the whole edge starts.
 * @typedef {{ from: LayoutNode, to: LayoutNode, sourceId: string }} LayoutEdge
 */

/**
 * @param {string} id
 * @param {number} column
 * @param {LayoutNode[]} predecessors
 * @returns {LayoutNode}
 */
function createNode(id, column, predecessors) {
  return { id, column, predecessors, x: 0, y: 0, height: id ? NODE_HEIGHT : DUMMY_NODE_HEIGHT };
}

/** @param {LayoutNode} node */
export const getCenterY = (node) => node.y + node.height / 2;

/**
 * Assigns each node the column to the right of its rightmost predecessor. Returns the nodes that
 * have edges in topological order, and the isolated nodes separately.
 * @param {Map<string, string[]>} upstreamIds
 */
function assignColumns(upstreamIds) {
  /** @type {Map<string, LayoutNode[]>} */
  const successors = new Map();
  const sortedNodes = [];

  for (const [id, predecessorIds] of upstreamIds) {
    const node = createNode(id, 0, []);
    for (const predecessorId of predecessorIds) appendValue(successors, predecessorId, node);
    if (predecessorIds.length === 0) sortedNodes.push(node);
  }

  // Kahn's algorithm. The loop also visits the nodes that it appends.
  for (const node of sortedNodes) {
    for (const successor of successors.get(node.id) ?? []) {
      successor.column = Math.max(successor.column, node.column + 1);
      successor.predecessors.push(node);

      if (successor.predecessors.length === upstreamIds.get(successor.id)?.length) {
        sortedNodes.push(successor);
      }
    }
  }

  const hasEdges = (/** @type {LayoutNode} */ node) => node.column > 0 || successors.has(node.id);
  return {
    connectedNodes: sortedNodes.filter(hasEdges),
    isolatedNodes: sortedNodes.filter((node) => !hasEdges(node)),
  };
}

/**
 * Creates the edges, with a dummy node in each column that an edge passes through. Edges from the
 * same source share dummy nodes. Replaces each predecessor with the last node on its edge.
 * @param {LayoutNode[]} nodes
 */
function routeEdges(nodes) {
  /** @type {Map<string, LayoutNode>} */
  const dummyNodes = new Map();
  /** @type {LayoutEdge[]} */
  const edges = [];

  /**
   * @param {LayoutNode} source
   * @param {LayoutNode} target
   */
  function routeEdge(source, target) {
    let previousNode = source;

    for (let column = source.column + 1; column < target.column; column++) {
      if (dummyNodes.size >= MAX_DUMMY_NODES) break;

      const key = `${source.id} ${column}`;
      let dummyNode = dummyNodes.get(key);
      if (!dummyNode) {
        dummyNode = createNode("", column, [previousNode]);
        dummyNodes.set(key, dummyNode);
        edges.push({ from: previousNode, to: dummyNode, sourceId: source.id });
      }
      previousNode = dummyNode;
    }

    edges.push({ from: previousNode, to: target, sourceId: source.id });
    return previousNode;
  }

  for (const node of nodes) {
    node.predecessors = node.predecessors.map((predecessor) => routeEdge(predecessor, node));
  }

  return { dummyNodes: [...dummyNodes.values()], edges };
}

/**
 * Returns the mean vertical position of the predecessors of `node`, or 0 if it has none.
 * @param {LayoutNode} node
 */
function computeBarycenter({ predecessors }) {
  const totalY = predecessors.reduce((sum, predecessor) => sum + getCenterY(predecessor), 0);
  return totalY / (predecessors.length || 1);
}

/**
 * Positions `nodes`, sorting each column by barycenter to reduce edge crossings. Returns the height
 * of the tallest column.
 * @param {LayoutNode[]} nodes
 */
function positionColumns(nodes) {
  /** @type {LayoutNode[][]} */
  const columns = [];
  for (const node of nodes) {
    columns[node.column] ??= [];
    columns[node.column].push(node);
  }

  const columnHeights = columns.map((column) =>
    column.reduce((sum, node) => sum + node.height + ROW_GAP, 0),
  );
  const maxHeight = columnHeights.reduce((maximum, height) => Math.max(maximum, height), 0);
  const centeringHeight = Math.min(maxHeight, MAX_CENTERING_HEIGHT);

  for (const [columnIndex, column] of columns.entries()) {
    // `y` holds the sort key until the final position is assigned.
    for (const node of column) node.y = computeBarycenter(node);
    column.sort((left, right) => left.y - right.y);

    let y = MARGIN + Math.max(0, centeringHeight - columnHeights[columnIndex]) / 2;
    for (const node of column) {
      node.x = MARGIN + columnIndex * (NODE_WIDTH + COLUMN_GAP);
      node.y = y;
      y += node.height + ROW_GAP;
    }
  }

  return maxHeight;
}

/**
 * Positions `nodes` in rows that start at `top` and fit within `availableWidth`.
 * @param {LayoutNode[]} nodes
 * @param {number} top
 * @param {number} availableWidth
 */
function positionGrid(nodes, top, availableWidth) {
  const cellWidth = NODE_WIDTH + ROW_GAP;
  const nodesPerRow = Math.max(1, Math.floor((availableWidth - 2 * MARGIN + ROW_GAP) / cellWidth));

  for (const [index, node] of nodes.entries()) {
    node.x = MARGIN + (index % nodesPerRow) * cellWidth;
    node.y = top + Math.floor(index / nodesPerRow) * (NODE_HEIGHT + ROW_GAP);
  }
}

/**
 * @param {Map<string, string[]>} upstreamIds Maps each run id to the ids of its upstream runs.
 * @param {number} availableWidth The width of the grid of isolated runs, below the other runs.
 */
export function computeLayout(upstreamIds, availableWidth) {
  const { connectedNodes, isolatedNodes } = assignColumns(upstreamIds);
  const { dummyNodes, edges } = routeEdges(connectedNodes);

  const columnsHeight = positionColumns([...connectedNodes, ...dummyNodes]);
  const gridTop = MARGIN + columnsHeight + (connectedNodes.length > 0 ? MARGIN : 0);
  positionGrid(isolatedNodes, gridTop, availableWidth);

  const nodes = [...connectedNodes, ...isolatedNodes];
  const width = nodes.reduce((maximum, node) => Math.max(maximum, node.x + NODE_WIDTH + MARGIN), 0);
  const height = [...nodes, ...dummyNodes].reduce(
    (maximum, node) => Math.max(maximum, node.y + node.height + MARGIN),
    0,
  );

  return { nodes, edges, width, height };
}
