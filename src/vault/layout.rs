//! Where things lie, relative to the vault.

use crate::machine::LoopId;
use crate::note::name::{self, below};
pub use crate::note::path::{DONE, HISTORY, INBOX, STATE};
use crate::note::{VaultPath, litter};

pub const PENDING: &str = "Ralph_State/Pending_Approval";
pub const APPROVED: &str = "Ralph_State/Approved";
pub const REJECTED: &str = "Ralph_State/Rejected";
pub const FOLDERS: [&str; 7] = [INBOX, DONE, STATE, HISTORY, PENDING, APPROVED, REJECTED];

pub const DASHBOARD: &str = "Ralph_State/Dashboard.md";
pub const MET: &str = "Ralph_State/vault.json";
pub const SCHEDULES: &str = "Ralph_State/schedules.json";
pub const OWNER: &str = "Ralph_State/owner.json";

// The files in a loop's folder.
pub const STATUS: &str = "status.json";
pub const LOOP_STATE: &str = "state.json";
pub const CONTROL: &str = "control.md";
pub const LOG: &str = "output.log";
pub const REPORT: &str = "report.md";
pub const RESULT: &str = "result.json";

pub fn live_folder(id: &LoopId) -> VaultPath {
    VaultPath::new(STATE).join(id)
}

pub fn ended_folder(id: &LoopId) -> VaultPath {
    VaultPath::new(HISTORY).join(id)
}

/// The ended loop whose folder or report this is.
pub fn ended_loop(path: &str) -> Option<LoopId> {
    let rest = below(HISTORY, path)?;
    LoopId::parse(rest.strip_suffix(REPORT).and_then(|folder| folder.strip_suffix('/')).unwrap_or(rest))
}

/// A note's path below `Needs_Action/`.
pub fn in_inbox(task: &str) -> &str {
    below(INBOX, task).unwrap_or(task)
}

/// Where a note belongs once it has succeeded.
pub fn done_path(task: &VaultPath) -> VaultPath {
    VaultPath::new(DONE).join(in_inbox(task))
}

/// What a change at some path concerns.
#[derive(Debug, PartialEq)]
pub enum Concern {
    /// One of the fixed folders.
    Folder,
    Flag,
    /// The record or the dashboard.
    Own,
    Inbox,
    /// Something in `Done/`, or at the top of the history.
    Filed,
    Request,
    Loop(LoopId),
    /// A sync tool's temporary file, which will become this note or `control.md`.
    Delivery(VaultPath),
    Nothing,
}

pub fn concern(path: &VaultPath) -> Concern {
    let path = path.as_str();
    let (folder, file) = (name::parent(path), name::file_name(path));
    let is_scratch = [".tmp", ".swap", ".log"].iter().any(|end| file.ends_with(end));
    match folder {
        _ if FOLDERS.contains(&path) => Concern::Folder,
        "" | INBOX | STATE if super::Flag::named(file).is_some() => Concern::Flag,
        _ if [MET, OWNER, DASHBOARD].contains(&path) => Concern::Own,
        _ if let Some(target) = delivery(folder, file) => Concern::Delivery(target),
        _ if below(INBOX, path).is_some()
            && !folder.split('/').any(name::is_hidden)
            && !file.starts_with(['.', '~']) =>
        {
            Concern::Inbox
        }
        _ if is_scratch || file == LOOP_STATE => Concern::Nothing,
        _ if folder == HISTORY || below(DONE, path).is_some() => Concern::Filed,
        PENDING | APPROVED | REJECTED => Concern::Request,
        _ => below(STATE, path)
            .and_then(|rest| LoopId::parse(rest.split('/').next()?))
            .map_or(Concern::Nothing, Concern::Loop),
    }
}

fn delivery(folder: &str, file: &str) -> Option<VaultPath> {
    let target = VaultPath::try_from(format!("{folder}/{}", litter::delivered_as(file)?)).ok()?;
    (below(INBOX, &target).is_some() || name::file_name(&target) == CONTROL).then_some(target)
}
