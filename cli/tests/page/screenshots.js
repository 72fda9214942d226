// Produces every run state with scripted models, and saves screenshots in both themes and at
// several viewport widths to `screenshots/`.
// Usage: DEPUTE_BINARY=... node screenshots.js

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createEnvironment, launchBrowser, waitForEqual, waitForText } from "./harness.js";
import { PENDING_FOREVER } from "./provider.js";

const OUTPUT_DIRECTORY = join(import.meta.dirname, "screenshots");
const RENDER_DELAY_MS = 900;
const NARROW_WIDTH = 390;

const CONSENSUS_REPLY = JSON.stringify({
  answer: "It is sound.",
  agreements: [],
  disagreements: [],
});
const PARTIAL_REPLY_TEXT = [
  "Your jobs outlive the power.",
  "",
  "Pull the plug halfway through a batch. When the machine comes back, the queue goes on from " +
    "the last finished step, and no job runs twice.",
  "",
  "- Every result is on disk before it is reported",
  "- One binary, and no broker to look after",
  "- ",
].join("\n");

function buildUsage(inputTokens, outputTokens) {
  return { prompt_tokens: inputTokens, completion_tokens: outputTokens, cost: inputTokens / 5e5 };
}

/** Returns a script that replies with `text` after `delayMs`, with usage scaled by `delayMs`. */
function createDelayedScript(delayMs, text) {
  return () => sleep(delayMs, { text, usage: buildUsage(delayMs * 4, Math.floor(delayMs / 3)) });
}

// Each entry is a workflow task plus an optional provider `script`. A task without a script never
// receives a reply.
const LAUNCH_TASKS = {
  research: {
    model: "openai/gpt-5.4",
    prompt: "Research the market for a job queue that survives power cuts.",
    script: createDelayedScript(
      3100,
      "Small teams lose work on restarts, and do not want to run a broker.",
    ),
  },
  rivals: {
    model: "xai/grok-4",
    prompt: "List the rival queues.",
    script: createDelayedScript(2200, "Most rivals need a broker."),
  },
  copy: {
    model: "anthropic/claude-sonnet-4-6",
    depends_on: ["research", "rivals"],
    prompt: "Write launch copy. Claim only what the research supports.",
    script({ toolResults, streamText }) {
      if (toolResults.length === 0) {
        const toolCall = { name: "read_file", arguments: { path: "voice.md" } };
        return { toolCall, usage: buildUsage(8400, 210) };
      }

      streamText(PARTIAL_REPLY_TEXT);
      return PENDING_FOREVER;
    },
  },
  pricing: {
    model: "deepseek/deepseek-v4-flash",
    depends_on: ["research"],
    prompt: "Propose prices.",
    script: () => ({
      toolCall: {
        name: "write_file",
        arguments: { path: "pricing.toml", content: "[team]\nmonthly = 29\n" },
      },
      usage: buildUsage(3100, 160),
    }),
  },
  questions: {
    model: "google/gemini-3-pro",
    depends_on: ["rivals"],
    prompt: "Draft the common questions.",
    script: createDelayedScript(1800, "Does it need a broker? No."),
  },
  page: {
    model: "alibaba/qwen3-coder",
    depends_on: ["copy", "pricing", "questions"],
    prompt: "Build the landing page.",
  },
};

const AUDIT_TASKS = {
  licences: {
    model: "mistral/mistral-large",
    prompt: "Check the licences.",
    script: () => ({ status: 400, text: "This model is not part of your plan." }),
  },
  summary: {
    model: "moonshot/kimi-k2",
    prompt: "Summarise the changes.",
    script: () => ({ text: "The first half of", finishReason: "length" }),
  },
  fuzzing: {
    model: "meta/llama-4-scout",
    prompt: "Fuzz the parser.",
    limits: { hard_timeout: "1s" },
  },
  translation: { model: "zai/glm-4.6", prompt: "Translate the manual." },
  release: {
    model: "acme/large",
    prompt: "Tag the release.",
    approval: "Publish version 2 to every user?",
  },
  backport: { model: "minimax/minimax-m2", prompt: "Backport the fix.", when: "false" },
  review: {
    model: "acme/large",
    prompt: "Review the patch.",
    consensus: ["openai/gpt-5.4", "xai/grok-4"],
    script: createDelayedScript(900, "It is sound."),
  },
  notes: { model: "google/gemini-3-pro", prompt: "Write the notes." },
  report: {
    model: "openai/gpt-5.4",
    depends_on: ["review"],
    prompt: "Write the report.",
    artifacts: ["report.md"],
    script: createDelayedScript(600, "Written."),
  },
};

