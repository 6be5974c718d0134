// Runs inside OpenCode, and talks to opencode_turn.py in lines of JSON on stdin and stdout.
import { createInterface } from "node:readline";

const MARK = "durable-agent:";
const GONE = { error: "The notebook is gone, so nothing more may be done." };
const WATCHED = /^(message\.|session\.(status|error)$|permission\.asked$)/;
const waiting = new Map();
let count = 0;
let closed = false;

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const reply = JSON.parse(line);
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
  })
  .on("close", () => {
    closed = true;
    for (const settle of waiting.values()) settle(GONE);
  });

function tell(type, data, id) {
  process.stdout.write(`\n${MARK}${JSON.stringify({ type, data, id })}\n`);
}

// No timeout: a gate may wait for days. A hook that throws stops what it comes before.
async function request(type, data = {}) {
  const reply = closed
    ? GONE
    : await new Promise((settle) => {
        waiting.set(++count, settle);
        tell(type, data, count);
      });
  if ("error" in reply) throw new Error(reply.error);
  return reply.value;
}

export async function DurableAgent() {
  const { instructions, tools, shellEnv } = await request("set-up");
  const offer = (name) => ({
    description: tools[name].description,
    args: {},
    execute: (args, { callID }) => request("call", { tool: name, callID, args }),
  });
  return {
    tool: Object.fromEntries(Object.keys(tools).map((name) => [name, offer(name)])),
    config: (config) => request("loaded", { servers: Object.keys(config.mcp ?? {}) }),
    event: ({ event }) => WATCHED.test(event.type) && tell(event.type, event.properties),
    "chat.params": ({ sessionID }) => request("model", { sessionID }),
    "tool.execute.before": (call, { args }) => request("ask", { ...call, args }),
    "tool.definition": ({ toolID }, definition) => {
      if (Object.hasOwn(tools, toolID)) definition.jsonSchema = tools[toolID].parameters;
    },
    "experimental.chat.system.transform": (_, { system }) => {
      if (instructions) system.push(`${system.pop() ?? ""}\n\n${instructions}`);
    },
    "shell.env": (_, { env }) => Object.assign(env, shellEnv),
  };
}
