// The client of the daemon's HTTP API. The token is kept in localStorage, which is per origin, and
// sent in a header, because a browser would send a cookie to every port on localhost.

import { takeCredential } from "./navigation.js";

/** An error response from the daemon, as opposed to a network error. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Stores the token in the URL fragment, or the token obtained for the ticket in the fragment.
 * Returns true if the fragment had a token or a ticket.
 */
export async function authenticateFromUrl() {
  const token = takeCredential("token");
  const ticket = takeCredential("ticket");

  if (token) localStorage.setItem("token", token);

  if (ticket) {
    const headers = { authorization: `Bearer ${ticket}` };
    const response = await fetch("/token", { method: "POST", headers });
    if (response.ok) localStorage.setItem("token", await response.text());
  }

  return Boolean(token ?? ticket);
}

/**
 * Sends an authenticated request. Throws `ApiError` unless the status is 2xx.
 * @param {string} path Relative to `/api/`.
 * @param {RequestInit} options
 */
async function sendRequest(path, options) {
  const headers = {
    authorization: `Bearer ${localStorage.getItem("token")}`,
    "content-type": "application/json",
  };
  const response = await fetch(`/api/${path}`, { ...options, headers });
  if (response.ok) return response;

  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The daemon returned HTTP status ${response.status}.`;
  throw new ApiError(response.status, message);
}

/**
 * @template Body
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<Body>}
 */
export async function fetchJson(path, signal) {
  const response = await sendRequest(path, { signal });
  return response.json();
}

/**
 * Applies `action` to the session, run or approval request `id`.
 * @param {"approve" | "deny" | "cancel" | "resume" | "retry"} action
 * @param {string} id
 * @param {object} body
 */
export async function postAction(action, id, body = {}) {
  const options = { method: "POST", body: JSON.stringify(body) };
  const response = await sendRequest(`${action}/${id}`, options);

  // Consume the body to release the connection.
  await response.arrayBuffer();
}

/**
 * Reads server-sent events until the stream ends. This uses `fetch`, because `EventSource` cannot
 * send the `Authorization` header.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {() => void} onOpen
 * @param {(data: string) => void} onEvent
 */
export async function readEventStream(path, signal, onOpen, onEvent) {
  const response = await sendRequest(path, { signal });
  onOpen();

  const body = /** @type {ReadableStream<BufferSource>} */ (response.body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";

  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;

    const lines = chunk.value.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";

    // The daemon writes the data of each event on one line. An error event is skipped, because
    // it is always the last event and only contains the reason for closing the stream.
    for (const line of lines) {
      if (line.startsWith("data:") && !line.startsWith('data: {"error"')) {
        onEvent(line.slice("data:".length));
      }
    }
  }
}
