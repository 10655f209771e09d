//! Decides which of a loop's changes an undo takes back, and which it leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::area::Area;
use super::entry::{Change, Entry, Nanos, Node};
use super::history::Net;
use super::path;
use super::repository::{self, Part};
use super::restore::{OPEN, parking_name};
use super::store::Store;
use super::undo::{Left, Request, Why};

pub struct Planner<'a> {
    pub area: &'a Area,
    /// Its index has the area as it is now.
    pub store: &'a Store,
    pub net: &'a Net,
    pub request: &'a Request,
    pub is_resumed: bool,
    /// When the loop's last round closed.
    pub ended: Nanos,
}

#[derive(Default)]
pub struct Plan {
    /// A folder comes before what is in it.
    pub steps: Vec<Step>,
    pub left: Vec<Left>,
    /// The read-only folders that the request does not have yet.
    pub opened: Vec<(OsString, u32)>,
}

pub struct Step {
    pub path: BString,
    pub present: Option<Entry>,
    pub wanted: Option<Entry>,
    /// Where the loop has moved the wanted file, of which there may be no copy.
    pub moved_to: Option<BString>,
}

/// A repository's refs go back together, or not at all.
#[derive(Default)]
struct Repository {
    has_moved_on: bool,
    /// Its refs go back and nobody has committed since, so the index has to follow them.
    is_rewound: bool,
    /// The loop made it.
    is_new: bool,
}

