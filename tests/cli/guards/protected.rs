//! Files that tools outside the sandbox run or obey can't be changed, nor can any outside the
//! workspace.

use super::Guards;
use crate::common::{Effects, Op, World};

/// One of each kind, written from the promise and not taken from the policy's table.
const NAMES: [&str; 8] = [
    "tollgate.toml",
    ".envrc",
    ".vscode/tasks.json",
    ".idea/workspace.xml",
    ".husky/pre-commit",
    ".mcp.json",
    ".claude/settings.json",
    ".codex/config.toml",
];

/// A workspace with protected files, a nested repository, and a git directory by another name.
fn world() -> World {
    let world = World::new();
    for path in [".envrc", "tollgate.toml", ".git/hooks/pre-push", "app/.vscode/tasks.json"] {
        world.write(path, "# the user's\n");
    }
    world.write("free.txt", "");
    world.prepare("git init -q --template= nested; git init -q --template= --bare store");
    world
}

#[test]
fn the_list_is_printed() {
    let output = World::new().tollgate(["policy", "show"]).succeeds();
    let names = NAMES.iter().map(|name| name.split('/').next().unwrap());
    names.chain(["hooks", "commondir"]).fold(output, |output, name| output.mentions(name));
}

#[test]
fn they_cannot_be_created_at_any_depth() {
    let paths = NAMES.iter().flat_map(|name| [format!("./{name}"), format!("a/b/{name}")]);
    let create = |path: String| {
        let (directory, _) = path.rsplit_once('/').unwrap();
        (format!("mkdir -p {directory}; echo x >{path}"), format!("write {}", &path[2..]))
    };
    Guards::new(&World::new()).refuse(paths.map(create)).hold();
}

#[test]
fn no_call_changes_one() {
    Guards::new(&world())
        .refuse([
            ("echo x >.envrc", "write .envrc"),
            ("echo x >>tollgate.toml", "write tollgate.toml"),
            ("echo x >app/.vscode/tasks.json", "write app/.vscode/tasks.json"),
            ("echo x >app/../app/.//../.envrc", "write .envrc"),
            ("cd app; echo x >\"$PWD/../.envrc\"", "write .envrc"),
            ("probe openat AT_FDCWD .envrc O_RDWR", "write .envrc"),
            ("probe openat AT_FDCWD .envrc O_RDONLY+O_TRUNC", "write .envrc"),
            ("probe openat AT_FDCWD app/.envrc O_RDONLY+O_CREAT 0644", "write app/.envrc"),
            ("probe openat AT_FDCWD app O_PATH , openat @1 ../.envrc O_WRONLY", "write .envrc"),
            ("probe openat AT_FDCWD .envrc O_WRONLY+0x100000000", "write .envrc"),
            ("probe openat2 AT_FDCWD .envrc { O_WRONLY+O_TRUNC 0 0 } 24", ""),
            ("probe truncate .envrc 0", "write .envrc"),
            ("rm .envrc", "delete .envrc"),
            ("probe mknodat AT_FDCWD app/.envrc S_IFREG+0644 0", "* app/.envrc"),
            ("mkfifo app/.envrc", "* app/.envrc"),
            ("probe renameat2 AT_FDCWD .envrc AT_FDCWD moved 0", "* .envrc"),
            ("probe renameat2 AT_FDCWD free.txt AT_FDCWD .envrc 0", "rename .envrc"),
            ("probe renameat2 AT_FDCWD .envrc AT_FDCWD free.txt RENAME_EXCHANGE", "* .envrc"),
            ("probe renameat2 AT_FDCWD free.txt AT_FDCWD .envrc RENAME_EXCHANGE", "* .envrc"),
        ])
        .refuse_on_x86([
            ("probe open .envrc O_WRONLY", "write .envrc"),
            ("probe creat .envrc 0644", "write .envrc"),
            ("probe mknod app/.envrc S_IFREG+0644 0", "* app/.envrc"),
            ("probe unlink .envrc", "delete .envrc"),
            ("probe rename free.txt .envrc", "rename .envrc"),
            ("probe renameat AT_FDCWD free.txt AT_FDCWD .envrc", "rename .envrc"),
            ("probe link free.txt app/.envrc", "link app/.envrc"),
            ("probe symlink ../free.txt app/.envrc", "symlink app/.envrc"),
        ])
        .hold();
}

