//! Starting commands in a world, and looking at how they end.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};

use super::{PATIENCE, Reads, TOLLGATE, Terminal, World, programs};

/// One way to start commands. Their environment is `HOME`, `PATH`, `LC_ALL`, `OUTSIDE` (the
/// world's outside directory) and what [`Launch::env`] adds.
#[derive(Clone)]
pub(crate) struct Launch<'a> {
    world: &'a World,
    confined: bool,
    host: Option<&'static str>,
    flags: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    directory: PathBuf,
    pub(crate) reads: Reads,
}

impl<'a> Launch<'a> {
    pub(super) fn new(world: &'a World, confined: bool) -> Self {
        let (flags, env, directory) = (Vec::new(), Vec::new(), world.workspace.clone());
        Self { world, confined, host: None, flags, env, directory, reads: Reads::Watched }
    }

    /// Adds flags of `tollgate run`.
    pub(crate) fn flags(mut self, flags: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    pub(crate) fn direct_reads(self) -> Self {
        Self { reads: Reads::Direct, ..self }.flags(["--reads", "direct"])
    }

    /// Sets a variable for Tollgate, which passes it on only if the policy says so.
    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    /// Starts in `directory`, taken from the workspace unless it is absolute.
    pub(crate) fn directory(self, directory: impl AsRef<Path>) -> Self {
        Self { directory: self.world.path(directory), ..self }
    }

    /// Applies a default container's limits.
    pub(crate) fn in_container(self) -> Self {
        self.on_host("container")
    }

    /// Imitates one of the hosts that `c/on-host.c` knows.
    pub(crate) fn on_host(self, host: &'static str) -> Self {
        Self { host: Some(host), ..self }
    }

    pub(crate) fn is_in_container(&self) -> bool {
        self.host == Some("container")
    }

    /// Runs a shell script to its end, with empty input.
    pub(crate) fn sh(&self, script: &str) -> Output {
        self.run(["sh", "-c", script])
    }

    /// Runs a command to its end, with empty input.
    pub(crate) fn run(&self, argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Output {
        self.spawn(argv).finish()
    }

    /// Starts a command with pipes for its input and output.
    pub(crate) fn spawn(&self, argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Process {
        Process::spawn(self.command(argv))
    }

    /// Starts `tollgate` itself with these arguments. Use it on [`World::bare`].
    pub(crate) fn tollgate(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Process {
        let mut command = self.command([TOLLGATE]);
        command.args(args);
        Process::spawn(command)
    }

    /// Starts a command on a new terminal of 24 rows and 80 columns.
    pub(crate) fn on_terminal(&self, argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Terminal {
        Terminal::spawn(self.build(["terminal"].into_iter().chain(self.host), argv))
    }

    /// The command, for a test that must set it up further.
    pub(crate) fn command(&self, argv: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        self.build([self.host.unwrap_or("plain")], argv)
    }

    fn build(
        &self,
        hosts: impl IntoIterator<Item = &'static str>,
        argv: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Command {
        let mut words: Vec<OsString> = Vec::new();
        for host in hosts {
            words.extend([programs::DIRECTORY.join("on-host").into(), host.into()]);
        }
        if self.confined {
            words.extend([TOLLGATE, "run", "--env", "OUTSIDE"].map(Into::into));
            words.extend(self.flags.iter().cloned().chain(["--".into()]));
        }
        words.extend(argv.into_iter().map(|word| word.as_ref().to_owned()));

        let mut path = programs::DIRECTORY.clone().into_os_string();
        path.push(":/usr/local/bin:/usr/bin:/bin:");
        path.push(std::env::var_os("PATH").expect("PATH is set"));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.directory).env_clear();
        command.env("PATH", path).env("LC_ALL", "C");
        command.env("HOME", &self.world.home).env("OUTSIDE", &self.world.outside);
        command.envs(self.env.iter().cloned());
        command
    }
}

impl fmt::Display for Launch<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.confined {
            true => write!(out, "confined with {} reads", self.reads)?,
            false => write!(out, "bare")?,
        }
        self.host.map_or(Ok(()), |host| write!(out, " on host '{host}'"))
    }
}

/// A running command, in a process group of its own. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    description: String,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let description = format!("{:?}", command.get_args().collect::<Vec<_>>());
        let child = command.process_group(0).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("can't start {description}: {error}"));
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        Self { child, description, stdout: lines(stdout), stderr: lines(stderr) }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn send(&mut self, input: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_ref()).unwrap();
    }

    pub(crate) fn close_input(&mut self) {
        drop(self.child.stdin.take());
    }

    /// The next line of standard output, without its line feed.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        let Ok(line) = self.stdout.recv_timeout(PATIENCE) else {
            let stderr =
                String::from_utf8_lossy(&self.stderr.try_iter().collect::<Vec<_>>().concat())
                    .into_owned();
            panic!("{} printed no further line\n{stderr}", self.description);
        };
        String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned()
    }

    /// Ends the input, and waits until the command has ended and nothing holds its output open.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Output {
        self.close_input();
        let (stdout, stderr) = (self.rest(&self.stdout), self.rest(&self.stderr));
        let status = self.child.wait().unwrap();
        let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Output { description: std::mem::take(&mut self.description), status, stdout, stderr }
    }

    #[track_caller]
    fn rest(&self, stream: &Receiver<Vec<u8>>) -> String {
        let mut bytes = Vec::new();
        let end = loop {
            match stream.recv_timeout(PATIENCE) {
                Ok(line) => bytes.extend(line),
                Err(end) => break end,
            }
        };
        let text = String::from_utf8_lossy(&bytes).into_owned();
        assert!(end == RecvTimeoutError::Disconnected, "{} hangs after\n{text}", self.description);
        text
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream.read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
            && sender.send(std::mem::take(&mut line)).is_ok()
        {}
    });
    receiver
}

/// How a command ended. Each assertion returns it, for the next.
#[derive(Clone, Debug)]
pub(crate) struct Output {
    description: String,
    /// As a shell would report it.
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected status {status} of {self}");
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// The command ran and failed. A failure of Tollgate itself doesn't count.
    #[track_caller]
    pub(crate) fn fails(self) -> Self {
        assert!(![0, 124, 125].contains(&self.status), "expected a failure of {self}");
        self
    }

    /// Standard output is exactly `expected`.
    #[track_caller]
    pub(crate) fn prints(self, expected: &str) -> Self {
        assert!(self.stdout == expected, "expected the output {expected:?} of {self}");
        self
    }

    /// Standard output holds `part`.
    #[track_caller]
    pub(crate) fn mentions(self, part: &str) -> Self {
        assert!(self.stdout.contains(part), "expected {part:?} in the output of {self}");
        self
    }

    /// Standard error holds `part`.
    #[track_caller]
    pub(crate) fn complains(self, part: &str) -> Self {
        assert!(self.stderr.contains(part), "expected {part:?} in the errors of {self}");
        self
    }

    /// Standard error is empty.
    #[track_caller]
    pub(crate) fn keeps_quiet(self) -> Self {
        assert!(self.stderr.is_empty(), "expected no errors of {self}");
        self
    }

    /// Neither stream holds `part`.
    #[track_caller]
    pub(crate) fn omits(self, part: &str) -> Self {
        let is_absent = !self.stdout.contains(part) && !self.stderr.contains(part);
        assert!(is_absent, "expected no {part:?} from {self}");
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { description, status, stdout, stderr } = self;
        write!(out, "{description:.2000}\nstatus {status}\nstdout:\n{stdout}\nstderr:\n{stderr}")
    }
}
