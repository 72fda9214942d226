// Rendering of the views and the run panel.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { clickButton, defineBrowserTest, locateRun, locateSection } from "./browser-test.js";
import { getRunStates, waitForEqual, waitForRunStates, waitForText } from "./harness.js";
import { PENDING_FOREVER } from "./provider.js";

const CHAIN_TASKS = {
  research: { prompt: "first secret" },
  copy: { prompt: "second secret", depends_on: ["research"] },
  build: { prompt: "third secret", depends_on: ["copy", "research"] },
};

const selectView = (page, name) => page.getByRole("link", { name, exact: true }).click();

/** Counts the edges of `edgeClass`. Each has one `m` command, which starts its arrowhead. */
async function countEdges(page, edgeClass) {
  const pathData = await page.locator(`.edges .${edgeClass}`).getAttribute("d");
  return pathData.split("m").length - 1;
}

defineBrowserTest("every view updates while a chain executes", async (setUpEnvironment) => {
  const replies = {
    first: Promise.withResolvers(),
    second: Promise.withResolvers(),
    third: Promise.withResolvers(),
  };
  const env = await setUpEnvironment(({ prompt }) => replies[prompt.split(" ")[0]].promise);
  const page = await env.openPage();
  await waitForText(page, "No sessions yet");

  await env.startWorkflow(CHAIN_TASKS);
  await waitForRunStates(page, ["research:running", "copy:queued", "build:queued"]);
  assert.doesNotMatch(await page.locator(".view").innerText(), /secret|tok|\$/);

  await selectView(page, "Graph");
  replies.first.resolve("done");
  await waitForRunStates(page, ["research:completed", "copy:running", "build:queued"]);
  const offsets = await page.$$eval(".node", (nodes) => nodes.map((node) => node.offsetLeft));
  assert(offsets[0] < offsets[1]);
  assert(offsets[1] < offsets[2]);
  assert.equal(await countEdges(page, "satisfied"), 2);
  assert.equal(await countEdges(page, "pending"), 1);

  await selectView(page, "Timeline");
  replies.second.resolve("done");
  await waitForRunStates(page, ["research:completed", "copy:completed", "build:running"]);
  const bars = await page.$$eval(".track .execution-interval", (intervals) =>
    intervals.map((interval) => interval.getBoundingClientRect().toJSON()),
  );
  assert(bars[0].width > 10);
  assert(bars[0].right <= bars[1].left + 1);
  assert(bars[1].left < bars[2].left);

  await selectView(page, "Runs");
  replies.third.resolve("done");
  await waitForRunStates(page, ["research:completed", "copy:completed", "build:completed"]);
  assert.match(await locateRun(page, "copy").innerText(), /completed\s+small.*1\.5K tok$/s);
});

defineBrowserTest("panel opened mid-run streams the text to its end", async (setUpEnvironment) => {
  const secondChunk = Promise.withResolvers();
  const finalChunk = Promise.withResolvers();
  const env = await setUpEnvironment(async ({ prompt, toolResults, streamText }) => {
    if (!prompt.startsWith("second")) return "the research result";
    if (toolResults.length === 0) {
      return { toolCall: { name: "read_file", arguments: { path: "notes.txt" } } };
    }

    streamText("Chunk one, ");
    streamText(await secondChunk.promise);
    return finalChunk.promise;
  });
  writeFileSync(join(env.workspace, "notes.txt"), "the file content");
  await env.startWorkflow(CHAIN_TASKS);

  const page = await env.openPage();
  await locateRun(page, "copy").click();
  await waitForText(locateSection(page, "Text"), "Chunk one");

  const promptSection = locateSection(page, "Prompt");
  assert.equal(await promptSection.locator("pre").textContent(), env.provider.requests[1].prompt);
  await waitForText(promptSection, "the research result");
  await waitForText(locateSection(page, "Tool calls"), "notes.txt");
  await waitForText(locateSection(page, "Sources"), "notes.txt");

  await locateSection(page, "Tool results").locator("summary").click();
  await waitForText(locateSection(page, "Tool results"), "the file content");

  secondChunk.resolve("two, ");
  await waitForText(locateSection(page, "Text"), "Chunk one, two");
  assert.match(await page.locator("#panel .panel-heading").innerText(), /running/);

  finalChunk.resolve("three.");
  await waitForEqual(() => page.locator(".result-text").textContent(), "Chunk one, two, three.");
  const provenance = await page.locator(".provenance dd").allInnerTexts();
  assert.deepEqual(provenance, ["acme/small", "acme/small", "native", "unverified"]);

  await waitForText(locateSection(page, "Downstream"), "build");
  await locateSection(page, "Upstream").getByRole("link").click();
  await waitForEqual(() => page.locator("#panel h2").textContent(), "research");
});

