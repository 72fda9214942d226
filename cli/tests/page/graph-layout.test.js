import assert from "node:assert/strict";
import { test } from "node:test";
import { NODE_HEIGHT, NODE_WIDTH, computeLayout } from "../../assets/scripts/views/graph-layout.js";

const GRAPH_COUNT = 200;

/** Returns a Lehmer generator of integers from 0 to `limit - 1`. */
function createRandomGenerator(seed) {
  let state = seed;

  return (limit) => {
    state = (state * 48271) % 2147483647;
    return state % limit;
  };
}

/** Returns a random DAG of 1 to 25 runs, as upstream ids by run id. Dependents come first. */
function generateGraph(generateInteger) {
  const runCount = 1 + generateInteger(25);
  const entries = [];

  for (let index = 0; index < runCount; index++) {
    const edgeCount = index === 0 ? 0 : generateInteger(4);
    const upstreamIds = Array.from({ length: edgeCount }, () => `run${generateInteger(index)}`);
    entries.push([`run${index}`, [...new Set(upstreamIds)]]);
  }

  return new Map(entries.toReversed());
}

function isOverlapping(left, right) {
  return Math.abs(left.x - right.x) < NODE_WIDTH && Math.abs(left.y - right.y) < NODE_HEIGHT;
}

test("computeLayout positions each run without overlap, to the right of its upstream runs", () => {
  const generateInteger = createRandomGenerator(7);

  for (let iteration = 0; iteration < GRAPH_COUNT; iteration++) {
    const upstreamIds = generateGraph(generateInteger);
    const { nodes, edges, width, height } = computeLayout(upstreamIds, 900);
    assert.equal(nodes.length, upstreamIds.size);

    for (const node of nodes) {
      assert(node.x + NODE_WIDTH < width);
      assert(node.y + NODE_HEIGHT < height);

      const overlappingNodes = nodes.filter((candidate) => isOverlapping(candidate, node));
      assert.deepEqual(overlappingNodes, [node]);

      const sourceIds = edges.filter(({ to }) => to === node).map(({ sourceId }) => sourceId);
      assert.deepEqual(sourceIds.toSorted(), upstreamIds.get(node.id).toSorted());
    }

    for (const { from, to } of edges) {
      assert.equal(to.column, from.column + 1);
      assert(from.x + NODE_WIDTH < to.x);
    }
  }
});
