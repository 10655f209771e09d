//! What a service gets of the shell's environment. A unit is no place for secrets.

/// These decide which programs, settings, provider and network the watcher and its agents find.
const CARRIED: [&str; 27] = [
    "PATH",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_HOME",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "CLOUD_ML_REGION",
    "AWS_PROFILE",
    "AWS_REGION",
    "GOOGLE_GENAI_USE_VERTEXAI",
    "GOOGLE_GENAI_USE_GCA",
    "GOOGLE_CLOUD_PROJECT",
    "GOOGLE_CLOUD_LOCATION",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NO_PROXY",
];
/// These are carried if they are a host and no more: a password may stand before it, or a key after it.
const ADDRESSES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
/// How the names of other variables start or end that an agent may need.
const STARTS: [&str; 9] =
    ["ANTHROPIC_", "CLAUDE_CODE_", "CODEX_", "OPENAI_", "GEMINI_", "GOOGLE_", "OPENCODE_", "AWS_", "AZURE_"];
const ENDS: [&str; 2] = ["_API_KEY", "_TOKEN"];

#[derive(Default)]
pub struct Environment {
    pub carried: Vec<(String, String)>,
    /// The names of what an agent may need and will not get.
    pub left_out: Vec<String>,
}

impl Environment {
    pub fn of_this_shell() -> Self {
        let mut environment = Self::default();
        for (name, value) in std::env::vars_os() {
            let Ok(name) = name.into_string() else { continue };
            // The proxies' names come in either case.
            let known = name.to_uppercase();
            let (is_carried, is_address) = (CARRIED.contains(&&*known), ADDRESSES.contains(&&*known));
            let is_related =
                STARTS.iter().any(|start| name.starts_with(start)) || ENDS.iter().any(|end| name.ends_with(end));
            match value.into_string() {
                Ok(value) if is_carried || is_address && is_only_a_host(&value) => {
                    environment.carried.push((name, value))
                }
                _ if is_carried || is_address || is_related => environment.left_out.push(name),
                _ => {}
            }
        }
        environment.carried.sort();
        environment.left_out.sort();
        environment
    }
}

fn is_only_a_host(address: &str) -> bool {
    let host = address.split_once("://").map_or(address, |(_, rest)| rest);
    !host.trim_end_matches('/').trim_end_matches("/v1").contains(['@', '/', '?', '#'])
}
