//! All of git works in a worktree, however the user's repository is set up.

use super::*;
use crate::support::lacks;

const ALL_OF_GIT: &str = include_str!("../../data/all-of-git.sh");

fn refs(t: &Test, code: &Path) -> String {
    t.git(code, "for-each-ref --format=%(refname)")
}

#[test]
fn all_of_git_works_and_the_user_gains_one_branch() {
    for format in ["", "--ref-format=reftable", "--object-format=sha256"] {
        let (t, code) = with_repository(&format!("({ALL_OF_GIT}) && promise"));
        fs::remove_dir_all(code.join(".git")).unwrap();
        if !t
            .command("git")
            .args(["init", "-qb", "main"])
            .args(format.split_terminator(' '))
            .arg(&code)
            .status()
            .unwrap()
            .success()
        {
            eprintln!("skipped: this git has no {format}");
            continue;
        }
        sh(&t, &code, "git add .; git commit -qm first; echo mine >file.txt; git stash -q");
        t.note("task", "max_iterations: 1").until_idle().succeeds();

        assert_eq!(refs(&t, &code), format!("refs/heads/main\nrefs/heads/{}\nrefs/stash", branch(&t, "task")));
        assert_eq!(t.git(&code, "stash list").lines().count(), 1);
        assert_eq!(changes(&t, &code, "task"), "A picked\nA rebased\nA stashed\nA upstream");
        t.git(&code, "fsck --strict");
    }
}

#[test]
fn the_users_identity_hooks_and_excludes_apply_and_signing_is_no_obstacle() {
    let (t, code) =
        with_repository("echo 1 >one; echo 2 >a.swp; echo 3 >local; git add -A; git commit -qm one; promise");
    put(&t.outside("home/work.inc"), b"[user]\nname = At \"Work\"\nemail = work@example.com\n");
    let global = format!("[includeIf \"gitdir:{}/\"]\npath = work.inc\n", code.display());
    put(&t.outside("home/.gitconfig"), global.as_bytes());
    put(&t.outside("home/.config/git/ignore"), b"*.swp");
    sh(
        &t,
        &code,
        r#"echo local >>.git/info/exclude; git config commit.gpgsign true; git config gpg.format ssh
        git config user.signingkey /no/key; git config hooks.word hooked
        printf '#!/bin/sh\ngit config hooks.word >"$1"\n' >.git/hooks/commit-msg; chmod +x .git/hooks/commit-msg"#,
    );
    t.note("task", "").until_idle().succeeds();

    assert_eq!(t.git(&code, &format!("log --format=%an:%s main..{}", branch(&t, "task"))), "At Work:hooked");
    assert_eq!(changes(&t, &code, "task"), "A one");
}

#[test]
fn hooks_in_an_ignored_folder_run() {
    let (t, code) = with_repository("echo 1 >one; git add -A; git commit -qm one; promise");
    sh(
        &t,
        &code,
        r#"mkdir -p .husky/_; echo '*' >.husky/_/.gitignore; git config core.hooksPath .husky/_
        printf '#!/bin/sh\necho husky >"$1"\n' >.husky/_/commit-msg; chmod +x .husky/_/commit-msg"#,
    );
    t.note("task", "").until_idle().succeeds();

    assert_eq!(t.git(&code, &format!("log --format=%s main..{}", branch(&t, "task"))), "husky");
    assert!(!kept(&t, "task", "").exists());
}

#[test]
fn an_edit_in_a_submodule_reaches_a_branch_there() {
    let (t, code) = with_repository("echo edited >>lib/file.txt; git -C lib status -s >seen; promise");
    t.repository("lib");
    sh(&t, &code, "git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib; rm -rf ../lib");
    t.note("task", "").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "M lib\nA seen");
    assert_eq!(shown(&t, &code, "task", "seen"), "M file.txt");
    let recorded = t.git(&code, &format!("rev-parse {}:lib", branch(&t, "task")));
    assert_eq!(t.git(&code.join("lib"), &format!("rev-parse {}", branch(&t, "task"))), recorded);
    assert_eq!(shown(&t, &code.join("lib"), "task", "file.txt"), "first\nedited");
    assert_eq!(t.git(&code, "status --short"), "");
    assert!(!kept(&t, "task", "").exists());
}

#[test]
fn a_file_in_a_submodule_that_is_not_checked_out_is_no_success() {
    let (t, code) = with_repository("echo new >lib/new; promise");
    t.repository("lib");
    let add = "git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib";
    sh(&t, &code, &format!("{add}; git submodule deinit -q lib"));
    t.note("task", "max_iterations: 2").until_idle().exits(3);

    assert_has(t.prompt("task", 2), "The work in lib cannot be put on the branch");
}

#[test]
fn a_sparse_partial_and_shallow_clone_keeps_its_shape_and_takes_any_file() {
    let (t, code) = with_repository("ls >in/seen; mkdir out; echo new >out/new; echo changed >out/old; promise");
    let origin = t.repository("origin");
    sh(
        &t,
        &origin,
        "mkdir in out; echo 1 >in/old; echo 2 >out/old; echo 3 >out/other; git add .; git commit -qm more
        git config uploadpack.allowFilter true; cd ..; rm -rf code
        git clone -q --depth 1 --filter=blob:none --sparse file://$PWD/origin code; git -C code sparse-checkout set in",
    );
    t.note("task", "").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A in/seen\nA out/new\nM out/old");
    assert_eq!(shown(&t, &code, "task", "in/seen"), "file.txt\nin");
}

