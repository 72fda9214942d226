// Measures the load time of each view of a large session, and its frame times while runs execute.
// Usage: DEPUTE_BINARY=... node measure.js [RUN_COUNT]

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createEnvironment, launchBrowser } from "./harness.js";

const RUN_COUNT = Number(process.argv[2] ?? 5000);
const VIEW_NAMES = ["runs", "graph", "timeline"];
const REPLY_DELAY_MS = 100;

/** Returns `RUN_COUNT` tasks: `plan`, a fan-out that depends on it, and the fan-in `merge`. */
function buildTasks() {
  const partKeys = Array.from({ length: RUN_COUNT - 2 }, (_, index) => `part-${index}`);
  const parts = partKeys.map((key) => [key, { prompt: key, depends_on: ["plan"] }]);

  return {
    plan: { prompt: "plan" },
    ...Object.fromEntries(parts),
    merge: { prompt: "merge", depends_on: partKeys },
  };
}

/** Runs in the page. Sets `window.loadTime` to a promise for the time of the first rendered run. */
function installLoadTimer() {
  const { promise, resolve } = Promise.withResolvers();
  window.loadTime = promise;

  function pollForRuns() {
    if (document.querySelector(".view a")) setTimeout(() => resolve(performance.now()));
    else requestAnimationFrame(pollForRuns);
  }
  pollForRuns();
}

/**
 * Opens `viewName` with an empty cache. `loadTimeMs` is the time from the start of navigation to
 * the end of the first frame that contains a run.
 */
async function loadView(env, viewName) {
  const { url } = await env.runDepute("ui");
  const page = await env.openBlankPage();
  const devTools = await page.context().newCDPSession(page);
  await devTools.send("Performance.enable", { timeDomain: "threadTicks" });

  /** Returns the CPU time of the page's main thread, which is independent of the system load. */
  async function getCpuTimeMs() {
    const { metrics } = await devTools.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "TaskDuration").value;
  }

  await page.addInitScript(installLoadTimer);
  await page.goto(`${url}&view=${viewName}`);
  const loadTimeMs = Math.round(await page.evaluate(() => window.loadTime));

  return { page, getCpuTimeMs, loadTimeMs };
}

/** Runs in the page. Scrolls on every frame until the session ends, and returns the frame times. */
async function recordFrameTimes() {
  const view = document.querySelector(".view");
  const frameTimes = [];
  let previousTime = performance.now();

  await new Promise((resolve) => {
    function recordFrame() {
      frameTimes.push(performance.now() - previousTime);
      previousTime = performance.now();
      view.scrollTop += 12;

      const isActive = document.querySelector(
        ".chip :is([data-state=running], [data-state=queued])",
      );
      if (isActive) requestAnimationFrame(recordFrame);
      else resolve();
    }
    requestAnimationFrame(recordFrame);
  });

  return frameTimes;
}

/** Returns the rounded value at `quantile`, which is between 0 and 1. */
function computeQuantile(values, quantile) {
  const sortedValues = values.toSorted((left, right) => left - right);
  return Math.round(sortedValues[Math.floor(quantile * (sortedValues.length - 1))]);
}

async function measureView(browser, viewName) {
  const startSignal = Promise.withResolvers();
  await using env = await createEnvironment(browser, async () => {
    await startSignal.promise;
    return sleep(REPLY_DELAY_MS, "done");
  });
  await env.startWorkflow(buildTasks(), { flags: ["--jobs", "50"] });

  const queuedView = await loadView(env, viewName);
  const startTime = performance.now();
  const startCpuTimeMs = await queuedView.getCpuTimeMs();

  startSignal.resolve();
  const frameTimes = await queuedView.page.evaluate(recordFrameTimes);
  const cpuTimeMs = (await queuedView.getCpuTimeMs()) - startCpuTimeMs;
  const utilization = cpuTimeMs / (performance.now() - startTime);
  await queuedView.page.close();

  const completedView = await loadView(env, viewName);
  const chipsText = await completedView.page.locator(".chips").textContent();
  assert.equal(chipsText, `completed${RUN_COUNT.toLocaleString("en")}`);
  assert.deepEqual(env.browserErrors, []);

  return {
    "open, queued": queuedView.loadTimeMs,
    "open, ended": completedView.loadTimeMs,
    "median frame": computeQuantile(frameTimes, 0.5),
    "p99 frame": computeQuantile(frameTimes, 0.99),
    "worst frame": computeQuantile(frameTimes, 1),
    "main thread, %": Math.round(100 * utilization),
  };
}

await using browser = await launchBrowser();
const results = {};
for (const viewName of VIEW_NAMES) results[viewName] = await measureView(browser, viewName);

console.log(`${RUN_COUNT} runs, in milliseconds`);
console.table(results);
