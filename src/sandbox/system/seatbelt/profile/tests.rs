use super::*;

const TMP: &str = "/private/tmp";

/// A loop that works in this folder of `/Users/me`.
fn plan(workdir: &str) -> Plan {
    let mut plan = Plan { scratch: "/Users/me/.state/scratch".into(), ..Plan::default() };
    let work = Path::new("/Users/me").join(workdir);
    plan.rules.insert(TMP.into(), Rule::Scratch(plan.temporary()));
    plan.rules.insert("/private/var/folders".into(), Rule::Hide);
    plan.rules.insert("/Users/me".into(), Rule::Scratch(plan.scratch_home()));
    plan.rules.insert("/Users/me/.cargo/bin".into(), Rule::Read);
    plan.rules.insert(work.join(".env"), Rule::StandIn("/notice".into()));
    plan.rules.insert(work.join(".git/hooks"), Rule::Read);
    plan.pins.insert(work.join(".git"));
    plan.absent.push(work.join(".claude"));
    plan.rules.insert(work, Rule::Write);
    plan
}

fn shared(others: usize) -> Shared {
    let others_files = Some((0..others).map(|number| Path::new(TMP).join(format!("other{number}"))).collect());
    Shared {
        others_files,
        link: Path::new(TMP).join("ralph-1"),
        system_folders: vec!["/private/var/folders/ab/cd/T/ralph-1".into()],
    }
}

/// Seatbelt's verdict for commands: that of the operation's own rules, then of its family's, then of `commands.sb`.
fn allows(profile: &Profile, operation: &str, path: &str) -> bool {
    let covers = |line: &Line| match line.reach {
        Reach::Itself => line.path == Path::new(path),
        Reach::Below => Path::new(path).starts_with(&line.path),
        Reach::Namesakes => path.starts_with(line.path.to_str().unwrap()),
    };
    let verdict = |name: &str| {
        let last = profile.0.iter().rfind(|line| line.operations.split(' ').any(|it| it == name) && covers(line));
        last.map(|line| line.allows)
    };
    let family = format!("{}*", operation.rsplit_once('-').unwrap().0);
    verdict(operation).or_else(|| verdict(&family)).unwrap_or(family == READ)
}

/// `r`ead, `s`tat, `w`rite, `m`ove and `c`onnect.
fn rights(profile: &Profile, path: &str) -> String {
    let operations = ["file-read-data", "file-read-metadata", "file-write-data", MOVE, CONNECT];
    "rswmc".chars().zip(operations).filter(|(_, it)| allows(profile, it, path)).map(|(letter, _)| letter).collect()
}

#[test]
fn commands_meet_the_walls_of_the_plan() {
    let profile = Profile::of(&plan("code/shop"), &shared(1));
    for (path, expected) in [
        ("/usr/bin/git", "rs"),
        ("/Users/me/code/shop/src/main.rs", "rswmc"),
        ("/Users/me/code/shop", "rswc"),
        ("/Users/me/code/shop/.git", "rswc"),
        ("/Users/me/code/shop/.git/hooks/pre-commit", "rs"),
        ("/Users/me/code/shop/.env", "s"),
        ("/Users/me/code/shop/.claude/settings.json", "rsc"),
        ("/Users/me/code", "rs"),
        ("/Users/me/code/other/file", ""),
        ("/Users/me/.ssh/id_rsa", ""),
        ("/Users/me/Library/Keychains/login.keychain-db", ""),
        ("/Users/me/.cargo/bin/cargo", "rs"),
        ("/Users/me/.cargo/credentials.toml", ""),
        ("/Users/me/.state/scratch/gate.json", ""),
        ("/Users/me/.state/scratch/host.sock", ""),
        ("/Users/me/.state/scratch/home/.npm", "rswmc"),
        ("/Users/me/.state/scratch/tmp/server.sock", "rswmc"),
        ("/private/tmp/new.txt", "rswm"),
        ("/private/tmp/other0/file", ""),
        ("/private/tmp/tmux-501/default", ""),
        ("/private/tmp/ralph-1", "rs"),
        ("/private/tmp/ralph-2", ""),
        ("/private/var/folders/ab/cd/T/xcrun_db", ""),
        ("/private/var/folders/ab/cd/T/ralph-1/xcrun_db", "rswmc"),
    ] {
        assert_eq!(rights(&profile, path), expected, "{path}");
    }
}

