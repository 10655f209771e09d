//! A vault in a temporary folder, and loops whose agent is a closure or a shell script.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::BString;
use ralph::workspace::checkpoint::{Activity, Checkpoints, Place, Recorder, Scope, Turn, Undone};
use tempfile::TempDir;

pub struct Rig {
    pub home: TempDir,
    pub vault: PathBuf,
    pub checkpoints: Checkpoints,
    pub place: Place,
    pub recorder: Recorder,
}

/// The mode, and the bytes or the target, at each path.
pub type Picture = BTreeMap<PathBuf, (u32, BString)>;

pub const TURN: Turn = Turn { iteration: 1, is_check: false, lock: None, is_told_to_end: &|| false };

impl Rig {
    pub fn new(script: &str) -> Self {
        let home = TempDir::new().unwrap();
        let [vault, host] = ["vault", "host"].map(|name| home.path().canonicalize().unwrap().join(name));
        let note_folders = ["Needs_Action", "Done"];
        note_folders.iter().for_each(|folder| fs::create_dir_all(vault.join(folder)).unwrap());
        let checkpoints = Checkpoints {
            folder: host.join("checkpoints"),
            kept: host.join("undone"),
            live_loops: host.join("loops"),
            inbox: vault.join("Needs_Action"),
            left_out: vec![vault.join("Ralph_State")],
            busy: vec![vault.join(".obsidian")],
            vault: vault.clone(),
            home: host,
        };
        let place = Place { note_folders: note_folders.map(Into::into).into(), copies: true, ..Place::default() };
        let rig = Self { home, vault, checkpoints, place, recorder: Recorder::default() };
        rig.sh(script);
        rig
    }

    pub fn scope(&self, id: &str) -> Scope {
        let notes = vec![format!("Needs_Action/{id}.md")];
        Scope {
            checkpoints: self.checkpoints.clone(),
            loop_id: id.into(),
            place: self.place.clone(),
            notes,
            ..Scope::default()
        }
    }

    /// Returns what is read-only to a guarded agent.
    pub fn begin(&mut self, id: &str) -> Vec<PathBuf> {
        self.recorder.begin(&self.scope(id), TURN).unwrap().unrecorded
    }

    /// Says whether there was progress.
    pub fn end(&mut self, id: &str, activity: Option<&Activity>) -> bool {
        self.recorder.end(&self.scope(id), activity).unwrap()
    }

    pub fn iterate(&mut self, id: &str, script: &str) -> bool {
        self.begin(id);
        self.sh(script);
        self.end(id, None)
    }

    /// The report's lines.
    pub fn changes(&self, id: &str) -> Vec<String> {
        let summary = Recorder::default().final_history(&self.checkpoints, id).unwrap().unwrap().summary();
        let own = summary
            .files
            .iter()
            .map(|it| format!("{} {}{}", it.kind, it.path, if it.is_lost { " (lost)" } else { "" }));
        own.chain(summary.also_gone.iter().map(|it| format!("also gone {}", it.path))).collect()
    }

    pub fn diff(&self, id: &str) -> String {
        let (mut recorder, mut diff) = (Recorder::default(), Vec::new());
        let history = recorder.history(&self.checkpoints, id).unwrap().unwrap();
        history.diff(None, &|path| path.ends_with(".env"), &mut diff).unwrap();
        String::from_utf8(diff).unwrap()
    }

    pub fn undo(&self, id: &str, paths: &[&str]) -> Undone {
        self.checkpoints.undo(id, &paths.iter().map(Into::into).collect::<Vec<_>>(), &self.vault).unwrap()
    }

    /// Returns the paths that it left.
    pub fn undo_all(&self, id: &str) -> Vec<String> {
        self.undo(id, &[]).left.iter().map(|left| left.path.display().to_string()).collect()
    }

    pub fn sh(&self, script: &str) -> String {
        sh(&self.vault, script)
    }

    /// Of the stores.
    pub fn size(&self) -> usize {
        picture(&self.checkpoints.folder).values().map(|(_, bytes)| bytes.len()).sum()
    }

    pub fn picture(&self) -> Picture {
        picture(&self.vault)
    }
}

pub fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "test").env(format!("GIT_{role}_EMAIL"), "test@example.test");
    }
    let config = "'init.defaultBranch=main' 'maintenance.auto=false' 'init.templateDir='";
    let output = command.env("GIT_CONFIG_PARAMETERS", config).env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

pub fn picture(root: &Path) -> Picture {
    let (mut picture, mut paths) = (Picture::new(), vec![root.to_owned()]);
    while let Some(path) = paths.pop() {
        let meta = path.symlink_metadata().unwrap();
        let mut bytes = Vec::new();
        if meta.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if meta.is_symlink() {
            bytes = path.read_link().unwrap().into_os_string().into_vec();
        } else if meta.is_file() {
            bytes = fs::read(&path).unwrap();
        }
        picture.insert(path.strip_prefix(root).unwrap().into(), (meta.mode(), bytes.into()));
    }
    picture
}

/// Only objects may have been added, since an undo never takes one out of a repository.
pub fn assert_restored(now: &Picture, then: &Picture) {
    let is_new_object = |path: &&PathBuf| !then.contains_key(*path) && path.to_string_lossy().contains(".git/objects/");
    let paths = now.keys().filter(|path| !is_new_object(path)).chain(then.keys());
    let differing: Vec<_> = paths.filter(|path| now.get(*path) != then.get(*path)).collect();
    assert_eq!(differing, [] as [&PathBuf; 0]);
}
