// Adds to OpenCode's stream what it keeps to itself: its waits for a retry, its subagents' steps,
// and MCP servers that failed.
const tell = (type, fields) => process.stdout.write(`${JSON.stringify({ ...fields, type, timestamp: Date.now() })}\n`);

export const RalphEvents = async ({ client }) => {
  const subagents = new Set();
  let hasLooked = false;
  return {
    event: async ({ event: { type, properties } }) => {
      if (type === "session.status" && properties.status.type === "retry") tell("retry", properties.status);
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id);
      const part = type === "message.part.updated" ? properties.part : {};
      if (part.type === "step-finish" && subagents.has(part.sessionID)) tell("subagent_step", { part });
      // By the first step, every server has been tried.
      if (!hasLooked && part.type === "step-start") {
        hasLooked = true;
        for (const [name, { status }] of Object.entries((await client.mcp.status()).data ?? {})) {
          if (status !== "connected" && status !== "disabled") tell("mcp_failed", { name });
        }
      }
    },
  };
};
