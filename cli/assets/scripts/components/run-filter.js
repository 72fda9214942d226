// The run filter: a search input for names and routes, and one toggle chip per state.

import { getRunState, listStateCounts } from "../data/states.js";
import { createElement, reconcileChildren, renderIfChanged, updateAttribute } from "../lib/dom.js";
import { formatNumber, formatRoute } from "../lib/format.js";
import { createBadge } from "./status.js";

/**
 * @param {Run} run
 * @param {string} query In lower case.
 */
function matchesQuery(run, query) {
  return `${run.agent_name} ${formatRoute(run.provenance.requested)}`.toLowerCase().includes(query);
}

/** @param {() => void} onChange */
export function createRunFilter(onChange) {
  /** @type {RunState | null} */
  let selectedState = null;

  const chips = createElement("div", {
    class: "chips",
    role: "group",
    "aria-label": "Filter runs by state",
  });
  const searchInput = createElement("input", {
    type: "search",
    placeholder: "Filter runs",
    "aria-label": "Filter runs by name or route",
  });
  searchInput.addEventListener("input", onChange);

  /** @param {RunState} state */
  function createChip(state) {
    const chip = createElement("button", "chip");
    chip.addEventListener("click", () => {
      selectedState = selectedState === state ? null : state;
      onChange();
    });
    return chip;
  }

  /** @param {StateCounts} stateCounts */
  function renderChips(stateCounts) {
    const entries = listStateCounts(stateCounts);

    // The selected chip remains when its count is 0, so that it can be deselected.
    if (selectedState && !stateCounts[selectedState]) {
      entries.push({ state: selectedState, count: 0 });
    }

    reconcileChildren(chips, entries, {
      getKey: ({ state }) => state,
      createChild: ({ state }) => createChip(state),
      updateChild(chip, { state, count }) {
        updateAttribute(chip, "aria-pressed", state === selectedState);
        renderIfChanged(chip, count, () => [
          createBadge(state),
          createElement("b", "", formatNumber(count)),
        ]);
      },
    });
  }

  /** @param {Run[]} runs */
  function filterRuns(runs) {
    const query = searchInput.value.trim().toLowerCase();

    return runs.filter((run) => {
      if (selectedState && getRunState(run) !== selectedState) return false;
      return !query || matchesQuery(run, query);
    });
  }

  return { elements: [searchInput, chips], renderChips, filterRuns };
}
