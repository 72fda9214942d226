// Defines tests that share one browser per test file, and provides the common locators.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { createEnvironment, launchBrowser } from "./harness.js";

let browser;
before(async () => {
  browser = await launchBrowser();
});
after(() => browser.close());

/**
 * Defines a test. `runTest` receives a function that creates the test's environment from a provider
 * script. The test also fails on any browser error that does not match `allowedErrorPattern`.
 */
export function defineBrowserTest(name, runTest, { allowedErrorPattern } = {}) {
  test(name, async () => {
    await using resources = new AsyncDisposableStack();
    let env;

    await runTest(async (script) => {
      env = resources.use(await createEnvironment(browser, script));
      return env;
    });

    const unexpectedErrors = env.browserErrors.filter((error) => !allowedErrorPattern?.test(error));
    assert.deepEqual(unexpectedErrors, []);
  });
}

/** Locates the link of the run `name` in the current view. */
export const locateRun = (page, name) =>
  page.locator(".view a", { has: page.getByText(name, { exact: true }) });

/** Locates the section `title` of the run panel. */
export const locateSection = (page, title) => page.locator(`#panel details[aria-label="${title}"]`);

/** Clicks the button `name` within `scope`, which is a page or a locator. */
export const clickButton = (scope, name) =>
  scope.getByRole("button", { name, exact: true }).click();
