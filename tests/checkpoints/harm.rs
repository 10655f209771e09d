//! Random trees, random harm, an undo, and the same bytes.
//!
//! `RALPH_TREES` sets the number of trees, and `RALPH_SEED` replays one.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use ralph::workspace::checkpoint::Recorder;

use crate::rig::{Rig, assert_restored, picture, sh};

const NAMES: [&[u8]; 12] = [
    b"a",
    b"b.md",
    b"two words",
    b"-rf",
    b"line\nbreak",
    b"\xff\xfe",
    b".hidden",
    b"GIT~1",
    b"tab\t\"q\"\\",
    b"caf\xc3\xa9",
    b"cafe\xcc\x81",
    &[b'n'; 255],
];
const REPOSITORY: &str = "git init -q; echo 1 >f; git add f; git commit -qm 1; git branch side; git tag v1
    echo 2 >f; git stash -q; echo 3 >f; echo out >.gitignore; echo 4 >out";
const GIT_HARM: [&str; 8] = [
    "git reset -q --hard; git clean -qfdx",
    "git stash clear; git branch -D side; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now",
    "echo 5 >f; git commit -qam 5",
    "git checkout -qf --orphan other; git commit -qm 6",
    "git stash -qa",
    "git gc -q",
    "git config core.bare true",
    "rm -rf .git; git init -q",
];

struct Vandal {
    rng: Rng,
    root: PathBuf,
}

#[test]
fn an_undo_brings_back_the_same_bytes() {
    let number = |name| std::env::var(name).ok().map(|value: String| value.parse::<u64>().unwrap());
    for seed in number("RALPH_SEED").map_or(0..number("RALPH_TREES").unwrap_or(60), |seed| seed..seed + 1) {
        println!("RALPH_SEED={seed}");
        let mut rig = Rig::new("mkdir work outside; echo safe >outside/a");
        let mut vandal = Vandal { rng: Rng::with_seed(seed), root: rig.vault.join("work") };
        if vandal.rng.bool() {
            rig.place.workdir = Some(vandal.root.clone());
        }
        (0..vandal.rng.usize(5..40)).for_each(|_| vandal.create());
        let before = rig.picture();
        for _ in 0..vandal.rng.usize(1..4) {
            rig.begin("vandal");
            (0..vandal.rng.usize(1..12)).for_each(|_| vandal.harm());
            // The supervisor may be another each time, and may die before its checkpoint.
            if vandal.rng.bool() {
                rig.recorder = Recorder::default();
            }
            if vandal.rng.u8(..4) > 0 {
                rig.end("vandal", None);
            }
        }
        rig.changes("vandal");
        rig.diff("vandal");
        let harmed = rig.picture();

        let undone = rig.undo("vandal", &[]);
        assert!(undone.left.is_empty(), "{:?}", undone.left);
        let after = rig.picture();
        assert_restored(&after, &before);
        let kept = undone.kept.as_deref().map(picture).unwrap_or_default();
        for (path, (_, bytes)) in harmed.iter().filter(|(_, (_, bytes))| !bytes.is_empty()) {
            assert!(kept.values().chain(after.get(path)).any(|(_, it)| it == bytes), "the undo destroyed {path:?}");
        }
        let again = rig.undo("vandal", &[]);
        assert!(again.left.is_empty() && again.kept.is_none(), "{again:?}");
        assert_eq!(rig.picture(), after);
    }
}

impl Vandal {
    fn create(&mut self) {
        let path = self.free_path();
        match self.rng.u8(..30) {
            0..13 => self.write(&path),
            13..24 => fs::create_dir(path).unwrap(),
            24..29 => {
                let targets =
                    [self.root.join("../outside"), self.root.join("../outside/a"), "..".into(), "nowhere".into()];
                symlink(self.rng.choice(targets).unwrap(), path).unwrap();
            }
            _ => {
                fs::create_dir(&path).unwrap();
                sh(&path, REPOSITORY);
            }
        }
    }

    fn harm(&mut self) {
        let Some(path) = self.pick(|_, _| true) else { return self.create() };
        let meta = path.symlink_metadata().unwrap();
        match self.rng.u8(..9) {
            0 => remove(&path),
            1 => {
                let to = self.free_path();
                if !to.starts_with(&path) {
                    fs::rename(path, to).unwrap();
                }
            }
            2 => {
                remove(&path);
                match self.rng.u8(..3) {
                    0 => self.write(&path),
                    1 => fs::create_dir(path).unwrap(),
                    _ => symlink(self.root.join("../outside"), path).unwrap(),
                }
            }
            3 if !meta.is_symlink() => {
                let mode = self.rng.u32(..0o100) | if meta.is_dir() || self.rng.bool() { 0o700 } else { 0o600 };
                fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
            }
            // The same size and time, which git takes for no change.
            4 if meta.is_file() => {
                fs::write(&path, vec![b'x'; meta.len() as usize]).unwrap();
                File::open(path).unwrap().set_modified(meta.modified().unwrap()).unwrap();
            }
            5 if meta.is_file() => self.write(&path),
            6 | 7 => {
                if let Some(top) = self.pick(|path, is_folder| is_folder && path.join(".git/HEAD").exists()) {
                    sh(&top, &format!("set +e; {}; true", self.rng.choice(GIT_HARM).unwrap()));
                }
            }
            _ => self.create(),
        }
    }

    fn write(&mut self, path: &Path) {
        // Some contents repeat, and some span several of the store's chunks.
        let len = self.rng.choice([0, 1, 1, 20, 5000, 131_072, 300_000]).unwrap();
        fs::write(path, vec![self.rng.choice(*b"ab\n\0").unwrap(); len]).unwrap();
        fs::set_permissions(path, Permissions::from_mode(self.rng.choice([0o644, 0o600, 0o755]).unwrap())).unwrap();
    }

    fn free_path(&mut self) -> PathBuf {
        loop {
            let folder =
                self.pick(|_, is_folder| is_folder).filter(|_| self.rng.u8(..4) > 0).unwrap_or(self.root.clone());
            let mut name = self.rng.choice(NAMES).unwrap().to_vec();
            if folder.join(OsStr::from_bytes(&name)).symlink_metadata().is_ok() {
                name[0] = self.rng.alphanumeric() as u8;
            }
            let path = folder.join(OsStr::from_bytes(&name));
            if path.symlink_metadata().is_err() {
                return path;
            }
        }
    }

    fn pick(&mut self, fits: impl Fn(&Path, bool) -> bool) -> Option<PathBuf> {
        let all = ignore::WalkBuilder::new(&self.root)
            .standard_filters(false)
            .sort_by_file_name(OsStr::cmp)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build();
        let fitting = all.flatten().skip(1).filter(|entry| fits(entry.path(), entry.file_type().unwrap().is_dir()));
        self.rng.choice(fitting.map(|entry| entry.into_path()).collect::<Vec<_>>())
    }
}

fn remove(path: &Path) {
    fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).unwrap();
}
