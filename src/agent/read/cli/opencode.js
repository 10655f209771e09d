// Adds to OpenCode's stream what it keeps to itself: its waits for a retry, and MCP servers that failed.
const tell = (type, fields) => process.stdout.write(`${JSON.stringify({ ...fields, type, timestamp: Date.now() })}\n`);

export const RalphEvents = async ({ client }) => {
  let hasLooked = false;
  return {
    event: async ({ event: { type, properties } }) => {
      if (type === "session.status" && properties.status.type === "retry") tell("retry", properties.status);
      // By the first step, every server has been tried.
      if (!hasLooked && type === "message.part.updated" && properties.part.type === "step-start") {
        hasLooked = true;
        for (const [name, { status }] of Object.entries((await client.mcp.status()).data ?? {})) {
          if (status !== "connected" && status !== "disabled") tell("mcp_failed", { name });
        }
      }
    },
  };
};