const ALL_TASKS = Object.values({ ...LAUNCH_TASKS, ...AUDIT_TASKS });

function buildReply(request) {
  if (request.model === "large") return CONSENSUS_REPLY;

  const task = ALL_TASKS.find(({ prompt }) => request.prompt.includes(prompt));
  return task.script ? task.script(request) : PENDING_FOREVER;
}

function listModelsByProvider() {
  const modelsByProvider = {};
  for (const task of ALL_TASKS) {
    const [provider, model] = task.model.split("/");
    if (provider !== "acme") modelsByProvider[provider] = [model];
  }
  return modelsByProvider;
}

/** Sets the phase of `taskKey` to `settling` in snapshots. That phase is too short to capture. */
function forceSettlingPhase(page, taskKey) {
  return page.route(/depth=brief/, async (route) => {
    const response = await route.fetch();
    const snapshot = await response.json();

    const run = snapshot.runs?.find(({ task_key }) => task_key === taskKey);
    if (run) Object.assign(run, { phase: "settling", activity: null });

    await route.fulfill({ response, json: snapshot });
  });
}

await using browser = await launchBrowser();
await using env = await createEnvironment(browser, buildReply, listModelsByProvider());
const page = await env.openPage({ deviceScaleFactor: 1.5 });

/** Navigates to `fragment`, if given, and saves `NAME-light.png` and `NAME-dark.png`. */
async function saveScreenshots(name, fragment, width = 1440) {
  await page.setViewportSize({ width, height: 860 });
  if (fragment) await page.evaluate((hash) => location.assign(`#${hash}`), fragment);
  await sleep(RENDER_DELAY_MS);

  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(OUTPUT_DIRECTORY, `${name}-${colorScheme}.png`) });
  }
}

await saveScreenshots("empty");

await forceSettlingPhase(page, "notes");
writeFileSync(join(env.workspace, "voice.md"), "Plain words.\n");
writeFileSync(join(env.workspace, "pricing.toml"), "[team]\nmonthly = 19\n");

// `JSON.stringify` omits the `script` functions from the workflow file.
const auditId = await env.startWorkflow(AUDIT_TASKS, { name: "release-audit" });
await env.runDepute("cancel", `${auditId}.4`);
const launchId = await env.startWorkflow(LAUNCH_TASKS, { name: "launch" });
await waitForEqual(async () => (await env.runDepute("show", `${launchId}.5`)).status, "completed");

await saveScreenshots("graph", `session=${launchId}&view=graph&run=${launchId}.3`);
await saveScreenshots("missing", "session=0");
await saveScreenshots("runs", `session=${launchId}`);
await saveScreenshots("timeline", `session=${launchId}&view=timeline`);
await saveScreenshots("states", `session=${auditId}&run=${auditId}.1`);
await saveScreenshots("states-graph", `session=${auditId}&view=graph`);
await saveScreenshots("narrow", `session=${auditId}`, NARROW_WIDTH);
await saveScreenshots("narrow-timeline", `session=${launchId}&view=timeline`, NARROW_WIDTH);
await saveScreenshots("narrow-panel", `session=${launchId}&run=${launchId}.4`, NARROW_WIDTH);
await saveScreenshots("medium", `session=${auditId}&view=timeline&run=${auditId}.8`, 1000);

await page.getByRole("button", { name: "Retry…" }).last().click();
await saveScreenshots("retry");
await page.keyboard.press("Escape");

await env.runDepute("daemon", "stop");
await waitForText(page, "Disconnected from the daemon");
await saveScreenshots("disconnected", `session=${auditId}`);