#[test]
fn the_users_own_linked_worktree_is_a_repository_like_any() {
    let (t, code) = with_repository("cp side copy; promise");
    sh(&t, &code, "git worktree add -q linked; cd linked; echo side >side; git add .; git commit -qm side");
    t.note("task", &format!("workdir: {}/linked", code.display())).until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A copy\nA side");
}

#[test]
fn large_files_come_from_the_users_store_and_go_into_it() {
    if lacks("git-lfs", &["version"]) {
        return;
    }
    let (t, code) = with_repository("cat old.bin old.bin >new.bin; promise");
    let t = t.tools("git-lfs");
    sh(&t, &code, "git lfs install; git lfs track '*.bin'; echo large >old.bin; git add .; git commit -qm large");
    t.note("task", "").until_idle().succeeds();

    assert_has(shown(&t, &code, "task", "new.bin"), "oid sha256:");
    assert_eq!(sh(&t, &code, &format!("git switch -q {}; cat new.bin", branch(&t, "task"))), "large\nlarge");
}

#[test]
fn git_crypt_shows_plain_text_and_commits_cipher_text() {
    if lacks("git-crypt", &["--version"]) {
        return;
    }
    let (t, code) = with_repository("grep -q plain a.enc && echo more >>a.enc && promise");
    let t = t.tools("git-crypt");
    let attributes = "echo '*.enc filter=git-crypt' >.gitattributes";
    sh(&t, &code, &format!("git-crypt init; {attributes}; echo plain >a.enc; git add .; git commit -qm secret"));
    t.note("task", "max_iterations: 1").until_idle().succeeds();

    let name = branch(&t, "task");
    assert_eq!(sh(&t, &code, &format!("git cat-file blob {name}:a.enc | head -c 9 | tr -d '\\0'")), "GITCRYPT");
    assert_eq!(sh(&t, &code, &format!("git switch -q {name}; cat a.enc")), "plain\nmore");
}

#[test]
fn a_branch_called_ralph_is_no_obstacle() {
    let (t, code) = with_repository("echo new >new; promise");
    t.git(&code, "branch ralph");
    t.note("task", "").until_idle().succeeds();

    let name = format!("ralph-{}", t.id("task"));
    assert_eq!(t.git(&code, &format!("diff --name-only main {name}")), "new");
    assert_has(report(&t, "task"), &name);
}

#[test]
fn a_worktree_that_is_deleted_by_hand_is_made_again_with_its_commits_and_setup() {
    let (t, code) = with_repository("echo $N >$N; git add $N; git commit -qm $N; [ $N = 2 ] && promise; true");
    let t = t.config("checks: {install: 'echo ran >>installed'}");
    t.note("task", "max_iterations: 1\nsetup: install").until_idle().exits(3);
    fs::remove_dir_all(t.outside("home/.local/state/ralph/worktrees")).unwrap();
    t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A 1\nA 2\nA installed");
}

#[test]
fn files_outlive_their_git_folder() {
    let (t, code) = with_repository("echo new >new; rm -rf .git; promise");
    t.note("task", "").until_idle().succeeds();
    assert_eq!(changes(&t, &code, "task"), "A new");
}

#[test]
fn a_linked_worktree_of_format_1_carries_on_to_its_branch() {
    let (t, code) = with_repository("[ $N = 2 ] && git stash -q && git stash pop -q && echo 4 >later && promise; true");
    t.note("task", "max_iterations: 1").until_idle().exits(3);
    let path = t.outside("home/.local/state/ralph/worktrees").join(t.id("task"));
    let (path, name) = (path.display(), branch(&t, "task"));
    sh(
        &t,
        &code,
        &format!(
            "rm -rf {path} {path}.json; git worktree add -q {path} {name}; cd {path}
            echo 1 >committed; git add .; git commit -qm one; echo 2 >staged; git add .; echo 3 >untracked; rm file.txt"
        ),
    );
    t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();

    assert_eq!(changes(&t, &code, "task"), "A committed\nD file.txt\nA later\nA staged\nA untracked");
    assert_has(report(&t, "task"), "5 files changed");
    assert_no_worktree_is_left(&t, &code);
}

#[test]
fn a_branch_that_the_user_has_checked_out_is_not_moved_under_them() {
    let (t, code) = with_repository("echo $N >$N; git add $N; git commit -qm $N; [ $N = 2 ] && promise; true");
    t.note("task", "max_iterations: 1").until_idle().exits(3);
    let name = branch(&t, "task");
    assert_eq!(sh(&t, &code, &format!("git switch -q {name}; cat 1")), "1");
    t.answer(&t.request("task", 1), "Approved").until_idle().succeeds();

    assert_eq!(t.git(&code, "status --short"), "");
    assert_eq!(t.git(&code, &format!("diff --name-only {name} {name}-2")), "2");
    assert_has(report(&t, "task"), &format!("{name}-2"));
}

#[test]
fn history_that_the_agent_rewrites_replaces_what_it_had_handed_on() {
    let (t, code) = with_repository(
        "echo $N >one; git add one; case $N in 1) git commit -qm draft;; 2) git commit -q --amend -m final; promise;; esac",
    );
    t.note("task", "").until_idle().succeeds();
    assert_eq!(t.git(&code, &format!("log --format=%s main..{}", branch(&t, "task"))), "final");
}
