// Authentication, reloading, reconnection and hidden tabs.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request as createRequest } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { defineBrowserTest, locateRun, locateSection } from "./browser-test.js";
import { getRunStates, waitForEqual, waitForRunStates, waitForText } from "./harness.js";
import { PENDING_FOREVER } from "./provider.js";

/** One more than the browser's limit of six connections per host. */
const HIDDEN_TAB_COUNT = 7;

/** Overrides `document.hidden`, which is always false in a headless browser. */
function setPageHidden(page, isHidden) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, isHidden);
}

defineBrowserTest("reload mid-run preserves the run and its events", async (setUpEnvironment) => {
  const finalChunk = Promise.withResolvers();
  const env = await setUpEnvironment(({ streamText }) => {
    streamText("before ");
    return finalChunk.promise;
  });
  const sessionId = await env.startWorkflow({ slow: { prompt: "go" } });
  const page = await env.openPage();
  await locateRun(page, "slow").click();
  await waitForText(locateSection(page, "Text"), "before");
  assert.doesNotMatch(page.url(), /token/);

  await page.reload();
  await waitForText(locateSection(page, "Text"), "before");
  assert.deepEqual(await getRunStates(page), ["slow:running"]);

  finalChunk.resolve("after");
  await waitForEqual(() => page.locator(".result-text").textContent(), "before after");
  await waitForRunStates(page, ["slow:completed"]);

  const eventTypes = await page.locator(".event b").allTextContents();
  const lifecycleEventTypes = eventTypes.filter((type) => type !== "activity");
  assert.deepEqual(lifecycleEventTypes, ["started", "settling", "terminal"]);

  const session = await env.runDepute("show", sessionId);
  assert.equal(session.runs[0].attempts.length, 1);
  assert.equal(env.provider.requests.length, 1);
});

defineBrowserTest(
  "page reports a lost connection and reconnects with backoff",
  async (setUpEnvironment) => {
    let reply = PENDING_FOREVER;
    const env = await setUpEnvironment(() => reply);
    const sessionId = await env.startWorkflow({ slow: { prompt: "go" } });
    const page = await env.openPage({ fragmentSuffix: `&run=${sessionId}.1` });
    await waitForRunStates(page, ["slow:running"]);

    const attemptTimes = [];
    page.on("request", (request) => {
      if (request.url().endsWith("/changes")) attemptTimes.push(Date.now());
    });

    const daemonStatus = await env.runDepute("daemon", "status");
    process.kill(daemonStatus.pid, "SIGKILL");
    await waitForText(page, "Disconnected from the daemon");
    await waitForEqual(() => attemptTimes.length >= 3, true);
    assert(attemptTimes[2] - attemptTimes[1] >= 900, "the third backoff should be about 1 s");

    // This command starts a new daemon.
    await env.runDepute("ls");
    await waitForRunStates(page, ["slow:failed"]);
    await waitForText(page.locator(".notice.error"), "INTERRUPTED");
    await page.locator("#connection").waitFor({ state: "hidden" });

    reply = "done";
    await env.runDepute("resume", sessionId);
    await waitForRunStates(page, ["slow:completed"]);
  },
  { allowedErrorPattern: /net::ERR_/ },
);

defineBrowserTest(
  "page shows no data until the URL provides a token",
  async (setUpEnvironment) => {
    const env = await setUpEnvironment(() => "done");
    await env.startWorkflow({ hidden: { prompt: "go" } });
    const { url } = await env.runDepute("ui");
    const page = await env.openBlankPage();

    await page.goto(new URL(url).origin);
    await waitForText(page, "The access token is missing or invalid");
    assert.equal(await page.locator("a").count(), 0);

    await page.goto(url);
    await waitForRunStates(page, ["hidden:completed"]);
  },
  { allowedErrorPattern: /status of 401/ },
);

defineBrowserTest("hidden tabs disconnect and update when visible", async (setUpEnvironment) => {
  const reply = Promise.withResolvers();
  const env = await setUpEnvironment(() => reply.promise);
  await env.startWorkflow({ slow: { prompt: "go" } });
  const firstPage = await env.openPage();

  let lastPage = firstPage;
  for (let index = 0; index < HIDDEN_TAB_COUNT; index++) {
    await waitForRunStates(lastPage, ["slow:running"]);
    await setPageHidden(lastPage, true);

    lastPage = await firstPage.context().newPage();
    await lastPage.goto(firstPage.url());
  }

  reply.resolve("done");
  await waitForRunStates(lastPage, ["slow:completed"]);
  assert.deepEqual(await getRunStates(firstPage), ["slow:running"]);

  await setPageHidden(firstPage, false);
  await waitForRunStates(firstPage, ["slow:completed"]);
});

defineBrowserTest("ticket URL authenticates the page", async (setUpEnvironment) => {
  const env = await setUpEnvironment(() => "done");
  await env.startWorkflow({ only: { prompt: "go" } });

  const socketPath = join(env.stateDirectory, "owner.sock");
  const request = createRequest({ socketPath, method: "POST", path: "/api/page" });
  request.end(JSON.stringify({ context: {}, with_ticket: true }));
  const [response] = await once(request, "response");
  const { ticket_url } = await json(response);

  const page = await env.openBlankPage();
  await page.goto(ticket_url);
  await waitForRunStates(page, ["only:completed"]);
  assert.doesNotMatch(page.url(), /ticket|token/);
});
