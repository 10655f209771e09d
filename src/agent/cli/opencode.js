// Ralph's plug-in for OpenCode: puts each tool call to `ralph gate hook`.
import { execFileSync } from "node:child_process";

const WRAPPER = /^exec .* gate run .*\n/;

export const Ralph = async ({ directory }, { program, agent }) => ({
  // Ralph's agent is denied every tool until this runs.
  config: async (config) => {
    // What a subagent costs is never reported, so no budget would hold.
    config.agent[agent].permission = { task: "deny" };
  },

  // Whatever is thrown here, a crash of the gate included, stops the call.
  "tool.execute.before": async ({ tool }, { args }) => {
    const input = JSON.stringify({ tool_name: tool, tool_input: args, cwd: directory });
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
