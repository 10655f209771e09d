//! Ralph beside its peers and the machine's floor, in one run. Arguments pick measures by name.

mod branches;
mod checkpoints;
mod peers;
mod scale;
mod shell;
mod speed;
mod stage;
mod stand_in;
mod table;

const MEASURES: &[(&str, fn())] = &[
    ("drop", speed::drop_to_start),
    ("gap", speed::gap),
    ("rest", speed::at_rest),
    ("flood", speed::flood),
    ("gestures", speed::gestures),
    ("attach", speed::attach),
    ("large-vault", scale::large_vault),
    ("large-repository", scale::large_repository),
    ("checkpoint", checkpoints::beside_git),
    ("undo", checkpoints::diff_and_undo),
    ("worktree", branches::worktree),
    ("landing", branches::landing),
    ("shell", shell::call),
    ("drain", scale::drain),
    ("crowd", scale::crowd),
    ("marathon", scale::marathon),
];

fn main() {
    if let Some(folder) = std::env::var_os(stand_in::FOLDER) {
        return stand_in::act(folder.as_ref());
    }
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names: Vec<_> = MEASURES.iter().map(|&(name, _)| name).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the measures are {names:?}");
    for &(name, measure) in MEASURES {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            // What the last measure wrote must not slow this one's syncs.
            rustix::fs::sync();
            measure();
        }
    }
}
