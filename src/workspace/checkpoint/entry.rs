//! What a checkpoint knows of one path.

use std::fmt;

use bstr::BString;
use rustix::fs::{FileType, RawMode};
use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970.
pub type Nanos = i64;

pub fn nanos(time: crate::machine::Time) -> Nanos {
    time.timestamp_nanos_opt().unwrap_or(Nanos::MAX)
}

pub fn now() -> Nanos {
    nanos(chrono::Utc::now())
}

/// The name of a content: the first half of its BLAKE3 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id([u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stat {
    /// The kind of file and its permissions.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub inode: u64,
    pub len: u64,
    pub modified: Nanos,
    /// Unlike the time of modification, this one cannot be set back.
    pub changed: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    File(Id),
    /// A file that was not read, being too large or closed to Ralph. Its id stands for its [`Stat`].
    Unread(Id, Spare),
    /// Its content is its target.
    Link(Id),
    Folder,
    /// A folder that a build makes again.
    Built,
    /// A folder that cannot be listed. What was known of its entries stands.
    Closed,
    /// A socket, a pipe or a device.
    Special,
}

/// What the store has in place of an unread file's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spare {
    None,
    Reflink,
    /// It outlasts a deletion, but not a write. Only for git's packs, which git never writes to.
    HardLink,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub node: Node,
    pub stat: Stat,
    /// It was so new that another write could have left the same [`Stat`], so it is read again.
    pub is_racy: bool,
    /// It was seen with checkpoints off, so no copy was made.
    pub is_skipped: bool,
    /// How many loops had begun in the store when the path first appeared.
    pub since: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: BString,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    pub is_own: bool,
}

impl From<blake3::Hash> for Id {
    fn from(hash: blake3::Hash) -> Self {
        Self(std::array::from_fn(|at| hash.as_bytes()[at]))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl From<rustix::fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    fn from(stat: rustix::fs::Stat) -> Self {
        let time = |seconds: i64, nanos: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self {
            mode: stat.st_mode as u32,
            user: stat.st_uid,
            group: stat.st_gid,
            inode: stat.st_ino as u64,
            len: stat.st_size as u64,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }
}

impl Stat {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as RawMode)
    }

    pub fn is_folder(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub fn permissions(&self) -> u32 {
        self.mode & 0o7777
    }

    /// Whether a write at this time could go unseen. Files are stamped by a clock that ticks, and
    /// some filesystems keep only every other second.
    pub fn is_racy(&self, at: Nanos) -> bool {
        let tick = if self.changed % 10_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        self.changed.abs_diff(at) < tick
    }
}

impl Entry {
    pub fn id(&self) -> Option<Id> {
        match self.node {
            Node::File(id) | Node::Unread(id, _) | Node::Link(id) => Some(id),
            Node::Folder | Node::Built | Node::Closed | Node::Special => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        self.stat.is_folder()
    }

    /// Whether an agent could destroy what is there for good.
    pub fn is_exposed(&self) -> bool {
        !self.is_skipped && matches!(self.node, Node::Unread(_, Spare::None | Spare::HardLink) | Node::Closed)
    }

    /// The same kind, permissions and content. Times do not count.
    pub fn is_same(one: Option<&Self>, other: Option<&Self>) -> bool {
        let essence = |entry: &Self| (entry.stat.mode, entry.id());
        let is_unread = |entry: &Self| matches!(entry.node, Node::Unread(..));
        one.map(essence) == other.map(essence)
            || one.zip(other).is_some_and(|(one, other)| one.stat == other.stat && is_unread(one) != is_unread(other))
    }

    /// Whether this is an unread file that was moved or restored, which gives it a new id.
    pub fn is_twin_of(&self, unread: &Self) -> bool {
        let looks = |stat: &Stat| (stat.kind(), stat.len, stat.modified);
        matches!(unread.node, Node::Unread(..)) && looks(&self.stat) == looks(&unread.stat)
    }
}

impl Change {
    pub fn is_deletion(&self) -> bool {
        self.after.is_none()
    }

    pub fn is_addition(&self) -> bool {
        self.before.is_none()
    }

    /// Whether there is no difference that an undo could take back.
    pub fn is_void(&self) -> bool {
        let node = |entry: &Option<Entry>| entry.map(|entry| entry.node);
        let sides = (node(&self.before), node(&self.after));
        matches!(sides, (None | Some(Node::Built | Node::Special), None | Some(Node::Built)))
            || Entry::is_same(self.before.as_ref(), self.after.as_ref())
    }
}
