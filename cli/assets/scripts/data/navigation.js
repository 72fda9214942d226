// The current selection, stored in the URL fragment as `#session=ID&view=graph&run=ID`.

/**
 * An empty string means that the parameter is absent.
 * @typedef {{ session: string, view: string, run: string }} UrlState
 */

const parseFragment = () => new URLSearchParams(location.hash.slice(1));

/**
 * Parses the fragment. `session` defaults to the session id prefix of `run`.
 * @returns {UrlState}
 */
export function getUrlState() {
  const parameters = parseFragment();
  const run = parameters.get("run") ?? "";

  return {
    session: parameters.get("session") ?? run.split(".")[0],
    view: parameters.get("view") ?? "",
    run,
  };
}

/**
 * Returns the fragment of the current state with `overrides` applied.
 * @param {Partial<UrlState>} overrides
 */
export function buildLink(overrides) {
  const entries = Object.entries({ ...getUrlState(), ...overrides });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

/**
 * Returns the fragment parameter `name`, and removes it from the URL so that a copied URL does not
 * contain the credential.
 * @param {"token" | "ticket"} name
 */
export function takeCredential(name) {
  const credential = parseFragment().get(name);
  if (credential) history.replaceState(null, "", buildLink({}));
  return credential;
}
