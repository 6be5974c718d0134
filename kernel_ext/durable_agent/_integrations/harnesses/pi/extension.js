// Runs inside Pi, and puts each tool call to pi_conversation.py, as a dialog of the RPC mode.
import { readFileSync } from "node:fs";
import { access, readFile, stat } from "node:fs/promises";
import { relative } from "node:path";
import {
  AgentSession,
  VERSION,
  createEditToolDefinition,
  createWriteToolDefinition,
  generateUnifiedPatch,
} from "@earendil-works/pi-coding-agent";

const TITLE = "durable-agent";
const EDITORS = new Map([
  ["edit", createEditToolDefinition],
  ["write", createWriteToolDefinition],
]);
const COMPARED = 2 ** 21;

// The dialog has no timeout. If it is dismissed, this throws, and Pi blocks the call.
async function request(ui, message) {
  const answer = await ui.input(TITLE, JSON.stringify(message));
  if (answer === undefined) throw new Error("The notebook is gone, so this call was not made.");
  return JSON.parse(answer);
}

// Runs Pi's own tool without letting it write, so paths and loose matches come out as they will.
async function diffOf({ toolName, toolCallId, input }, cwd) {
  let diff;
  async function writeFile(path, after) {
    const name = relative(cwd, path);
    const old = await stat(path).catch(() => null);
    const isCompared = old?.isFile() && old.size <= COMPARED;
    if (old && !isCompared && toolName === "edit") return;
    const note = old && !isCompared ? `All ${old.size} bytes of ${name} are replaced.\n` : "";
    diff = note + generateUnifiedPatch(name, isCompared ? await readFile(path, "utf8") : "", after);
  }
  const operations = { access, readFile, writeFile, mkdir: async () => {} };
  await EDITORS.get(toolName)(cwd, { operations }).execute(toolCallId, input);
  return diff;
}

export default function (pi) {
  const setup = JSON.parse(readFileSync(process.env.DURABLE_AGENT_PI_SETUP, "utf8"));
  const bound = new WeakSet();
  const open = new Map();
  let isGated = false;

  async function gate(event, ctx) {
    const { toolName: name, toolCallId: id, input } = event;
    if (setup.tools.some((tool) => tool.name === name)) return undefined;
    const isBuiltIn = pi.getAllTools().find((t) => t.name === name)?.sourceInfo.source === "builtin";
    // Its scripts act only through other tools, each of which comes here.
    if (isBuiltIn && name === "codemode") return undefined;
    const diff = isBuiltIn && EDITORS.has(name) ? await diffOf(event, ctx.cwd) : undefined;
    const reason = await request(ctx.ui, { kind: "ask", id, name, input, diff, isBuiltIn });
    return reason === null ? undefined : { block: true, reason };
  }

  // A `tool_call` handler is not enough. Those of other extensions run after it, and may change
  // the arguments; and Pi starts no call of a reply until all have been let through. The
  // extension API has no remedy for either, so this takes hold of the session.
  const { bindExtensions } = AgentSession.prototype;
  AgentSession.prototype.bindExtensions = function (...args) {
    AgentSession.prototype.bindExtensions = bindExtensions;
    const runner = this.extensionRunner;
    const emitToolCall = runner.emitToolCall.bind(runner);
    runner.emitToolCall = async (event) => {
      bound.add(event);
      const verdict = await emitToolCall(event);
      return verdict?.block ? verdict : gate(event, runner.createContext());
    };
    isGated = this.agent.toolExecution !== undefined;
    this.agent.toolExecution = "sequential";
    return bindExtensions.apply(this, args);
  };

  pi.on("session_start", (_, ctx) => {
    if (isGated) ctx.ui.setStatus(TITLE, VERSION);
  });

  pi.on("tool_call", (event) => {
    if (!bound.has(event)) throw new Error("The notebook's gate is not in place.");
  });

  pi.on("tool_execution_start", ({ toolCallId: id, parentToolCallId: parent }) => {
    open.set(id, { parent, ...Promise.withResolvers() });
  });

  pi.on("tool_execution_end", async ({ toolCallId: id, result, isError }, ctx) => {
    // A script may end while a call of its own still waits. The model must not go on without it.
    const inner = [...open.values()].filter((call) => call.parent === id);
    await Promise.all(inner.map((call) => call.promise));
    const text = (result.content ?? []).map((part) => part.text ?? `[${part.type}]`).join("\n");
    await request(ctx.ui, { kind: "finished", id, text, isError });
    open.get(id)?.resolve();
    open.delete(id);
  });

  pi.on("context", async (_, ctx) => {
    await request(ctx.ui, { kind: "mirror" });
  });

  pi.on("before_agent_start", ({ systemPromptOptions }) => {
    if (setup.instructions) systemPromptOptions.sections.notebook = setup.instructions;
  });

  for (const tool of setup.tools) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      async execute(id, input, _signal, _onUpdate, ctx) {
        const { text, isError } = await request(ctx.ui, { kind: "call", id, name: tool.name, input });
        return { content: [{ type: "text", text }], details: undefined, isError };
      },
    });
  }
}