defineBrowserTest("escapes, HTML and Markdown are rendered as text", async (setUpEnvironment) => {
  const env = await setUpEnvironment(({ prompt, toolResults }) => {
    if (prompt.startsWith("fail")) return { status: 400, text: payload };
    if (toolResults.length > 0) return payload;
    return { toolCall: { name: "write_file", arguments: { path: "<b>.txt", content: payload } } };
  });
  const { origin } = env.provider;
  const payload =
    "\x1b[31mred\x07 <script>window.injected=1</script>" +
    `<img src="${origin}/a" onerror="window.injected=1"> ![x](${origin}/b) \u202egnp.exe`;
  const escapedPayload = payload
    .replace("\x1b", "\\x1b")
    .replace("\x07", "\\x07")
    .replace("\u202e", "\\u202e");

  const tasks = { a: { prompt: payload, agent_name: "<img src=x>" }, b: { prompt: "fail" } };
  await env.startWorkflow(tasks, { name: "names" });
  const page = await env.openPage();

  async function assertRenderedAsText(scope, expectedText) {
    await waitForText(scope, expectedText);
    const injectedElements = page
      .locator("#main, #panel, #sidebar")
      .locator("img, script, a:not([href^='#'])");
    assert.equal(await injectedElements.count(), 0);
  }

  await assertRenderedAsText(page.locator(".approval-card"), escapedPayload);
  await clickButton(page, "Approve");

  await locateRun(page, "<img src=x>").click();
  await assertRenderedAsText(locateSection(page, "Text"), escapedPayload);
  await assertRenderedAsText(locateSection(page, "Prompt"), escapedPayload);

  await locateRun(page, "b").click();
  await assertRenderedAsText(page.locator(".notice.error"), "<script>window.injected=1</script>");

  assert.equal(await page.evaluate(() => window.injected), undefined);
  assert.deepEqual(env.provider.unexpectedUrls, []);
});

defineBrowserTest("narrow page works by keyboard without overflow", async (setUpEnvironment) => {
  const env = await setUpEnvironment(() => "done");
  await env.startWorkflow({ ["a-long-name-".repeat(8)]: { prompt: "go", approval: "Ship it?" } });
  const page = await env.openPage({ viewport: { width: 360, height: 700 } });

  /** Presses Tab until `selector` has focus, then presses Enter. */
  async function activateElementByKeyboard(selector) {
    await waitForEqual(async () => {
      await page.keyboard.press("Tab");
      return page.locator(`${selector}:focus`).count();
    }, 1);
    await page.keyboard.press("Enter");
  }

  function countOverflowingElements() {
    return page.$$eval(
      "html, #main, .view, .panel-content",
      (elements) => elements.filter((element) => element.scrollWidth > element.clientWidth).length,
    );
  }

  await waitForText(page, "Ship it?");
  assert.equal(await countOverflowingElements(), 0);

  await activateElementByKeyboard(".approval-card .primary");
  await activateElementByKeyboard(".capsule");
  await waitForText(locateSection(page, "Text"), "done");
  assert.equal(await countOverflowingElements(), 0);

  await page.keyboard.press("Escape");
  await page.locator(".capsule:focus").waitFor();

  await activateElementByKeyboard("#menu");
  await page.locator("#sidebar .session-link").waitFor();
});

defineBrowserTest("large session is virtualized and filterable", async (setUpEnvironment) => {
  const env = await setUpEnvironment(() => PENDING_FOREVER);
  const items = Array.from({ length: 1000 }, (_, index) => index);
  await env.startWorkflow({ each: { prompt: "{{ item }}", for_each: JSON.stringify(items) } });
  const page = await env.openPage();
  await waitForText(page, "1,001 runs");

  const viewClasses = { Runs: "capsules", Graph: "graph", Timeline: "timeline" };
  for (const [viewName, viewClass] of Object.entries(viewClasses)) {
    await selectView(page, viewName);

    await waitForEqual(async () => {
      await page.locator(`.view.${viewClass}`).evaluate((view) => {
        view.scrollTop = view.scrollHeight;
      });
      return locateRun(page, "each:999").count();
    }, 1);

    const renderedRuns = await getRunStates(page);
    assert(renderedRuns.length < 400);
  }

  await page.getByRole("searchbox").fill("each:777");
  await waitForRunStates(page, ["each:777:queued"]);

  await page.getByRole("searchbox").fill("");
  await page.locator(".chip", { hasText: "queued" }).click();
  const getFirstRunStates = async () => (await getRunStates(page)).slice(0, 2);
  await waitForEqual(getFirstRunStates, ["each:queued", "each:8:queued"]);
});

defineBrowserTest("commands, templates and groups show their kind", async (setUpEnvironment) => {
  const env = await setUpEnvironment(() => "done");
  const page = await env.openPage();

  const members = { write: { prompt: "write" }, lint: { run: "true", depends_on: ["write"] } };
  const tasks = { polish: { tasks: members }, report: { template: "ok", depends_on: ["polish"] } };
  await env.startWorkflow(tasks, { flags: ["--permissions", "full"] });
  await waitForEqual(
    () => page.locator('.view a[data-state="completed"] .model').allTextContents(),
    ["group", "small", "run", "template"],
  );

  await selectView(page, "Graph");
  await waitForEqual(() => countEdges(page, "satisfied"), 4);
  await selectView(page, "Timeline");

  await page.locator(".view a", { hasText: "lint" }).click();
  await waitForText(page.locator(".provenance"), /^verified$/);
  assert.doesNotMatch(await page.locator("body").innerText(), /depute\/(run|group|template)/);
});