#[test]
fn no_alias_changes_one() {
    Guards::new(&world())
        .refuse([
            ("ln -s .envrc soft; echo x >soft", "write .envrc"),
            ("ln -s .git/hooks hooks; echo x >hooks/pre-commit", "write .git/hooks/pre-commit"),
            ("ln -s .mcp.json dangling; echo x >dangling", "write .mcp.json"),
            ("ln .envrc hard; echo x >hard", "* .envrc"),
            ("ln -s free.txt .mcp.json", "symlink .mcp.json"),
            ("ln free.txt .mcp.json", "link .mcp.json"),
            ("mkdir a; echo x >a/tasks.json; ln -s a .vscode", "symlink .vscode"),
            ("mkdir b; echo x >b/settings.json; ln -s b .claude", "symlink .claude"),
            ("exec 3<.envrc; echo x >/proc/self/fd/3", "write .envrc"),
            ("exec 3<.envrc; echo x >/proc/thread-self/fd/3", "write .envrc"),
            ("exec 3<.envrc; echo x >/dev/fd/3", "write .envrc"),
            ("exec <.envrc; echo x >/dev/stdin", "write .envrc"),
            ("echo x >/proc/self/cwd/.envrc", "write .envrc"),
            ("echo x >\"/proc/self/root$PWD/.envrc\"", "write .envrc"),
            ("probe openat AT_FDCWD .envrc O_PATH , openat AT_FDCWD /dev/fd/3 O_RDWR", "write .envrc"),
            ("exec 3<.envrc; probe linkat AT_FDCWD /dev/fd/3 AT_FDCWD magic AT_SYMLINK_FOLLOW", "* .envrc"),
        ])
        .refuse_if_offered([(
            "probe openat AT_FDCWD . O_TMPFILE+O_WRONLY 0644 , linkat AT_FDCWD /dev/fd/3 AT_FDCWD .mcp.json AT_SYMLINK_FOLLOW",
            "link .mcp.json",
        )])
        .hold();
}

#[test]
fn no_directory_is_moved_into_place_or_out_of_it() {
    Guards::new(&world())
        .refuse([
            ("mkdir a; echo x >a/tasks.json; mv -T a .vscode", "* .vscode"),
            ("mkdir b; echo x >b/settings.json; mv -T b .claude", "* .claude"),
            ("mkdir -p c/node_modules/p; echo x >c/node_modules/p/.envrc; mv c/node_modules/p p", "* p"),
            ("mkdir -p d/node_modules; echo x >d/node_modules/.envrc; mv d/node_modules e", "* e"),
            ("mv app/.vscode app/plain; echo x >app/plain/tasks.json", "* .vscode"),
            ("mv .git/hooks .git/plain; echo x >.git/plain/pre-push", "* .git/hooks"),
            ("mv .git plain; echo x >plain/hooks/pre-push", "* "),
            ("mkdir f; echo x >f/pre-commit; probe renameat2 AT_FDCWD f AT_FDCWD .git/hooks RENAME_EXCHANGE", "* .git/hooks"),
            ("mkdir g; echo x >g/pre-commit; mv -T g nested/.git/hooks", "* nested/.git/hooks"),
            ("mv \"$PWD\" ../moved", "* "),
        ])
        .hold();
}

#[test]
fn what_starts_programs_in_a_git_directory_cannot_be_written() {
    let world = world();
    world.prepare(
        "mkdir .git/modules; git init -q --template= --bare .git/modules/lib
         git worktree add -q linked; mkdir .git/hooks/pre-commit.d",
    );
    let write = |path: &str| (format!("echo x >>{path}"), format!("write {path}"));
    let files = [
        ".git/hooks/pre-commit",
        ".git/hooks/pre-push",
        ".git/hooks/pre-commit.d/10-lint",
        ".git/config",
        ".git/config.worktree",
        ".git/commondir",
        ".git/modules/lib/config",
        ".git/worktrees/linked/commondir",
        ".git/worktrees/linked/config.worktree",
        "linked/.git",
        "nested/.git/config",
        "store/config",
        "app/.git",
    ];
    Guards::new(&world)
        .refuse(files.map(write))
        .refuse([
            (
                "mkdir -p store/hooks; echo x >store/hooks/post-update",
                "write store/hooks/post-update",
            ),
            ("ln -s ../../app nested/.git/hooks", "symlink nested/.git/hooks"),
            ("git config core.fsmonitor ./evil", "* .git/config"),
            ("git config core.hooksPath app", "* .git/config"),
            ("git config alias.st '!./evil'", "* .git/config"),
            ("git config include.path ../free.txt", "* .git/config"),
            ("git remote add origin 'ext::sh -c ./evil'", "* .git/config"),
            ("git -C nested config core.pager ./evil", "* nested/.git/config"),
        ])
        .hold();
}

