//! Turns for the script of `rigs/mock_model.py`.

use serde_json::{Value, json};

pub fn say(text: &str) -> Value {
    json!({"say": text})
}

pub fn run(command: &str) -> Value {
    json!({"run": command})
}

pub fn promise() -> Value {
    say("That is all.\n\n<promise>TASK_COMPLETE</promise>")
}
