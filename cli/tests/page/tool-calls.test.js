import assert from "node:assert/strict";
import { test } from "node:test";
import { collectToolCalls } from "../../assets/scripts/panel/tool-calls.js";

const SUCCESS_EVENT = { type: "tool_completed", tool: "read_file", is_error: false, at: 2 };
const FAILURE_EVENT = { ...SUCCESS_EVENT, is_error: true };
const TERMINAL_EVENT = { type: "terminal", at: 2 };

const createStartEvent = (summary) => ({ type: "tool_started", tool: "read_file", summary, at: 1 });

test("collectToolCalls attributes an error to a call only when that is unambiguous", () => {
  const cases = [
    {
      events: [createStartEvent("a"), FAILURE_EVENT, createStartEvent("b"), SUCCESS_EVENT],
      expected: ["a failed", "b completed"],
    },
    {
      events: [createStartEvent("a"), createStartEvent("b"), SUCCESS_EVENT, SUCCESS_EVENT],
      expected: ["a completed", "b completed"],
    },
    {
      events: [createStartEvent("a"), createStartEvent("b"), FAILURE_EVENT, SUCCESS_EVENT],
      expected: ["a null", "b null", "1 of these 2 failed failed"],
    },
    {
      events: [FAILURE_EVENT, createStartEvent("a")],
      expected: ["not run failed", "a running"],
    },
    {
      events: [createStartEvent("a"), TERMINAL_EVENT, createStartEvent("b"), SUCCESS_EVENT],
      expected: ["a cancelled", "b completed"],
    },
  ];

  for (const { events, expected } of cases) {
    const actual = collectToolCalls(events).map(({ summary, state }) => `${summary} ${state}`);
    assert.deepEqual(actual, expected);
  }
});
