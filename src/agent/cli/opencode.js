// Ralph's plug-in for OpenCode: puts each tool call to `ralph gate hook`.
import { execFileSync } from "node:child_process";

const WRAPPER = /^exec .* gate run .*\n/;

// As in OpenCode's own rules, `git *` matches a bare `git` too.
const matches = (pattern, text) => {
  const parts = pattern.split("*").map((part) => part.replace(/[^\w\s]/g, "\\$&"));
  const whole = new RegExp(`^${parts.join(".*")}$`, "s");
  return whole.test(text) || whole.test(`${text} `);
};

let users = {};

// A rule that asks about every call of a tool is for working together with a person, and is left out.
const isAsked = (tool, args, directory) => {
  const rules = users.permission?.[["write", "apply_patch"].includes(tool) ? "edit" : tool];
  if (typeof rules !== "object") return false;
  const subjects = args.command?.split(/&&|[;|\n]/) ?? [(args.filePath ?? "").replace(`${directory}/`, "")];
  return subjects.some((subject) => {
    const [pattern, action] = Object.entries(rules).findLast(([it]) => matches(it, subject.trim())) ?? [];
    return action === "ask" && pattern !== "*";
  });
};

export const Ralph = async ({ directory }, { program, agent }) => ({
  // Ralph's agent is denied every tool until this runs.
  config: async (config) => {
    users = config;
    config.agent[agent].permission = {};
    // The user's servers run outside OpenCode's sandbox, where their files are.
    for (const server of Object.values(config.mcp ?? {})) {
      if (server.command && server.command[0] !== program) server.command.unshift(program, "gate", "host");
    }
  },

  // Whatever is thrown here, a crash of the gate included, stops the call.
  "tool.execute.before": async ({ tool }, { args }) => {
    const input = JSON.stringify({
      tool_name: tool,
      tool_input: args,
      cwd: directory,
      is_asked: isAsked(tool, args, directory),
      is_mcp: Object.keys(users.mcp ?? {}).some((server) => tool.startsWith(`${server}_`)),
    });
    const { refusal, command } = JSON.parse(execFileSync(program, ["gate", "hook"], { input }));
    if (refusal) throw new Error(refusal);
    if (tool === "bash") args.command = command;
  },

  // The model would otherwise take the wrapped commands for its own, and copy them.
  "experimental.chat.messages.transform": async (_, { messages }) => {
    for (const { tool, state } of messages.flatMap((message) => message.parts)) {
      if (tool === "bash" && typeof state.input.command === "string") {
        state.input.command = state.input.command.replace(WRAPPER, "");
      }
    }
  },
});