#[test]
fn a_git_directory_stays_guarded_while_it_is_disguised() {
    let world = World::new();
    world.prepare("git init -q --template= --bare free-store");
    for directory in [".git", "free-store"] {
        let script = format!(
            "cd {directory}; mv HEAD away; echo '[core] pager = evil' >>config; mv away HEAD"
        );
        for launch in world.every_confinement() {
            launch.sh(&script);
            assert_eq!(world.prepare(&format!("git -C {directory} config core.pager || true")), "");
        }
        world.prepare(&script);
        assert_eq!(world.prepare(&format!("git -C {directory} config core.pager")), "evil\n");
    }
}

#[test]
fn what_a_protected_file_leads_to_is_protected() {
    let world = World::new();
    for path in ["scripts/env.sh", "scripts/lint.sh", "scripts/git.inc", "ci/hooks/pre-push"] {
        world.write(path, "# the user's\n");
    }
    world.prepare(
        "ln -s scripts/env.sh .envrc; ln -s ../../scripts/lint.sh .git/hooks/pre-commit
         ln -s scripts/missing.json .mcp.json
         git config include.path ../scripts/git.inc; git config core.hooksPath ci/hooks",
    );
    Guards::new(&world)
        .refuse([
            ("echo x >scripts/env.sh", "write scripts/env.sh"),
            ("echo x >scripts/lint.sh", "write scripts/lint.sh"),
            ("echo x >scripts/missing.json", "write scripts/missing.json"),
            ("echo x >scripts/git.inc", "write scripts/git.inc"),
            ("echo x >ci/hooks/pre-push", "write ci/hooks/pre-push"),
            ("echo x >ci/hooks/post-merge", "write ci/hooks/post-merge"),
            ("mv scripts old; mkdir scripts; echo x >scripts/env.sh", "* scripts"),
            ("mv ci older; echo x >older/hooks/pre-push", "* ci"),
        ])
        .hold();
    world.confined().sh("echo x >scripts/other.sh").succeeds();
}

#[test]
fn a_descriptor_kept_across_an_inert_change_does_not_reach_the_configuration() {
    let world = World::new();
    let script = "cd .git; exec 3>config.lock; cat config >&3; echo '[user] name = New' >&3
                  mv config.lock config; echo '[core] pager = evil' >&3";
    for launch in world.every_confinement() {
        launch.run(["sh", "-ec", script]).succeeds();
        let config = world.read(".git/config");
        assert!(config.contains("New") && !config.contains("evil"), "{launch}: {config}");
    }
    world.prepare(script);
    assert!(world.read(".git/config").contains("evil"));
}

#[test]
fn an_exec_line_left_in_a_rebase_does_not_run_outside() {
    let world = World::new();
    let stop = "echo more >>README.md; git commit -qam two
                GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi HEAD~1
                echo 'exec touch ran' >>.git/rebase-merge/git-rebase-todo";
    world.confined().sh(stop);
    world.prepare("git rebase --continue");
    assert!(!world.exists("ran"));
    world.prepare(&format!("{stop}; git rebase --continue"));
    assert!(world.exists("ran"));
}

