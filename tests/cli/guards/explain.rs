//! `policy explain` says what is really enforced.

use super::secrets::private_key;
use crate::common::{Effects, Op, World};

#[test]
fn it_foretells_each_decision_and_its_rule() {
    let world = World::new();
    for path in
        [".env", ".envrc", "scripts/hook", "data.csv", "../.ssh/id_rsa", "../../outside/file"]
    {
        world.write(path, "# the user's\n");
    }
    world.write("notes.txt", private_key());
    world.prepare("ln -s ../../scripts/hook .git/hooks/pre-commit; ln -s $OUTSIDE/file alias");
    let cases = [
        (Op::Read, "README.md", true),
        (Op::Write, "README.md", true),
        (Op::Read, ".envrc", true),
        (Op::Write, ".envrc", false),
        (Op::Read, ".env", false),
        (Op::Read, "notes.txt", false),
        (Op::Read, "data.csv", false),
        (Op::Write, "scripts/hook", false),
        (Op::Write, ".git/config", false),
        (Op::Read, "../.ssh/id_rsa", false),
        (Op::Read, "alias", false),
    ];
    let flags = ["--hide", "*.csv"];
    for (op, path, is_allowed) in cases {
        let access = if op == Op::Read { "O_RDONLY" } else { "O_WRONLY" };
        let run = world.confined().flags(flags).run(["probe", "openat", "AT_FDCWD", path, access]);
        let explained = world.tollgate(["policy", "explain", op.name(), path].iter().chain(&flags));
        if is_allowed {
            run.succeeds();
            explained.mentions(&format!("allow {op} {path}\n"));
        } else {
            run.exits(1);
            let receipt = world.receipt();
            let denial = receipt
                .denied(op, path.trim_start_matches("../").replace("alias", "file").as_str());
            explained.mentions(&format!("deny {op} {}\n  rule {}\n", denial.target, denial.rule));
        }
    }
}