impl Planner<'_> {
    pub fn plan(&self) -> Plan {
        let changes = self.selected();
        let repositories = self.repositories(&changes);
        let unread = changes.values().filter(|it| matches!(it.after.map(|after| after.node), Some(Node::Unread(..))));
        let unread = unread.filter(|change| self.may_replace(change));
        let unread: BTreeMap<_, _> = unread.filter_map(|it| Some((self.present(it)?.stat.inode, *it))).collect();
        let mut plan = Plan::default();
        for (git, _) in repositories.iter().filter(|(_, repository)| repository.has_moved_on) {
            plan.left.push(Left { path: git.clone(), why: Why::ChangedSince });
        }
        for change in changes.values().filter(|change| !self.is_back(change)) {
            let path = self.area.absolute(&change.path);
            let (present, wanted) = (self.present(change), change.before.filter(|it| it.node != Node::Special));
            let git = repository::locate(&path).or(path.ends_with(".git").then_some((&path, Part::Other)));
            let may_replace = match git.and_then(|(git, part)| Some((repositories.get(git)?, part))) {
                Some((repository, Part::Object)) if wanted.is_none() && !repository.is_new => continue,
                // The same name holds the same object, however it is packed.
                Some((_, Part::Object)) if change.is_deletion() && present.is_some() => continue,
                Some((_, Part::Object)) if wanted.is_some() => self.may_replace(change),
                Some((repository, _)) if repository.has_moved_on => continue,
                Some((repository, Part::Bookkeeping)) if !repository.is_rewound && !self.may_replace(change) => {
                    continue;
                }
                Some((_, Part::Bookkeeping)) => true,
                _ => self.may_replace(change),
            };
            let is_twin = |other: &&&Change| {
                other.path != change.path
                    && wanted.zip(self.present(other)).is_some_and(|(wanted, it)| it.is_twin_of(&wanted))
            };
            let moved_to =
                wanted.and_then(|wanted| unread.get(&wanted.stat.inode).filter(is_twin)).map(|it| it.path.clone());
            let is_parked = |wanted: &Entry| self.is_resumed && self.area.absolute(&parking_name(wanted)).exists();
            if wanted.is_some_and(|it| !self.store.can_restore(&it) && moved_to.is_none() && !is_parked(&it)) {
                plan.left.push(Left { path, why: Why::NoCopy });
            } else if may_replace {
                plan.steps.push(Step { path: change.path.clone(), present, wanted, moved_to });
            } else if !(present.is_some_and(|it| it.is_folder())
                && change.is_deletion()
                && wanted.is_some_and(|it| it.is_folder()))
            {
                plan.left.push(Left { path, why: Why::ChangedSince });
            }
        }
        self.open_folders(&mut plan);
        plan
    }

    /// Adds a step that changes nothing for each read-only folder on the way, which is opened meanwhile.
    fn open_folders(&self, plan: &mut Plan) {
        let earlier = self
            .request
            .opened
            .iter()
            .filter_map(|(it, mode)| Some((path::relative(it.as_ref(), &self.area.root)?, *mode)));
        let earlier: BTreeMap<BString, u32> = earlier.collect();
        let paths = plan.steps.iter().flat_map(|step| step.moved_to.iter().chain([&step.path]));
        let mut folders: BTreeSet<BString> = paths.flat_map(|it| path::parents(it)).map(Into::into).collect();
        folders.extend(earlier.keys().cloned());
        folders.retain(|folder| plan.steps.binary_search_by(|step| step.path.cmp(folder)).is_err());
        for path in folders {
            let Some(mut entry) = self.store.state.index.get(&path).copied().filter(Entry::is_folder) else { continue };
            match earlier.get(&path) {
                Some(&mode) => entry.stat.mode = mode,
                None if entry.stat.mode & OPEN == OPEN => continue,
                None => plan.opened.push((self.area.absolute(&path).into(), entry.stat.mode)),
            }
            plan.steps.push(Step { path, present: Some(entry), wanted: Some(entry), moved_to: None });
        }
        plan.steps.sort_by(|one, other| one.path.cmp(&other.path));
    }

    /// A path can also ask for what is not counted as the loop's: that very file, or what has gone below it.
    fn selected(&self) -> BTreeMap<&BString, &Change> {
        let is_named = |change: &Change| self.request.paths.iter().any(|it| self.area.absolute(&change.path) == *it);
        let others =
            self.net.others.iter().filter(|(_, it)| is_named(it) || (it.is_deletion() && self.is_given(&it.path)));
        let own = self.net.own.iter().filter(|(path, _)| self.request.paths.is_empty() || self.is_given(path));
        others.chain(own).collect()
    }

    fn repositories(&self, changes: &BTreeMap<&BString, &Change>) -> BTreeMap<PathBuf, Repository> {
        let mut refs = BTreeMap::<PathBuf, Vec<&Change>>::new();
        for change in changes.values() {
            if let Some((git, part)) = repository::locate(&self.area.absolute(&change.path)) {
                let is_file = change.before.iter().chain(&change.after).any(|entry| !entry.is_folder());
                refs.entry(git.into()).or_default().extend((part == Part::Ref && is_file).then_some(change));
            }
        }
        refs.into_iter().map(|(git, refs)| (git.clone(), self.repository(&git, &refs))).collect()
    }

    fn repository(&self, git: &Path, refs: &[&Change]) -> Repository {
        let git = path::relative(git, &self.area.root).unwrap_or_default();
        let is_new = self.net.own.get(&git).is_some_and(|change| change.before.is_none_or(|it| !it.is_folder()))
            && (self.request.paths.is_empty() || self.is_given(&git));
        let is_old = |entry: &Entry| !is_new && entry.stat.changed <= self.ended;
        let is_untouched = |path: &BString| match self.net.own.get(path) {
            Some(change) => self.is_back(change) || self.may_replace(change),
            None => self.is_given(path) || self.store.state.index.get(path).is_none_or(is_old),
        };
        let mut watched: BTreeSet<BString> = refs.iter().map(|change| change.path.clone()).collect();
        if !refs.is_empty() {
            watched.insert(path::join(&git, b"HEAD"));
        }
        if is_new {
            let files =
                self.store.state.index.iter().filter(|(path, it)| path::is_within(path, &git) && !it.is_folder());
            let counts =
                |it: &BString| !matches!(repository::locate(&self.area.absolute(it)), Some((_, Part::Bookkeeping)));
            watched.extend(files.map(|(path, _)| path).filter(counts));
        }
        let has_moved_on = !watched.iter().all(is_untouched);
        let is_rewound = !refs.is_empty() && is_untouched(&path::join(&git, b"logs/HEAD"));
        Repository { has_moved_on, is_rewound, is_new }
    }

    fn present(&self, change: &Change) -> Option<Entry> {
        self.store.state.index.get(&change.path).copied()
    }

    fn is_given(&self, path: &[u8]) -> bool {
        self.request.paths.iter().any(|given| self.area.absolute(path).starts_with(given))
    }

    fn is_back(&self, change: &Change) -> bool {
        let present = self.present(change);
        let is_restored =
            |(present, before): (Entry, Entry)| present.is_twin_of(&before) && present.stat.mode == before.stat.mode;
        Entry::is_same(present.as_ref(), change.before.as_ref())
            || (present.zip(change.before).is_some_and(is_restored)
                && !Entry::is_same(present.as_ref(), change.after.as_ref()))
    }

    fn may_replace(&self, change: &Change) -> bool {
        let present = self.present(change);
        let is_as_left = Entry::is_same(present.as_ref(), change.after.as_ref());
        let is_folder = |entry: Option<Entry>| entry.is_some_and(|entry| entry.is_folder());
        // A crash may have come between the removal and the writing, or before a folder got its mode.
        let is_half_done = self.is_resumed
            && (present.is_none() || (is_folder(present) && (is_folder(change.before) || is_folder(change.after))));
        let was_given = self.is_given(&change.path)
            && present.is_none_or(|it| !self.is_resumed || it.stat.changed <= self.request.asked);
        was_given || (!self.net.mixed.contains(&change.path) && (is_as_left || is_half_done))
    }
}
