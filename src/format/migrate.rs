//! From format 1 to format 2. It works on JSON, so that the types know only today's shape.

use serde_json::{Map, Value, json};

use super::Stored;
use crate::machine::Loop;
use crate::machine::filing::LoopResult;

impl Stored for Loop {
    fn migrate_from_1(json: &mut Value) {
        migrate_loop(json);
    }
}

impl Stored for LoopResult {
    fn migrate_from_1(json: &mut Value) {
        if let Value::Array(pair) = take(json, "branch")
            && let [repository, name] = &pair[..]
        {
            json["place"] = json!({"worktree": {"repository": repository, "folder": ""}});
            json["branch"] = json!({"name": name, "commits": "", "diffstat": ""});
        }
    }
}

/// Keys that it does not know stay, so that they are refused afterwards.
pub fn migrate_loop(state: &mut Value) {
    if !state.is_object() {
        return;
    }
    let mut task = gather(state, &["title", "note", "origin", "origin_digest", "away", "hints", "watched"]);
    task["conversation"] = take(state, "conversation");
    task["inherited"] = take(state, "inherited");
    task["author"] = if take(state, "outside") == true { "stranger" } else { "person" }.into();
    tracked_file(&mut task["note"]);
    tracked_file(&mut task["watched"]);
    state["task"] = task;

    let (count, mut settings) = (take(state, "requests"), take(state, "terms"));
    // Only a request to start or to change approves a command. One that was typed here is known as such.
    let is_only_request = count == 1 && state["phase"].get("asking").is_some();
    if (count == 0 || is_only_request) && settings.is_object() {
        let values = itertools::iproduct!(["base", "overrides"], ["verify", "setup"]);
        settings["check_names"] = values.filter_map(|(layer, key)| settings[layer].get(key).cloned()).collect();
    }
    state["settings"] = settings;
    state["requests"] = json!({"count": count, "pending_ask": take(state, "wish"), "grants": take(state, "grants")});

    let (place, placed_by, is_prepared) = (take(state, "place"), take(state, "placed_by"), take(state, "prepared"));
    if !place.is_null() {
        state["workspace"] =
            json!({"place": place, "workdir": placed_by[0], "worktree": placed_by[1], "is_prepared": is_prepared});
    }
    state["last_job"] = gather(state, &["serial", "agent"]);
    state["last_job"]["since"] = take(state, "job_since");
    rename(state, "tally", "usage");
    let stall = &mut state["usage"]["stall"];
    let (quiet, is_confirmed) = (take(stall, "quiet"), take(stall, "confirmed") == true);
    take(stall, "last_look");
    stall["quiet"] = quiet.as_array().filter(|_| is_confirmed).map_or(0, Vec::len).into();
    rename(&mut state["handover"], "mishap", "last_error");
    state["phase"] = phase(take(state, "phase"));
}

fn phase(old: Value) -> Value {
    if let Some(resting) = old.get("resting") {
        json!({"backoff": resting})
    } else if let Some(working) = old.get("working") {
        json!({"working": stage(working)})
    } else if let Some(claimed) = old.get("claimed") {
        json!({"claimed": {"claim": claim(&claimed[0]), "refusal": claimed[1]}})
    } else if let Some(ending) = old.get("ending") {
        match ending[1].as_str() {
            Some("wrap") => json!({"collecting": {"verdict": ending[0]}}),
            _ => json!({"cancelling": {"verdict": ending[0], "stage": stage(&ending[1])}}),
        }
    } else if let Some(ended) = old.get("ended") {
        json!({"ended": {"verdict": ended[0], "changes": ended[1]}})
    } else {
        old
    }
}

fn stage(old: &Value) -> Value {
    old.get("check").map_or_else(|| old.clone(), |by| json!({"prove": {"claim": claim(by), "step": "check"}}))
}

fn claim(by: &Value) -> Value {
    json!({"by": by, "passed": []})
}

fn tracked_file(file: &mut Value) {
    rename(file, "mark", "identity");
    let namesakes = file.get_mut("namesakes").and_then(Value::as_array_mut);
    for namesake in namesakes.into_iter().flatten() {
        rename(namesake, "identity", "inode");
    }
    if let Some(identity) = file.get_mut("identity") {
        rename(identity, "identity", "inode");
    }
}

fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default()
}

fn gather(object: &mut Value, keys: &[&str]) -> Value {
    keys.iter().map(|&key| (key.to_owned(), take(object, key))).collect::<Map<_, _>>().into()
}

fn rename(object: &mut Value, old: &str, new: &str) {
    if object.get(old).is_some() {
        object[new] = take(object, old);
    }
}
