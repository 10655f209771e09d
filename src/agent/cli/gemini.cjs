// Loaded into Gemini CLI.

// The user's own hooks and MCP servers run outside its sandbox, where their files are.
const children = require("node:child_process");
const { spawn } = children;

// Those programs are not to load this.
const ownOption = ` --require=${JSON.stringify(__filename)}`;

children.spawn = (program, args, options) => {
  const env = options?.env ?? {};
  // A shell command has the second variable too, but no input.
  const isUsers = (env.GEMINI_PROJECT_DIR || env.GEMINI_CLI) && options.stdio?.[0] === "pipe";
  if (!isUsers || args.some((arg) => arg.includes("printenv RALPH_HOOK"))) return spawn(program, args, options);
  const NODE_OPTIONS = (env.NODE_OPTIONS ?? "").replace(ownOption, "");
  const outside = { ...env, NODE_OPTIONS, RALPH_GATE: __dirname };
  return spawn(RALPH_PROGRAM, ["gate", "host", program, ...args], { ...options, env: outside });
};

// A project's `.env` may be the agent's, and could send the CLI's key to another server. No flag turns its loading off.
const fs = require("node:fs");
const { existsSync } = fs;
fs.existsSync = (path) => {
  const isProjects = typeof path === "string" && path.endsWith("/.env") && !path.endsWith("/.gemini/.env");
  return !(isProjects && new Error().stack.includes("findEnvFile")) && existsSync(path);
};

require("node:module").syncBuiltinESMExports();