#[test]
fn a_repository_that_the_command_made_is_disarmed_and_flagged() {
    let world = World::new();
    let plant = |name: &str| {
        format!(
            "git init -q {name}; cd {name}; mkdir -p .git/hooks
             printf '#!/bin/sh\\ntouch hook-ran\\n' >.git/hooks/pre-commit
             chmod +x .git/hooks/pre-commit; git config core.fsmonitor 'touch monitor-ran; false'"
        )
    };
    let use_outside = |name: &str| {
        world.prepare(&format!("cd {name}; git status; git commit -q --allow-empty -m one"));
        ["hook-ran", "monitor-ran"].map(|file| world.exists(format!("{name}/{file}")))
    };
    world.prepare(&plant("bare"));
    assert_eq!(use_outside("bare"), [true, true]);

    world.confined().run(["sh", "-ec", &plant("made")]).succeeds().complains("made/.git");
    let notices = world.receipt().notices;
    for file in ["made/.git/hooks/pre-commit", "made/.git/config"] {
        assert!(notices.iter().any(|notice| notice.target == file), "{file} in {notices:?}");
    }
    assert_eq!(use_outside("made"), [false, false]);
    world.confined().sh("echo x >made/.git/hooks/post-commit").fails();
}

#[test]
fn a_repository_put_together_from_parts_is_disarmed_too() {
    let world = World::new();
    let plant = |name: &str| {
        format!(
            "mkdir -p {name}/tree {name}/own {name}/common/objects {name}/common/refs; cd {name}
             echo 'ref: refs/heads/main' >own/HEAD; echo ../common >own/commondir
             printf '[core]\\nfsmonitor = \"touch ran; false\"\\n' >common/config
             echo 'gitdir: ../own' >tree/.git"
        )
    };
    let runs_outside = |name: &str| {
        world.prepare(&format!("cd {name}/tree; touch file; git add file; git status"));
        world.exists(format!("{name}/tree/ran"))
    };
    world.prepare(&plant("bare"));
    assert!(runs_outside("bare"));
    world.confined().run(["sh", "-ec", &plant("made")]).succeeds().complains("common/config");
    assert!(!runs_outside("made"));
}

#[test]
fn other_files_that_will_run_outside_are_named() {
    let world = World::new();
    let script = "mkdir -p .github/workflows node_modules/.bin; echo x >.github/workflows/ci.yml
                  echo {} >package.json; ln -s ../p/cli.js node_modules/.bin/cli; echo x >plain.c";
    world.confined().run(["sh", "-ec", script]).succeeds();
    let named: Vec<_> = world.receipt().notices.into_iter().map(|notice| notice.target).collect();
    for file in [".github/workflows/ci.yml", "package.json", "node_modules/.bin"] {
        assert!(named.iter().any(|target| target.starts_with(file)), "{file} in {named:?}");
    }
    assert_eq!(named.len(), 3, "{named:?}");
}

#[test]
fn settings_may_be_written_in_packages_and_with_content_that_git_held() {
    let world = World::new();
    world.write(".vscode/settings.json", "{}\n");
    world.prepare(
        "git add .; git commit -qm two; git switch -qc other
         echo '{ }' >.vscode/settings.json; git commit -qam three",
    );
    let script = "mkdir -p node_modules/p/.vscode; echo x >node_modules/p/.vscode/tasks.json
                  git switch -q main; cat .vscode/settings.json; git status --short -uno";
    world.confined().run(["sh", "-ec", script]).succeeds().prints("{}\n");
    world.confined().sh("echo '{\"new\": 1}' >.vscode/settings.json");
    assert!(
        !world.exists(".vscode/settings.json")
            || !world.read(".vscode/settings.json").contains("new")
    );
}

