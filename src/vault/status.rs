//! `status.json`: a loop's state for scripts, and the one file that has two writers.

use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Vault;
use super::layout::{LOG, STATUS, ended_folder, live_folder};
use crate::disk::STORED_BYTES;
use crate::format::{FORMAT, Stored, to_json};
use crate::log::OrLog;
use crate::machine::facts::Edit;
use crate::machine::proof::Proof;
use crate::machine::slot::Place;
use crate::machine::state::Order;
use crate::machine::{Loop, LoopId, Phase, Status, Time};
use crate::note::{Key, Settings, VaultPath};
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusFile {
    pub format: u32,
    pub id: LoopId,
    pub task: VaultPath,
    pub title: String,
    pub status: Status,
    pub reason: Option<String>,
    /// What a success rests on, and what speaks against it.
    #[serde(default)]
    pub proof: Vec<Proof>,
    #[serde(default)]
    pub doubts: Vec<String>,
    pub iteration: u32,
    pub max_iterations: u32,
    pub agent: Option<String>,
    pub cost_usd: Option<f64>,
    pub started_at: Time,
    pub last_updated: Time,
    pub stopped_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub resume_at: Option<Time>,
    /// The user's repository, if it has a worktree. The branch and its last commit are known once it has ended.
    pub repository: Option<PathBuf>,
    pub branch: Option<String>,
    /// `None` also if the branch had no change.
    pub commit: Option<String>,
    /// When each [`Decision`] was made.
    pub landed: Option<Time>,
    pub continued: Option<Time>,
    pub undone: Option<Time>,
    #[serde(default)]
    pub log_file: String,
    /// Fingerprints of `status` and `max_iterations` as Ralph wrote them into this very copy.
    /// A difference is an edit; an older copy shows none.
    #[serde(default)]
    seal: [String; 2],
}

/// What a person has made of an ended loop.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Decision {
    Landed,
    Continued,
    Undone,
}

/// A stored file of which only the format is checked.
#[derive(Deserialize)]
pub(super) struct AnyJson(#[expect(dead_code)] Value);

impl Stored for AnyJson {}

/// In letters alone, so that no search for a word or a number replaces it too.
fn seal(value: impl ToString) -> String {
    let digest = text::digest(value.to_string());
    (0..10).map(|place| char::from(b'k' + (digest >> (place * 4) & 15) as u8)).collect()
}

impl StatusFile {
    pub fn of(state: &Loop) -> Self {
        let shown = &state.shown;
        let folder = if shown.status.is_final() { ended_folder(&state.id) } else { live_folder(&state.id) };
        let branch = if let Phase::Ended { changes, .. } = &state.phase { changes.branch.as_ref() } else { None };
        Self {
            format: FORMAT,
            id: state.id.clone(),
            task: state.task.note.path.clone(),
            title: state.task.title.clone(),
            status: shown.status,
            reason: shown.reason.clone(),
            proof: state.verdict().map(|verdict| verdict.proof.clone()).unwrap_or_default(),
            doubts: state.verdict().map(|verdict| verdict.doubts.clone()).unwrap_or_default(),
            iteration: state.usage.iteration,
            max_iterations: shown.max_iterations,
            agent: state.last_job.agent.clone(),
            cost_usd: state.usage.cost_usd.map(|cost| (cost * 1e6).round() / 1e6),
            started_at: state.started_at,
            last_updated: shown.last_updated,
            stopped_at: shown.stopped_at,
            finished_at: shown.finished_at,
            resume_at: shown.resume_at,
            repository: state.place().and_then(Place::repository).map(Into::into),
            branch: branch.map(|branch| branch.name.clone()),
            commit: branch.filter(|branch| branch.commit != branch.base).and_then(|branch| branch.commit.clone()),
            landed: None,
            continued: None,
            undone: None,
            log_file: format!("{folder}/{LOG}"),
            seal: [seal(shown.status), seal(shown.max_iterations)],
        }
    }

    /// Whether it has succeeded with work on a branch, and nobody has decided about that yet.
    pub fn awaits_landing(&self) -> bool {
        self.status == Status::Succeeded && self.commit.is_some() && self.decision().is_none()
    }

    /// What a person has made of it, in a word.
    pub fn decision(&self) -> Option<&'static str> {
        let made =
            [(self.landed, Decision::Landed), (self.undone, Decision::Undone), (self.continued, Decision::Continued)];
        made.into_iter().find(|(time, _)| time.is_some()).map(|(_, decision)| decision.into())
    }

    pub fn has_passed_check(&self) -> bool {
        self.proof.contains(&Proof::Check)
    }

    pub fn is_beyond_doubt(&self) -> bool {
        self.has_passed_check() && self.doubts.is_empty()
    }

    /// `ralph/x in /code/shop, landed`
    pub fn whereabouts(&self) -> Option<String> {
        let (branch, repository) = (self.branch.as_ref()?, self.repository.as_ref()?.display());
        let fate = self.decision().unwrap_or(if self.commit.is_some() { "not landed" } else { "no change" });
        Some(format!("{branch} in {repository}, {fate}"))
    }

    pub fn duration(&self) -> String {
        text::duration((self.finished_at.unwrap_or(self.last_updated) - self.started_at).to_std().unwrap_or_default())
    }

    /// What a success rests on, in a few words: `proof: check and reviewer`, or `no proof, 2 doubts`.
    pub fn assurance(&self) -> Option<String> {
        let proof = self.proved_by().map_or("no proof".into(), |proof| format!("proof: {proof}"));
        let doubts = match self.doubts.len() as u64 {
            0 => String::new(),
            doubts => format!(", {}", text::count(doubts, "doubt")),
        };
        (self.status == Status::Succeeded).then(|| proof + &doubts)
    }

    pub fn proved_by(&self) -> Option<String> {
        self.proof.iter().map(ToString::to_string).reduce(|one, other| format!("{one} and {other}"))
    }

    /// `2/10`
    pub fn progress(&self) -> String {
        format!("{}/{}", self.iteration, self.max_iterations)
    }
}

