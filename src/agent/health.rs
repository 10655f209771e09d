//! What can be known of an agent before it runs.

use std::process::Stdio;

use serde_json::Value;

use super::{Agent, Kind};

/// Why the agent cannot reach its model, if that shows without calling the model.
pub fn login_problem(agent: &Agent) -> Option<String> {
    if agent.kind != Kind::Claude {
        return None;
    }
    let status = agent.program().ok()?.args(["auth", "status"]).stdin(Stdio::null()).output();
    let status: Value = serde_json::from_slice(&status.ok()?.stdout).ok()?;
    let advice = "Claude Code is not logged in; run `claude auth login`";
    (status["loggedIn"] == false).then(|| advice.to_owned())
}