#[test]
fn the_keepers_socket_stays_shut_where_the_home_folder_is_the_workdir() {
    let mut plan = plan("");
    plan.rules.insert("/Users/me/.state".into(), Rule::Hide);
    assert_eq!(rights(&Profile::of(&plan, &shared(0)), "/Users/me/.state/scratch/host.sock"), "");
}

#[test]
fn tmp_is_shut_if_what_others_have_there_cannot_be_hidden() {
    for shared in [shared(MOST_OTHERS + 1), Shared { others_files: None, ..shared(0) }] {
        let profile = Profile::of(&plan("shop"), &shared);
        assert_eq!(rights(&profile, "/private/tmp/new.txt"), "");
        assert_eq!(rights(&profile, "/private/tmp/ralph-1"), "rs");
    }
}

#[test]
fn only_the_clis_own_file_is_opened_with_its_drafts() {
    let home = tempfile::tempdir().unwrap();
    let mut plan = Plan { purpose: Purpose::Cli, ..Plan::default() };
    plan.rules.insert(home.path().into(), Rule::Scratch("/scratch/home".into()));
    plan.rules.insert(home.path().join("inbox"), Rule::Read);
    std::fs::create_dir(home.path().join("inbox")).unwrap();
    for file in [".claude.json", "inbox/task.md"].map(|name| home.path().join(name)) {
        std::fs::write(&file, "").unwrap();
        plan.rules.insert(file, Rule::Write);
    }
    let profile = Profile::of(&plan, &Shared::default());
    let can_write = |name: &str| rights(&profile, home.path().join(name).to_str().unwrap()).contains('w');
    assert!(can_write(".claude.json.lock") && can_write("inbox/task.md"));
    assert!(!can_write("inbox/task.md.md"));
}

#[test]
fn a_path_is_a_parameter_and_never_a_part_of_the_text() {
    let odd = "a\"))(allow default)(\"";
    for purpose in [Purpose::Commands, Purpose::Cli, Purpose::Approved] {
        let arguments = Profile::of(&plan(odd), &shared(1)).arguments(purpose, &loopback("", 1, &[]));
        let [parameters @ .., flag, text] = &arguments[..] else { panic!() };
        assert_eq!(flag, "-p");
        assert!(!text.contains(odd) && parameters.iter().any(|it| it.ends_with(odd)));
        assert_eq!(text.matches("(param ").count(), parameters.len());
        let code = text.lines().filter(|line| !line.starts_with(';')).join("\n");
        assert_eq!(code.matches('(').count(), code.matches(')').count());
        assert_eq!(code.contains("(deny default)"), purpose == Purpose::Commands);
    }
}

#[test]
fn the_hosts_servers_are_out_of_reach_unless_they_are_allowed() {
    let listing = "Proto Recv-Q Send-Q  Local Address    Foreign Address  (state)\n\
                   tcp4       0      0  127.0.0.1.50000  *.*              LISTEN\n\
                   tcp6       0      0  ::1.5432         *.*              LISTEN\n\
                   tcp46      0      0  *.6379           *.*              LISTEN\n\
                   tcp4       0      0  127.0.0.1.3000   127.0.0.1.6379   ESTABLISHED\n";
    let open = |listing: &str| {
        let rules = loopback(listing, 50000, &[5432]);
        let is_open = |port: &u16| {
            let last = rules.lines().rfind(|line| line.contains(&format!(":{port}\"")) || line.contains(":*"));
            last.is_some_and(|line| line.starts_with("(allow"))
        };
        [3000, 5432, 6379, 50000].into_iter().filter(is_open).collect::<Vec<_>>()
    };
    assert_eq!(open(listing), [3000, 5432, 50000]);
    assert_eq!(open("what cannot be read"), [5432, 50000]);
}
