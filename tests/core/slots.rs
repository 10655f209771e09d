//! Where a loop works, and when there is room.

use chrono::TimeDelta;
use ralph::machine::slot::Place;
use ralph::machine::vault_usage::{Ceilings, VaultUsage};
use ralph::note::{Note, Settings};

use crate::world::{Host, World, noon, text};

#[test]
fn the_place_follows_from_workdir_and_worktree() {
    let worktree = |folder: &str| Ok(Place::Worktree { repository: "/code/shop".into(), folder: folder.into() });
    for (front, place) in [
        ("", Ok(Place::Vault)),
        ("workdir: /code/plain", Ok(Place::Folder("/code/plain".into()))),
        ("workdir: /code/shop", worktree("")),
        ("workdir: /code/shop/web", worktree("web")),
        ("workdir: /code/shop\nworktree: false", Ok(Place::Folder("/code/shop".into()))),
        ("worktree: true", Err("worktree: /vault is not in a git repository".into())),
    ] {
        let settings = Settings::default().with(&Note::read(text(front).as_bytes()).unwrap().keys);
        assert_eq!(Place::of(&settings, &Host::default().facts()), place, "{front}");
    }
}

#[test]
fn a_second_loop_starts_only_where_the_first_leaves_room() {
    let (plain, shop) = ("workdir: /code/plain", "workdir: /code/shop");
    for (parallel, first, is_first_paused, second, reason) in [
        (4, "", false, "", "waiting for its workdir"),
        (4, "", true, "", ""),
        (4, plain, true, plain, "waiting for its workdir"),
        (4, plain, false, "", ""),
        (4, shop, false, shop, ""),
        (1, shop, false, shop, "waiting for a free slot"),
        (1, plain, true, "", ""),
    ] {
        let mut other = World::begun(first);
        if is_first_paused {
            other.answer("<ask>Which?</ask>", None);
        }
        let host = Host { parallel, loops: [(other.state.id.clone(), other.state)].into(), ..Host::default() };
        let mut world = World::on(host, second);
        world.step();
        assert_eq!(world.state.has_job(), reason.is_empty(), "{first} / {second}: {}", world.reason());
        assert!(world.reason().starts_with(reason), "{}", world.reason());
    }
}

#[test]
fn an_hour_is_an_hour_after_the_clock_was_ahead() {
    let ceilings = Ceilings { iterations_per_hour: 2, ..Ceilings::default() };
    let mut usage = VaultUsage::default();
    usage.count_iteration(noon() + TimeDelta::days(30));
    assert!(usage.follow_clock(noon()));
    usage.count_iteration(noon());

    let (_, until) = usage.ceiling("claude", ceilings, noon()).unwrap();
    assert_eq!(until, noon() + TimeDelta::seconds(3601));
    assert_eq!(usage.ceiling("claude", ceilings, until), None);
}