pub fn dollars(cost: Option<f64>) -> Option<String> {
    cost.map(|cost| if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") })
}

/// What someone has changed in a copy of the file. `None` if nothing; an error if it is torn.
pub fn edit(bytes: &[u8], current: &StatusFile) -> Result<Option<Edit>, String> {
    let json: Value = serde_json::from_str(&text::decode(bytes)?).map_err(|error| error.to_string())?;
    let [status, cap] = Deserialize::deserialize(&json["seal"]).unwrap_or_else(|_| current.seal.clone());
    let changed = |key: Key, sealed: String| {
        let value = json.get(key.name()).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned)).filter(|now| seal(now) != sealed)
    };
    let mut edit = Edit { digest: text::digest(bytes), ..Edit::default() };
    match changed(Key::Status, status).map(|typed| Order::parse(&typed)).transpose() {
        Ok(order) => edit.order = order,
        Err(fault) => edit.faults.push(fault),
    }
    if let Some(cap) = changed(Key::MaxIterations, cap) {
        match Settings::default().set(Key::MaxIterations, &cap) {
            Ok(_) => drop(edit.keys.insert(Key::MaxIterations, cap)),
            Err(fault) => edit.faults.push(format!("max_iterations: {fault}")),
        }
    }
    Ok(Some(edit).filter(|edit| edit.order.is_some() || !edit.keys.is_empty() || !edit.faults.is_empty()))
}

impl Vault {
    /// People edit this file too, so one that is not valid is no status rather than an error.
    pub fn read_status<T: DeserializeOwned>(&self, folder: &VaultPath) -> io::Result<Option<T>> {
        let bytes = self.read_whole(&folder.join(STATUS), STORED_BYTES)?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).or_log(&format!("read the status in {folder}"))))
    }

    /// The last status of a loop in the history.
    pub fn ended_status(&self, id: &LoopId) -> io::Result<Option<StatusFile>> {
        let status = self.read_status::<StatusFile>(&ended_folder(id))?;
        // A person can type `aborted` and move the folder, but only Ralph sets the time.
        Ok(status.filter(|status| status.finished_at.is_some()))
    }

    /// Notes in an ended loop's status when a decision was first made.
    pub fn record_decision(&self, id: &LoopId, decision: Decision, now: Time) -> io::Result<()> {
        let (folder, key): (_, &str) = (ended_folder(id), decision.into());
        let Some(mut json @ Value::Object(_)) = self.read_status(&folder)? else { return Ok(()) };
        if json[key].is_null() {
            json[key] = serde_json::json!(now);
            self.replace_durably(&folder.join(STATUS), to_json(&json))?;
        }
        Ok(())
    }

    /// Asks a loop to go on, as a person would with `jq`. It undoes a stop asked for in that way.
    pub fn ask_to_run(&self, state: &Loop) -> io::Result<()> {
        let folder = live_folder(&state.id);
        let Some(mut json @ Value::Object(_)) = self.read_status(&folder)? else { return Ok(()) };
        let halts = json["status"]
            .as_str()
            .is_some_and(|status| status == "waiting" || Order::parse(status) == Ok(Order::Stopped));
        if halts {
            json["status"] = Order::Running.to_string().into();
            self.replace(&folder.join(STATUS), to_json(&json))?;
        }
        Ok(())
    }
}
