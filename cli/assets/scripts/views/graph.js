// The Graph view. Only the nodes and edges near the viewport are rendered.

import { renderRunLinks } from "../components/capsule.js";
import { getUrlState } from "../data/navigation.js";
import { getRunId } from "../data/session.js";
import { createElement, createSvgElement, updateAttribute } from "../lib/dom.js";
import { NODE_HEIGHT, NODE_WIDTH, computeLayout, getCenterY } from "./graph-layout.js";

/** @typedef {import("./graph-layout.js").LayoutEdge} LayoutEdge */
/** @typedef {{ left: number, top: number, right: number, bottom: number }} ViewportBounds */

const OVERSCAN_PX = 300;
const MAX_EDGES_PER_CLASS = 600;
const ARROWHEAD_PATH = "m-5-3.5l4 3.5-4 3.5";

/** Lower bound of the scale factor for a graph that is wider than the viewport. */
const MIN_SCALE = 0.72;

/** All edges of one class are drawn as one SVG path. The classes are in paint order. */
const EDGE_CLASSES = ["pending", "satisfied", "selected"];

/**
 * Returns the SVG path data of an edge, or an empty string if the edge is outside `bounds`. The
 * endpoints are clamped vertically to `bounds`, so that the thousands of edges of a fan-in produce
 * only a few distinct paths.
 * @param {LayoutEdge} edge
 * @param {ViewportBounds} bounds
 */
function buildEdgePath({ from, to }, { left, top, right, bottom }) {
  const startX = from.x + NODE_WIDTH;
  const endX = to.x;
  if (endX + NODE_WIDTH < left || startX > right) return "";

  const startY = Math.min(bottom, Math.max(top, getCenterY(from)));
  const endY = Math.min(bottom, Math.max(top, getCenterY(to)));
  if (startY === endY && (startY === top || startY === bottom)) return "";

  const controlX = (startX + endX) / 2;
  const curve = `M${startX} ${startY}C${controlX} ${startY} ${controlX} ${endY} ${endX} ${endY}`;

  // An edge ends in an arrowhead at a run, and continues horizontally through a dummy node.
  return curve + (to.id ? ARROWHEAD_PATH : `h${NODE_WIDTH}`);
}

/**
 * @param {import("../data/session.js").Session} session
 * @returns {View}
 */
export function createGraphView(session) {
  const edgeLayer = createSvgElement("svg", { class: "edges", "aria-hidden": "true" });
  edgeLayer.append(
    ...EDGE_CLASSES.map((edgeClass) => createSvgElement("path", { class: edgeClass })),
  );
  const nodeLayer = createElement("div");
  const canvas = createElement("div", "canvas", edgeLayer, nodeLayer);
  const element = createElement("div", "view graph", canvas);

  let layout = computeLayout(new Map(), 0);
  let layoutVersion = "";
  /** @type {Run[]} */
  let filteredRuns = [];

  /** Recomputes the layout if the run count or the viewport width changed. Returns the scale. */
  function updateLayout() {
    const viewportWidth = element.clientWidth;
    const version = `${session.runCount} ${viewportWidth}`;

    if (layoutVersion !== version) {
      const upstreamIds = new Map(
        session
          .listRuns()
          .map((run) => [getRunId(run), session.getUpstreamRuns(run).map(getRunId)]),
      );
      layout = computeLayout(upstreamIds, viewportWidth);
      layoutVersion = version;
    }

    const scaleToFit = Math.floor((100 * viewportWidth) / layout.width) / 100;
    const scale = Math.max(MIN_SCALE, Math.min(1, scaleToFit));
    canvas.style.width = `${layout.width}px`;
    canvas.style.height = `${layout.height}px`;
    canvas.style.zoom = String(scale);
    return scale;
  }

  /**
   * @param {LayoutEdge} edge
   * @param {string} selectedRunId
   */
  function getEdgeClass({ sourceId, to }, selectedRunId) {
    if (selectedRunId && (sourceId === selectedRunId || to.id === selectedRunId)) return "selected";
    return session.findRun(sourceId)?.status === "completed" ? "satisfied" : "pending";
  }

  /** @param {ViewportBounds} bounds */
  function renderEdges(bounds) {
    const selectedRunId = getUrlState().run;
    const pathsByClass = Object.fromEntries(
      EDGE_CLASSES.map((edgeClass) => [edgeClass, new Set()]),
    );

    for (const edge of layout.edges) {
      const path = buildEdgePath(edge, bounds);
      if (!path) continue;

      const paths = pathsByClass[getEdgeClass(edge, selectedRunId)];
      if (paths.size < MAX_EDGES_PER_CLASS) paths.add(path);
    }

    for (const [index, edgeClass] of EDGE_CLASSES.entries()) {
      updateAttribute(edgeLayer.children[index], "d", [...pathsByClass[edgeClass]].join(""));
    }
  }

  /** @param {ViewportBounds} bounds */
  function renderNodes({ left, top, right, bottom }) {
    const visibleNodes = layout.nodes.filter(
      ({ x, y }) => x + NODE_WIDTH > left && x < right && y + NODE_HEIGHT > top && y < bottom,
    );
    renderRunLinks(nodeLayer, session.findRuns(visibleNodes.map(({ id }) => id)), "node");

    // Runs that do not match the filter are dimmed instead of removed.
    const isFiltered = filteredRuns.length < session.runCount;
    const matchingRunIds = isFiltered ? new Set(filteredRuns.map(getRunId)) : null;

    for (const [index, { id, x, y }] of visibleNodes.entries()) {
      const link = /** @type {HTMLElement} */ (nodeLayer.children[index]);
      link.style.left = `${x}px`;
      link.style.top = `${y}px`;
      link.classList.toggle("dimmed", matchingRunIds !== null && !matchingRunIds.has(id));
    }
  }

  function renderViewport() {
    const scale = updateLayout();
    const left = element.scrollLeft / scale - OVERSCAN_PX;
    const top = element.scrollTop / scale - OVERSCAN_PX;
    const right = left + element.clientWidth / scale + 2 * OVERSCAN_PX;
    const bottom = top + element.clientHeight / scale + 2 * OVERSCAN_PX;

    const bounds = { left, top, right, bottom };
    renderEdges(bounds);
    renderNodes(bounds);
  }

  const resizeObserver = new ResizeObserver(() => requestAnimationFrame(renderViewport));
  resizeObserver.observe(element);
  element.addEventListener("scroll", renderViewport, { passive: true });

  return {
    element,
    render(runs) {
      filteredRuns = runs;
      renderViewport();
    },
    dispose: () => resizeObserver.disconnect(),
  };
}
