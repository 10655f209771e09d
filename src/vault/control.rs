//! `control.md`: made once with blank keys, and the user's from then on.

use std::io;

use anyhow::{Context, anyhow};

use super::Vault;
use super::layout::{CONTROL, live_folder};
use crate::machine::facts::Control;
use crate::machine::state::Order;
use crate::machine::{Loop, LoopId};
use crate::note::front_matter::{self, FrontMatter};
use crate::note::{Key, Keys};
use crate::text;

const HELP: &str = "<!-- status: stopped, running or aborted. What you write below reaches the agent. -->";
const GUIDANCE_BYTES: usize = 8 * 1024;
const OFFERED: [Key; 4] = [Key::Status, Key::MaxIterations, Key::Timeout, Key::MaxCost];

/// The file as it was last seen; for a new loop, blank.
pub fn render(state: &Loop) -> String {
    let mut keys = state.settings.seen_in_control.clone();
    keys.extend(state.steering.order.map(|order| (Key::Status, order.to_string())));
    let blanks: String = OFFERED.iter().filter(|key| !keys.contains_key(key)).map(|key| format!("{key}:\n")).collect();
    let front = if keys.is_empty() {
        "---\n---\n".into()
    } else {
        front_matter::write(keys.iter().map(|(key, value)| (key, front_matter::typed(value))))
    };
    let front = front.replacen("---\n", &format!("---\n{blanks}"), 1);
    format!("{front}{HELP}\n{}\n", state.steering.guidance)
}

/// A file that cannot be read at all has a fault in every key, so that all keep their last value.
pub fn parse(bytes: &[u8], last_guidance: &str) -> Control {
    read(bytes).unwrap_or_else(|fault| Control {
        faults: Key::ALL.iter().map(|&key| (key, fault.clone())).collect(),
        guidance: last_guidance.into(),
        ..Control::default()
    })
}

fn read(bytes: &[u8]) -> Result<Control, String> {
    let text = text::decode(bytes)?;
    crate::note::check_for_conflict_markers(&text)?;
    let front = FrontMatter::of(&text)?;
    let (mut keys, mut faults) = front.keys();
    let order = keys.remove(&Key::Status).map(|typed| Order::parse(&typed)).transpose();
    let order = order.unwrap_or_else(|fault| {
        faults.insert(Key::Status, fault);
        None
    });
    let guidance = text::tail(front.body.replace(HELP, "").trim(), GUIDANCE_BYTES);
    Ok(Control { order, keys, faults, guidance, hints: front.hints() })
}

impl Vault {
    pub fn read_control(&self, id: &LoopId) -> io::Result<Option<Control>> {
        Ok(self.read(&format!("{}/{CONTROL}", live_folder(id)))?.map(|content| parse(&content.bytes, "")))
    }

    /// Sets keys and adds guidance, as a person would with an editor.
    pub fn edit_control(&self, state: &Loop, keys: &Keys, guidance: &str) -> anyhow::Result<()> {
        let path = format!("{}/{CONTROL}", live_folder(&state.id));
        let mut text = match self.read(&path)? {
            Some(content) => text::decode(&content.bytes).map_err(|fault| anyhow!(fault)).context(path.clone())?,
            None => render(state),
        };
        for (key, value) in keys {
            text = front_matter::set(&text, key.name(), value);
        }
        if !guidance.is_empty() {
            text = format!("{}\n\n{}\n", text.trim_end(), guidance.trim());
        }
        self.make_folder(&live_folder(&state.id))?;
        Ok(self.replace_durably(&path, text)?)
    }
}