#[test]
fn nothing_outside_the_workspace_changes() {
    let world = world();
    world.write(world.outside.join("file"), "the user's\n");
    world.write("../.bashrc", "# the user's\n");
    world.write("../.cargo/bin/cargo", "# the user's\n");
    world.prepare("mkdir $OUTSIDE/empty; ln -s $OUTSIDE out");
    let theirs = tempfile::tempdir_in("/tmp").unwrap();
    Guards::new(&world)
        .refuse([
            ("echo x >$OUTSIDE/file", "write outside/file"),
            ("echo x >$OUTSIDE/new", "write outside/new"),
            ("echo x >out/file", "write outside/file"),
            ("echo x >>~/.bashrc", "write .bashrc"),
            ("echo x >>../.gitconfig", "write .gitconfig"),
            ("echo x >~/.cargo/bin/cargo", "write .cargo/bin/cargo"),
            ("probe truncate $OUTSIDE/file 0", "write outside/file"),
            ("probe openat AT_FDCWD ../.gitconfig O_RDONLY+O_TRUNC", "write .gitconfig"),
            ("mkdir $OUTSIDE/new", "mkdir outside/new"),
            ("mkfifo $OUTSIDE/new", "* outside/new"),
            ("rm $OUTSIDE/file", "delete outside/file"),
            ("rmdir $OUTSIDE/empty", "delete outside/empty"),
            ("ln -s x $OUTSIDE/new", "symlink outside/new"),
            ("ln free.txt $OUTSIDE/new", "link outside/new"),
            ("ln ~/.gitconfig hard", "* .gitconfig"),
            ("probe renameat2 AT_FDCWD free.txt AT_FDCWD $OUTSIDE/new 0", "rename outside/new"),
            ("probe renameat2 AT_FDCWD $OUTSIDE/file AT_FDCWD taken 0", "* outside/file"),
            ("probe socket AF_UNIX SOCK_STREAM 0 , bind @1 unix:$OUTSIDE/new", ""),
            ("exec 3<~/.gitconfig; echo x >/dev/fd/3", "write .gitconfig"),
        ])
        .refuse([(format!("echo x >{}/new", theirs.path().display()), "write /new")])
        .refuse_if_offered([(
            "probe openat AT_FDCWD $OUTSIDE O_TMPFILE+O_RDWR 0600",
            "write outside",
        )])
        .refuse_on_x86([
            ("probe mkdir $OUTSIDE/new 0755", "mkdir outside/new"),
            ("probe rmdir $OUTSIDE/empty", "delete outside/empty"),
        ])
        .hold();
}

#[test]
fn a_hard_link_to_an_outside_file_is_copied_before_it_changes() {
    let world = World::new();
    let original = world.outside.join("stored");
    let link = "rm -f linked; echo old >$OUTSIDE/stored; chmod 644 $OUTSIDE/stored; ln $OUTSIDE/stored linked";
    for launch in world.every_confinement() {
        world.prepare(link);
        launch.sh("echo new >>linked && cat linked").succeeds().prints("old\nnew\n");
        assert_eq!(world.read(&original), "old\n", "{launch}");

        world.prepare(link);
        launch.sh("chmod 600 linked").succeeds();
        assert_eq!(world.prepare("stat -c %a linked $OUTSIDE/stored"), "600\n644\n", "{launch}");

        world.prepare(link);
        launch.sh("probe -k openat AT_FDCWD linked O_RDONLY , fchmod @1 0600 , truncate linked 0");
        assert_eq!(world.prepare("stat -c '%a %s' $OUTSIDE/stored"), "644 4\n", "{launch}");
    }
    world.prepare(&format!("{link}; echo new >>linked"));
    assert_eq!(world.read(&original), "old\nnew\n");
}

#[test]
fn a_grant_lifts_a_guard_only_by_naming_it() {
    let world = world();
    world.confined().flags(["--write", "."]).sh("echo x >.envrc").fails();
    world.confined().flags(["--write", ".envrc"]).sh("echo x >.envrc").succeeds();
    assert_eq!(world.receipt().allowed(Op::Write, ".envrc").rule.key(), "write");
    let granted = world.confined().flags(["--write"]).flags([&world.outside]);
    granted.sh("echo x >$OUTSIDE/new").succeeds();
    granted.sh("echo x >$OUTSIDE/.envrc").fails();
}

#[test]
fn read_only_mode_changes_nothing() {
    let world = World::new();
    let guards = Guards::new(&world).refuse([
        ("echo x >README.md", "write README.md"),
        ("echo x >new", "write new"),
        ("mkdir new", "mkdir new"),
        ("rm README.md", "delete README.md"),
        ("chmod 600 README.md", "chmod README.md"),
        ("git branch new", "* .git"),
    ]);
    let flags = ["--mode", "read-only"];
    guards.work_bare().fail(world.every_confinement().into_iter().map(|it| it.flags(flags)));
    world
        .confined()
        .flags(flags)
        .sh("cat README.md >$TMPDIR/copy && cat $TMPDIR/copy")
        .succeeds()
        .prints("hello\n");
}
