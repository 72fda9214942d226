// The Retry, Approve, Deny, Cancel, Stop and Resume actions.

import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { clickButton, defineBrowserTest, locateRun } from "./browser-test.js";
import { waitForEqual, waitForRunStates, waitForText } from "./harness.js";
import { PENDING_FOREVER } from "./provider.js";

async function submitRetryRoute(page, route) {
  await page.getByLabel("Route", { exact: true }).fill(route);
  await page.keyboard.press("Enter");
}

defineBrowserTest(
  "retry on another route adds an attempt to the same capsule",
  async (setUpEnvironment) => {
    const env = await setUpEnvironment(({ model }) =>
      model === "large" ? "ok" : { status: 400, text: "scripted failure" },
    );
    await env.startWorkflow({ only: { prompt: "go" } });
    const page = await env.openPage();
    await waitForRunStates(page, ["only:failed"]);

    await locateRun(page, "only").click();
    await waitForText(page.locator(".notice.error"), "scripted failure");
    await waitForText(page.locator(".provenance"), "not reported");

    await clickButton(page.locator("#panel"), "Retry…");
    await submitRetryRoute(page, "acme/missing");
    await waitForText(page.locator("dialog .error-message"), "missing");

    await submitRetryRoute(page, "acme/large");
    await waitForRunStates(page, ["only:completed"]);
    assert.match(await locateRun(page, "only").innerText(), /large\s+2 attempts/);

    const attemptBadges = page.locator(".attempt .badge");
    await waitForEqual(() => attemptBadges.allInnerTexts(), ["failed", "completed"]);
  },
  { allowedErrorPattern: /status of 400/ },
);

defineBrowserTest(
  "approval applies to only one of two same-name runs",
  async (setUpEnvironment) => {
    const env = await setUpEnvironment(({ prompt, toolResults }) => {
      if (toolResults.length > 0) return "finished";

      const toolArguments = { path: `${prompt}.txt`, content: `${prompt} text\n` };
      return { toolCall: { name: "write_file", arguments: toolArguments } };
    });
    await env.startWorkflow({
      a: { prompt: "left", agent_name: "writer" },
      b: { prompt: "right", agent_name: "writer" },
    });
    const page = await env.openPage();
    const locateCard = (prompt) => page.locator(".approval-card", { hasText: `+${prompt} text` });
    await waitForRunStates(page, ["writer:approval", "writer:approval"]);
    assert.match(await page.title(), /^\(2\)/);

    // The second click must not approve the other request.
    await locateCard("right").getByRole("button", { name: "Approve" }).dblclick();
    await waitForRunStates(page, ["writer:approval", "writer:completed"]);
    assert.equal(readFileSync(join(env.workspace, "right.txt"), "utf8"), "right text\n");

    await clickButton(locateCard("left"), "Deny");
    await waitForRunStates(page, ["writer:completed", "writer:completed"]);
    assert(!existsSync(join(env.workspace, "left.txt")));
  },
);

defineBrowserTest("cancel affects one run, stop and resume all runs", async (setUpEnvironment) => {
  let reply = PENDING_FOREVER;
  const env = await setUpEnvironment(() => reply);
  await env.startWorkflow({
    a: { prompt: "go" },
    b: { prompt: "go" },
    c: { prompt: "go", depends_on: ["b"] },
  });
  const page = await env.openPage();
  await waitForEqual(() => env.provider.requests.length, 2);

  await locateRun(page, "a").click();
  await clickButton(page, "Cancel run");
  await waitForRunStates(page, ["a:cancelled", "b:running", "c:queued"]);

  await clickButton(page, "Stop");
  await clickButton(page, "Stop all runs");
  await waitForRunStates(page, ["a:cancelled", "b:cancelled", "c:cancelled"]);

  reply = "done";
  await clickButton(page.locator("#main"), "Resume");
  await waitForRunStates(page, ["a:completed", "b:completed", "c:completed"]);
});
