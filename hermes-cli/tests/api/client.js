// The official OpenAI SDK's main flows. Reads OPENAI_BASE_URL and OPENAI_API_KEY.
// The model behind the agent is scripted in ../it/api.rs.

import assert from "node:assert/strict";
import OpenAI from "openai";

const client = new OpenAI({ maxRetries: 0 });
const model = "hermes-agent";

/**
 * @param {string} content
 * @returns {OpenAI.ChatCompletionMessageParam[]}
 */
const user = (content) => [{ role: "user", content }];

assert.deepEqual((await client.models.list()).data.map((listed) => listed.id), [model]);

const { completions } = client.chat;
const whole = await completions.create({ model, messages: user("run it") });
assert.equal(whole.choices[0].message.content, "It printed 42.");
assert.equal(whole.choices[0].finish_reason, "stop");

let text = "";
for await (const chunk of await completions.create({ model, messages: user("run it"), stream: true })) {
  text += chunk.choices[0].delta.content ?? "";
}
assert.equal(text, "It printed 42.");

const messages = [...user("hi"), whole.choices[0].message, ...user("again")];
const stream = completions.stream({ model, messages, stream_options: { include_usage: true } });
const later = await stream.finalChatCompletion();
assert.equal(later.choices[0].message.content, "Message 2 of yours.");
assert.equal(later.usage?.total_tokens, 12);

const first = await client.responses.create({ model, input: "hi" });
assert.equal(first.output_text, "Message 1 of yours.");
const events = client.responses.stream({ model, input: "run it", previous_response_id: first.id });
text = "";
events.on("response.output_text.delta", (event) => (text += event.delta));
const second = await events.finalResponse();
assert.equal(text, "It printed 42.");
assert.deepEqual(second.output.map((item) => item.type), ["function_call", "function_call_output", "message"]);
assert.equal((await client.responses.retrieve(second.id)).output_text, text);
await client.responses.delete(second.id);
await assert.rejects(client.responses.retrieve(second.id), OpenAI.NotFoundError);

await assert.rejects(client.withOptions({ apiKey: "wrong" }).models.list(), OpenAI.AuthenticationError);
await assert.rejects(completions.create({ model, messages: user("a".repeat(11e6)) }), { status: 413 });
await assert.rejects(completions.stream({ model, messages: user("fail") }).done(), /out of order/);
console.log("ok");
