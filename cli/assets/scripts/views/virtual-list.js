// A virtualized list of runs. The list is divided into chunks, and only the chunks near the
// viewport have child elements.

import { createElement } from "../lib/dom.js";

const CHUNK_SIZE = 60;
const OVERSCAN_PX = 300;

/**
 * @param {object} options
 * @param {HTMLElement} options.scrollContainer
 * @param {HTMLElement} options.parent The element that contains the chunks.
 * @param {number} options.estimatedRunHeight Pixels per run in a chunk that was never rendered.
 * @param {(chunk: HTMLElement, runs: Run[]) => void} options.renderChunk
 */
export function createVirtualList({ scrollContainer, parent, estimatedRunHeight, renderChunk }) {
  /** @type {HTMLElement[]} */
  const chunks = [];
  /** @type {Set<HTMLElement>} */
  const mountedChunks = new Set();
  /** @type {Run[]} */
  let runs = [];

  /** @param {HTMLElement} chunk */
  function mountChunk(chunk) {
    const startIndex = chunks.indexOf(chunk) * CHUNK_SIZE;
    mountedChunks.add(chunk);
    chunk.style.height = "";
    renderChunk(chunk, runs.slice(startIndex, startIndex + CHUNK_SIZE));
  }

  /**
   * Removes the children of `chunk` and sets its CSS height to `height`, unless `chunk` contains
   * the focused element.
   * @param {HTMLElement} chunk
   * @param {number} height
   */
  function unmountChunk(chunk, height) {
    if (!mountedChunks.has(chunk) || chunk.contains(document.activeElement)) return;

    mountedChunks.delete(chunk);
    chunk.style.height = `${height}px`;
    chunk.replaceChildren();
  }

  /** @param {IntersectionObserverEntry[]} entries */
  function handleIntersections(entries) {
    for (const entry of entries) {
      const chunk = /** @type {HTMLElement} */ (entry.target);
      if (!chunk.isConnected) continue;

      if (entry.isIntersecting) mountChunk(chunk);
      else unmountChunk(chunk, entry.boundingClientRect.height);
    }
  }

  const observer = new IntersectionObserver(handleIntersections, {
    root: scrollContainer,
    rootMargin: `${OVERSCAN_PX}px`,
  });

  /** @param {number} chunkCount */
  function setChunkCount(chunkCount) {
    for (const chunk of chunks.splice(chunkCount)) {
      mountedChunks.delete(chunk);
      observer.unobserve(chunk);
      chunk.remove();
    }

    while (chunks.length < chunkCount) {
      const chunk = createElement("div", "chunk");
      chunk.style.height = `${CHUNK_SIZE * estimatedRunHeight}px`;
      parent.append(chunk);

      // The first chunk is rendered without waiting for the observer.
      if (chunks.length === 0) mountedChunks.add(chunk);
      chunks.push(chunk);
      observer.observe(chunk);
    }
  }

  return {
    /** @param {Run[]} filteredRuns */
    render(filteredRuns) {
      runs = filteredRuns;
      setChunkCount(Math.ceil(runs.length / CHUNK_SIZE));
      for (const chunk of mountedChunks) mountChunk(chunk);
    },
    dispose: () => observer.disconnect(),
  };
}
