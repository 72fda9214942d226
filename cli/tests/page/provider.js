// A mock Chat Completions provider on the loopback interface, whose replies come from a script.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const DEFAULT_USAGE = { prompt_tokens: 1200, completion_tokens: 300 };

/** A reply that never arrives. */
export const PENDING_FOREVER = new Promise(() => {});

function getMessageTexts(messages, role) {
  return messages.filter((message) => message.role === role).map(({ content }) => content);
}

/** Writes `chunk` as a server-sent event, after the response headers if they are still unsent. */
function writeChunk(response, chunk) {
  if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
  response.write(`data: ${JSON.stringify(chunk)}\n\n`);
}

function writeReply(response, model, reply, outcomeMarker) {
  const { text, toolCall, status, finishReason, usage = DEFAULT_USAGE } = reply;
  if (status) {
    response.writeHead(status).end(JSON.stringify({ error: { message: text } }));
    return;
  }

  const choice = { index: 0, delta: { content: text }, finish_reason: finishReason ?? "stop" };
  if (toolCall) {
    const invocation = { name: toolCall.name, arguments: JSON.stringify(toolCall.arguments) };
    choice.delta.tool_calls = [{ index: 0, id: "call", type: "function", function: invocation }];
    choice.finish_reason = finishReason ?? "tool_calls";
  } else if (!finishReason && text) {
    choice.delta.content += `\n${outcomeMarker}`;
  }

  writeChunk(response, { model, choices: [choice], usage });
  response.end("data: [DONE]\n\n");
}

/**
 * Starts the provider. `script` receives `{ model, prompt, toolResults, streamText }`, where
 * `streamText` sends text immediately. `script` returns the remaining text, or an object with any
 * of `{ text, toolCall: { name, arguments }, status, finishReason, usage }`.
 */
export async function startProvider(script) {
  const requests = [];
  const unexpectedUrls = [];

  const server = createServer(async (request, response) => {
    if (!request.url.endsWith("/chat/completions")) {
      unexpectedUrls.push(request.url);
      response.writeHead(404).end();
      return;
    }

    const { model, messages } = await json(request);
    const modelRequest = {
      model,
      prompt: getMessageTexts(messages, "user")[0],
      toolResults: getMessageTexts(messages, "tool"),
      streamText(content) {
        const choice = { index: 0, delta: { content }, finish_reason: null };
        writeChunk(response, { model, choices: [choice] });
      },
    };
    requests.push(modelRequest);

    const reply = await script(modelRequest);
    const secret = JSON.stringify(messages).match(/\[\[outcome:([0-9a-f]+):/)?.[1];
    const outcomeMarker = `[[outcome:${secret}:completed]]`;
    writeReply(response, model, typeof reply === "string" ? { text: reply } : reply, outcomeMarker);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    requests,
    unexpectedUrls,
    stopServer: () => server.close().closeAllConnections(),
  };
}
