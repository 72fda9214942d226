// Buttons that cancel, resume or retry a run or a session. A button only sends the request: the
// new state arrives on the session's update stream.

import { postAction } from "../data/api.js";
import { createElement } from "../lib/dom.js";
import { createIcon } from "../lib/icons.js";
import { createButton, showConfirmDialog } from "./controls.js";

/** @param {string} runId */
export function createCancelButton(runId) {
  const label = [createIcon("stop"), "Cancel run"];
  return createButton("danger", label, () => postAction("cancel", runId));
}

/** @param {string} sessionId */
function showStopDialog(sessionId) {
  const description =
    "All unfinished runs are cancelled, including queued ones. " +
    "Their progress is saved, and the session can be resumed.";

  showConfirmDialog({
    title: "Stop this session?",
    content: [createElement("p", "", description)],
    submitLabel: "Stop all runs",
    submitClassName: "primary danger",
    onSubmit: () => postAction("cancel", sessionId),
  });
}

/** @param {string} sessionId */
export function createStopButton(sessionId) {
  return createButton("danger", [createIcon("stop"), "Stop"], () => showStopDialog(sessionId));
}

/**
 * @param {string} targetId
 * @param {string} targetName
 * @param {string[]} suggestedRoutes
 */
function showRetryDialog(targetId, targetName, suggestedRoutes) {
  const description =
    "A retry starts a new attempt from the beginning. " +
    "Leave the route empty to keep the current route.";
  const routeInput = createElement("input", {
    list: "routes",
    placeholder: "provider/model",
    autocomplete: "off",
    spellcheck: "false",
  });
  const routeOptions = suggestedRoutes.map((route) => createElement("option", { value: route }));

  showConfirmDialog({
    title: `Retry ${targetName}`,
    content: [
      createElement("p", "", description),
      createElement("label", "", "Route", routeInput),
      createElement("datalist", { id: "routes" }, ...routeOptions),
    ],
    submitLabel: "Retry",
    submitClassName: "primary",
    onSubmit: () => postAction("retry", targetId, { model: routeInput.value.trim() || undefined }),
  });
}

/**
 * Creates the Resume and Retry buttons.
 * @param {import("../data/session.js").Session} session The source of the suggested routes.
 * @param {string} targetId A run id or a session id.
 * @param {string} targetName The name in the title of the retry dialog.
 */
export function createRetryButtons(session, targetId, targetName) {
  return [
    createButton("", [createIcon("resume"), "Resume"], () => postAction("resume", targetId)),
    createButton("", [createIcon("retry"), "Retry…"], () =>
      showRetryDialog(targetId, targetName, session.listRequestedRoutes()),
    ),
  ];
}
