// The Runs view: a wrapping list of capsules.

import { renderRunLinks } from "../components/capsule.js";
import { createElement } from "../lib/dom.js";
import { createVirtualList } from "./virtual-list.js";

/** In pixels: about half the row height, because a row usually has two capsules. */
const ESTIMATED_RUN_HEIGHT = 22;

/** @returns {View} */
export function createCapsulesView() {
  const element = createElement("div", "view capsules");
  const list = createVirtualList({
    scrollContainer: element,
    parent: element,
    estimatedRunHeight: ESTIMATED_RUN_HEIGHT,
    renderChunk: (chunk, runs) => renderRunLinks(chunk, runs, "capsule"),
  });

  return { element, ...list };
}
