// Buttons and confirmation dialogs that run asynchronous actions and display their errors.

import { ApiError } from "../data/api.js";
import { createElement, getElement } from "../lib/dom.js";

const TOAST_DURATION_MS = 10_000;

let toastTimeoutId = 0;

/** @param {unknown} error */
function formatError(error) {
  if (error instanceof ApiError) return error.message;
  return "The daemon is unreachable, so the action may not have run. Retry after reconnecting.";
}

/** @param {unknown} error */
function showErrorToast(error) {
  const toast = getElement("toast");
  toast.replaceChildren(createElement("p", "", formatError(error)));

  clearTimeout(toastTimeoutId);
  toastTimeoutId = setTimeout(() => toast.replaceChildren(), TOAST_DURATION_MS);
}

/**
 * Creates a button that ignores clicks while `onClick` is pending, and shows its error in a toast.
 * @param {string} className
 * @param {ElementChild[]} label
 * @param {() => void | Promise<void>} onClick
 */
export function createButton(className, label, onClick) {
  const button = createElement("button", { class: className, type: "button" }, ...label);

  button.addEventListener("click", async (event) => {
    // Ignore the second click of a double click: the first may have removed its target, and moved
    // this button under the pointer.
    if (event.detail > 1 || button.ariaBusy) return;

    button.ariaBusy = "true";
    await Promise.resolve(onClick()).catch(showErrorToast);
    button.ariaBusy = null;
  });

  return button;
}

/**
 * Opens a modal dialog that closes when `onSubmit` succeeds, and displays the error otherwise.
 * @param {object} options
 * @param {string} options.title
 * @param {HTMLElement[]} options.content
 * @param {string} options.submitLabel
 * @param {string} options.submitClassName
 * @param {() => Promise<void>} options.onSubmit
 */
export function showConfirmDialog({ title, content, submitLabel, submitClassName, onSubmit }) {
  const errorMessage = createElement("p", { class: "error-message", role: "alert" });
  const backButton = createButton("", ["Back"], () => dialog.close());
  const submitButton = createElement("button", submitClassName, submitLabel);
  const form = createElement(
    "form",
    "",
    createElement("h2", "", title),
    ...content,
    errorMessage,
    createElement("div", "button-group", backButton, submitButton),
  );
  const dialog = createElement("dialog", { "aria-label": title }, form);

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submitButton.disabled = true;

    try {
      await onSubmit();
      dialog.close();
    } catch (error) {
      errorMessage.replaceChildren(createElement("span", "", formatError(error)));
    }
    submitButton.disabled = false;
  });
  dialog.addEventListener("close", () => dialog.remove());

  document.body.append(dialog);
  dialog.showModal();
}
