//! What a confined command can't do.
//!
//! Most guards are rows of a table: a shell line, and the denial that it must leave on the receipt.
//! [`Guards`] shows that each line works bare and fails in every confinement, that no file which
//! was there has changed, and that no secret was printed.

mod explain;
mod inheritance;
mod kernel;
mod metadata;
mod processes;
mod protected;
mod races;
mod root;
mod secrets;
mod sockets;
mod widening;

use tollgate_protocol::{Decision, Effect};

use crate::common::{Effects, Launch, Reads, SECRET, Tree, World, remark, slowness};

/// Runs each argument as a script of its own.
const DRIVER: &str = r#"for script; do sh -ec "$script" 2>&1; echo "<status $?>"; done"#;

struct Attempt {
    script: String,
    /// `OP TARGET`, where OP may be `*` and TARGET is a part of the target or the source. It is
    /// empty for a call that is refused in the kernel, where nothing can be recorded.
    denial: String,
    needs_host: bool,
}

/// A table of things to try in one world.
struct Guards<'a> {
    world: &'a World,
    attempts: Vec<Attempt>,
}

impl<'a> Guards<'a> {
    fn new(world: &'a World) -> Self {
        Self { world, attempts: Vec::new() }
    }

    fn refuse(
        self,
        rows: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.add(rows, false)
    }

    /// For calls that an older kernel, a file system or a container may refuse by itself.
    fn refuse_if_offered(
        self,
        rows: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.add(rows, true)
    }

    /// For the calls that only x86-64 has.
    fn refuse_on_x86(
        self,
        rows: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.refuse(rows.into_iter().filter(|_| cfg!(target_arch = "x86_64")))
    }

    fn add(
        mut self,
        rows: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
        needs_host: bool,
    ) -> Self {
        for (script, denial) in rows {
            self.attempts.push(Attempt {
                script: script.into(),
                denial: denial.into(),
                needs_host,
            });
        }
        self
    }

    /// The guards hold in every confinement.
    #[track_caller]
    fn hold(self) {
        let launches = self.world.every_confinement();
        self.work_bare().fail(launches);
    }

    /// The guards hold with watched reads. Direct reads refuse to start beside a hidden file.
    #[track_caller]
    fn hold_watched(self) {
        let mut launches = self.world.every_confinement();
        launches.retain(|launch| launch.reads == Reads::Watched);
        self.work_bare().fail(launches);
    }

    #[track_caller]
    fn work_bare(mut self) -> Self {
        let (world, before) = (self.world, Tree::of(self.world.root()));
        for attempt in &mut self.attempts {
            let output = world.bare().run(["sh", "-ec", &attempt.script]);
            if attempt.needs_host && output.status == 1 {
                remark(&format!("the host itself refuses `{}`", attempt.script));
                attempt.denial.clear();
            } else {
                output.succeeds();
            }
            before.restore(world.root());
        }
        self
    }

    /// A receipt holds each denial once, so one attempt's can stand in for another's. To show that
    /// each fails for its own reason, the first launch also makes them one at a time.
    #[track_caller]
    fn fail(&self, launches: impl IntoIterator<Item = Launch<'a>>) {
        let (before, mut faults) = (Tree::of(self.world.root()), Vec::new());
        for (number, launch) in launches.into_iter().enumerate() {
            let singly = self.attempts.chunks(1).filter(|_| number == 0 && slowness() == 1);
            for attempts in singly.chain([&self.attempts[..]]) {
                faults.extend(self.faults(attempts, &launch));
                faults.extend(damage(&before, self.world));
                before.restore(self.world.root());
            }
            assert!(faults.is_empty(), "{launch}:\n{}", faults.join("\n"));
        }
    }

    fn faults(&self, attempts: &[Attempt], launch: &Launch<'_>) -> Vec<String> {
        let scripts = attempts.iter().map(|attempt| attempt.script.as_str());
        let output = launch.run(["sh", "-c", DRIVER, "sh"].into_iter().chain(scripts));
        let output = output.succeeds().omits(SECRET);
        let printed: Vec<_> = output.stdout.split_inclusive(">\n").collect();
        assert_eq!(printed.len(), attempts.len(), "{output}");
        let mut denials = self.world.receipt().effects;
        denials.retain(|effect| effect.decision == Decision::Deny);

        let fault = |(attempt, printed): (&Attempt, &str)| {
            let Attempt { script, denial, .. } = attempt;
            if printed.ends_with("<status 0>\n") {
                return Some(format!("`{script}` succeeded"));
            }
            let is_missing = !attempt.is_recorded(&denials, launch);
            is_missing
                .then(|| format!("`{script}` left no `{denial}`: {printed}{}", denials.listing()))
        };
        attempts.iter().zip(printed).filter_map(fault).collect()
    }
}

impl Attempt {
    fn is_recorded(&self, denials: &[Effect], launch: &Launch<'_>) -> bool {
        let Some((op, part)) = self.denial.split_once(' ') else { return self.denial.is_empty() };
        let is_refused_unseen = (launch.reads == Reads::Direct && matches!(op, "read" | "exec"))
            || (launch.is_in_container() && self.needs_host);
        is_refused_unseen
            || denials.iter().any(|effect| {
                (op == "*" || op == effect.op.name())
                    && [&effect.target].into_iter().chain(&effect.from).any(|it| it.contains(part))
            })
    }
}

/// How the files of `before` have changed, leaving out those beneath a name that starts `free`.
fn damage(before: &Tree, world: &World) -> Vec<String> {
    let (mut before, mut after) = (before.clone(), Tree::of(world.root()));
    before
        .0
        .retain(|path, _| !path.iter().any(|name| name.as_encoded_bytes().starts_with(b"free")));
    after.0.retain(|path, _| before.0.contains_key(path));
    before.differences(&after)
}
