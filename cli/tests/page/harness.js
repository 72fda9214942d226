// An isolated environment with the depute binary, a mock provider and a browser.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import { startProvider } from "./provider.js";

const TIMEOUT_MS = 30_000;
const POLL_INTERVAL_MS = 25;
const MAX_OUTPUT_BYTES = 1 << 28;

const execFileAsync = promisify(execFile);

function findChromium() {
  const directories = process.env.PATH.split(delimiter);
  return ["chromium", "chromium-browser", "google-chrome"]
    .flatMap((name) => directories.map((directory) => join(directory, name)))
    .find(existsSync);
}

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? findChromium();
  assert(executablePath, "Chromium was not found. Add it to PATH, or set CHROMIUM to its path.");

  return chromium.launch({
    executablePath,
    args: [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-quic",
      "--disable-gpu",
      "--no-first-run",
    ],
  });
}

/** Returns a configuration in which every provider in `modelsByProvider` is served at `origin`. */
function buildConfig(origin, modelsByProvider) {
  const lines = ['default_model = "acme/small"'];
  for (const [name, models] of Object.entries(modelsByProvider)) {
    lines.push(
      `[providers.${name}]`,
      `chat_url = "${origin}/v1"`,
      'api_key_env = "TEST_KEY"',
      `models = ${JSON.stringify(models)}`,
    );
  }
  return `${lines.join("\n")}\n`;
}

/**
 * Creates a temporary home directory and a provider that runs `script`. The configuration defines
 * `acme/small` (the default route), `acme/large`, and the routes in `modelsByProvider`. Disposal
 * closes the pages, stops the daemon and the provider, and removes the directory.
 */
export async function createEnvironment(browser, script, modelsByProvider = {}) {
  const binaryPath = process.env.DEPUTE_BINARY;
  assert(binaryPath, "Set DEPUTE_BINARY to the absolute path of the depute binary.");

  const provider = await startProvider(script);
  const rootDirectory = mkdtempSync(join(tmpdir(), "depute-page-"));
  const stateDirectory = join(rootDirectory, "state");

  const workspace = join(rootDirectory, "work");
  mkdirSync(workspace);

  const configPath = join(rootDirectory, "config.toml");
  const config = buildConfig(provider.origin, { acme: ["small", "large"], ...modelsByProvider });
  writeFileSync(configPath, config);

  const variables = {
    PATH: process.env.PATH,
    HOME: rootDirectory,
    DEPUTE_HOME: stateDirectory,
    DEPUTE_CONFIG: configPath,
    OLLAMA_HOST: provider.origin,
    TEST_KEY: "sk-test-0123456789",
  };
  const browserContexts = [];
  const browserErrors = [];

  /** Runs `depute --json`, and returns its output. Ignores the exit code, but not an `error`. */
  async function runDepute(...args) {
    const options = { cwd: workspace, env: variables, maxBuffer: MAX_OUTPUT_BYTES };
    const execution = execFileAsync(binaryPath, ["--json", ...args], options);
    const { stdout, stderr } = await execution.catch((error) => error);
    assert(stdout, stderr);

    const output = JSON.parse(stdout);
    assert(!output.error, stdout + stderr);
    return output;
  }

  /** Starts a detached workflow of `tasks`, and returns its session id. */
  async function startWorkflow(tasks, { name = "test", flags = [] } = {}) {
    writeFileSync(join(workspace, "flow.json"), JSON.stringify({ name, tasks }));
    const session = await runDepute("run", "flow.json", "--detach", ...flags);
    return session.session_id;
  }

  /**
   * Opens a blank page in a new browser context, whose console errors, console warnings and
   * uncaught exceptions are appended to `browserErrors`.
   */
  async function openBlankPage(contextOptions = {}) {
    const viewport = { width: 1440, height: 900 };
    const context = await browser.newContext({ viewport, ...contextOptions });
    browserContexts.push(context);

    context.setDefaultTimeout(TIMEOUT_MS);
    context.on("console", (message) => {
      if (["error", "warning"].includes(message.type())) browserErrors.push(message.text());
    });
    context.on("weberror", (webError) => browserErrors.push(webError.error().stack));

    return context.newPage();
  }

  /** Opens the URL that `depute ui` prints, with `fragmentSuffix` appended. */
  async function openPage({ fragmentSuffix = "", ...contextOptions } = {}) {
    const page = await openBlankPage(contextOptions);
    const { url } = await runDepute("ui");
    await page.goto(url + fragmentSuffix);
    return page;
  }

  return {
    provider,
    workspace,
    stateDirectory,
    browserErrors,
    runDepute,
    startWorkflow,
    openBlankPage,
    openPage,

    async [Symbol.asyncDispose]() {
      await Promise.all(browserContexts.map((context) => context.close()));
      await runDepute("daemon", "stop");
      provider.stopServer();
      rmSync(rootDirectory, { recursive: true });
    },
  };
}

/** Polls `getActual` until its result deeply equals `expected`. Throws after `TIMEOUT_MS`. */
export async function waitForEqual(getActual, expected) {
  const deadline = Date.now() + TIMEOUT_MS;

  while (true) {
    try {
      assert.deepEqual(await getActual(), expected);
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }

    await sleep(POLL_INTERVAL_MS);
  }
}

/** Returns `name:state` for each run that is rendered in the current view. */
export function getRunStates(page) {
  return page.$$eval(".view a", (links) =>
    links.map((link) => `${link.querySelector(".name").textContent}:${link.dataset.state}`),
  );
}

/** Waits until `getRunStates` returns `expected`. */
export const waitForRunStates = (page, expected) =>
  waitForEqual(() => getRunStates(page), expected);

/** Waits until `text` is visible within `scope`, which is a page or a locator. */
export const waitForText = (scope, text) => scope.getByText(text).first().waitFor();
