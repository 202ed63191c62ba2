//! Where the measuring happens: a network namespace with only loopback, a scratch directory, and
//! an ordinary user.

use std::error::Error;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::cases::Case;
use crate::{Result, http};

/// The user and group that commands run as, if the benchmark is started as root.
const NOBODY: u32 = 65534;

pub(crate) struct Site {
    root: TempDir,
    /// The server's port.
    pub(crate) port: u16,
}

impl Site {
    /// Call this in the new namespace.
    pub(crate) fn new() -> Result<Self> {
        output_of(Command::new("/sbin/ip").args(["link", "set", "lo", "up"]))?;
        rustix::thread::clear_ambient_capability_set()?;
        http::allow_many_descriptors()?;
        // Sandboxes treat /tmp in special ways, which no real workspace would get.
        let root = tempfile::Builder::new().prefix("tollgate-bench-").tempdir_in("/var/tmp")?;
        let site = Self { root, port: http::serve()? };
        site.hand_over(site.root.path())?;
        fs::create_dir_all(site.home().join(".codex"))?;
        site.hand_over(&site.home())?;
        Ok(site)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    /// Copies a program to where the ordinary user can run it.
    pub(crate) fn install(&self, program: &Path, name: &str) -> Result<PathBuf> {
        let copy = self.root.path().join(name);
        fs::copy(program, &copy).map_err(|error| format!("{}: {error}", program.display()))?;
        Ok(copy)
    }

    /// A git work tree with the case's files, all written to disk.
    pub(crate) fn workspace(&self, case: &Case) -> Result<PathBuf> {
        let workspace = self.root.path().join(format!("{:?}", case.files).to_lowercase());
        if !workspace.exists() {
            output_of(Command::new("git").args(["init", "-q"]).arg(&workspace))?;
            case.files.make(&workspace)?;
            self.hand_over(&workspace)?;
        }
        rustix::fs::syncfs(fs::File::open(&workspace)?)?;
        Ok(workspace)
    }

    /// A command of the ordinary user, in a process group of its own.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>, workspace: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(workspace).process_group(0).env_clear();
        command.env("HOME", self.home()).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn hand_over(&self, directory: &Path) -> Result<()> {
        if rustix::process::geteuid().is_root() {
            output_of(
                Command::new("chown").args(["-R", &format!("{NOBODY}:{NOBODY}")]).arg(directory),
            )?;
        }
        Ok(())
    }
}

/// Replaces this process with itself in a new network namespace, so that no peer can call home.
pub(crate) fn restart_isolated(tollgate: Option<PathBuf>) -> Box<dyn Error> {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare.arg("--net").args(std::env::current_exe()).arg("--isolated");
    unshare.args(tollgate.iter().flat_map(|path| ["--tollgate".as_ref(), path.as_os_str()]));
    format!("can't run unshare: {}", unshare.args(std::env::args_os().skip(1)).exec()).into()
}

/// Builds the release binary, and returns where it is.
pub(crate) fn build_tollgate() -> Result<PathBuf> {
    let arguments =
        ["build", "--release", "--bin=tollgate", "--message-format=json-render-diagnostics"];
    let messages = output_of(cargo().args(arguments))?;
    let executable = messages.lines().rev().find_map(|line| {
        Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into())
    });
    Ok(executable.ok_or("cargo built no executable")?)
}

/// Cargo, in Tollgate's source tree.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    cargo
}

pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    match command.stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8(output.stdout)?),
        Ok(output) => Err(format!("{command:?} ended with {}", output.status).into()),
        Err(error) => Err(format!("can't run {command:?}: {error}").into()),
    }
}
