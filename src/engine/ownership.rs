//! That the vault is there, and that this copy is the one to run it.

use anyhow::{Result, bail};
use chrono::TimeDelta;

use super::{Engine, Notice, VaultState};
use crate::disk::Meta;
use crate::machine::Time;
use crate::supervisor::JobRunner;
use crate::vault::layout::{INBOX, OWNER};
use crate::vault::record::{Owner, Record};

/// How long the old owner may take to hear, through a sync tool, that it has been replaced.
pub const STAND_DOWN: TimeDelta = TimeDelta::seconds(20);

#[derive(Default)]
pub struct Ownership {
    /// `None` for a conversation, which leaves the vault as a whole to the watcher.
    pub owner: Option<Owner>,
    owned_since: Time,
    device: u64,
    /// The device of the folder beneath, if the vault is mounted on one.
    beneath: Option<u64>,
    owner_seen: Option<Meta>,
    pub gone_since: Option<Time>,
}

impl VaultState {
    /// Whether `owner` names this copy of the vault, even if it has been moved since.
    pub fn is_this_copy(&self, owner: &Owner) -> bool {
        let here = Owner::here(self.vault.root());
        here.succeeds(owner, &self.vault)
            || (here.is_on_machine_of(owner) && self.store.moved_from() == Some(&owner.path))
    }
}

impl Ownership {
    pub fn take(vault_state: &mut VaultState, take_over: bool, now: Time) -> Result<Self> {
        let owner = vault_state.conversation.is_none().then(|| Owner::here(vault_state.vault.root()));
        vault_state.store.make_root()?;
        if let Some(owner) = &owner {
            let remembered = vault_state.record.as_ref().and_then(|record| record.owner.clone());
            let named = vault_state.vault.read_owner()?.or(remembered);
            if let Some(other) = named.filter(|other| !take_over && !vault_state.is_this_copy(other)) {
                bail!(
                    "this vault is run by {other}. Steer it from here, or move the work here with `ralph watch --take-over`"
                );
            }
            vault_state.vault.make_folders()?;
            let record = Record { owner: Some(owner.clone()), ..vault_state.meet(now)? };
            vault_state.vault.write_record(&record)?;
            vault_state.record = Some(record);
        }
        let device = vault_state.vault.stat_root()?.map_or(0, |meta| meta.device);
        let parent = vault_state.vault.root().parent().map(|parent| vault_state.vault.disk().stat(parent));
        let beneath = parent.and_then(|meta| Some(meta.ok()??.device)).filter(|&it| it != device);
        let owned_since = vault_state.vault.stat(OWNER)?.map_or(Time::MIN_UTC, |meta| meta.modified.min(now));
        Ok(Self { owner, owned_since, device, beneath, ..Self::default() })
    }

    /// From when on no earlier owner can still have an agent at work.
    pub fn sole_from(&self) -> Time {
        self.owned_since + STAND_DOWN
    }
}

impl<C: JobRunner> Engine<C> {
    /// False while the vault is not there. Fails if another copy has taken it over.
    pub(super) fn check_ownership(&mut self) -> Result<bool> {
        let found = self.look_at_vault();
        let Some(named) = self.report("the vault", found) else {
            self.ownership.gone_since.get_or_insert(self.now);
            return Ok(false);
        };
        if self.ownership.gone_since.take().is_some() {
            self.notices.push(Notice::Said("the vault is back".into()));
            self.rescan();
        }
        match (named, &self.ownership.owner) {
            (Some(other), Some(owner)) if other != *owner => {
                self.end_jobs();
                bail!("{other} has taken this vault over, so this watcher stands down")
            }
            _ => Ok(true),
        }
    }

    /// Returns the owner, if that file has changed.
    fn look_at_vault(&mut self) -> Result<Option<Owner>> {
        let vault = &self.vault_state.vault;
        match vault.stat_root()? {
            Some(root)
                if Some(root.device) != self.ownership.beneath
                    && (root.device == self.ownership.device || vault.exists(INBOX)?) =>
            {
                self.ownership.device = root.device
            }
            // An empty mount point must not be taken for a vault whose notes have all gone.
            _ => bail!("{} is gone or unmounted; waiting for it to come back", vault.root().display()),
        }
        let seen = vault.stat(OWNER)?;
        let owner = if seen == self.ownership.owner_seen { None } else { vault.read_owner()? };
        self.ownership.owner_seen = seen;
        Ok(owner)
    }
}
