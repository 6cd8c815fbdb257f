//! All that is particular to Linux: `/proc`, and adopting orphans.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::SignalKind;

/// This very binary, even after an upgrade has replaced its file.
pub const OWN_BINARY: &str = "/proc/self/exe";

/// Between TERM and KILL.
pub const GRACE: Duration = Duration::from_millis(assize_core::decide::STOP_GRACE_MS);

/// A process id is used again; together with its start time and the boot, it is not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    started_at: u64,
    boot: String,
}

struct Stat {
    parent: i32,
    started_at: u64,
    ended: bool,
}

fn read_stat(pid: i32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name, in parentheses, may hold anything.
    let after_name = bytes.rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_whitespace().collect();
    Some(Stat {
        parent: fields.get(1)?.parse().ok()?,
        started_at: fields.get(19)?.parse().ok()?,
        // A main thread that has exited shows as a zombie while other threads run on.
        ended: matches!(fields[0], "Z" | "X") && fields[17] == "1",
    })
}

/// `None` once the process has ended, even if nobody has reaped it.
fn stat(pid: i32) -> Option<Stat> {
    read_stat(pid).filter(|stat| !stat.ended)
}

impl Identity {
    pub fn of(pid: i32) -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Some(Self { pid, started_at: stat(pid)?.started_at, boot })
    }

    pub fn is_alive(&self) -> bool {
        Self::of(self.pid).as_ref() == Some(self)
    }

    /// Whether the file that it was started from has been removed or replaced.
    pub fn binary_is_gone(&self) -> bool {
        let binary = fs::read_link(format!("/proc/{}/exe", self.pid));
        binary.is_ok_and(|path| path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)"))
    }

    pub fn signal(&self, signal: Signal) {
        if self.is_alive() {
            send(self.pid, signal);
        }
    }

    /// Reaps the process if it has ended and is a child of this one.
    pub fn reap(&self) {
        if read_stat(self.pid).is_some_and(|stat| stat.started_at == self.started_at) {
            let _ = rustix::process::waitpid(Pid::from_raw(self.pid), WaitOptions::NOHANG);
        }
    }

    pub fn is_ancestor_of(&self, pid: i32) -> bool {
        const DEEPEST: usize = 4096;
        let line = std::iter::successors(Some(pid), |pid| Some(stat(*pid)?.parent));
        line.take(DEEPEST).any(|ancestor| ancestor == self.pid) && self.is_alive()
    }
}

/// Makes this process the parent of every orphan below it, so that `setsid` is no way out.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// Makes a write past `ulimit -f` fail as on a full disk, instead of killing this process. Unlike
/// ignoring the signal, this is not passed on to children.
pub fn survive_file_size_limit() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _inside = runtime.enter();
    // tokio never removes a handler.
    tokio::signal::unix::signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}

/// A nameless file that costs the disk nothing.
pub fn memory_file() -> io::Result<fs::File> {
    Ok(rustix::fs::memfd_create("assize", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

pub fn send(pid: i32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid) {
        // It may have ended since it was found, which is what was wanted.
        let _ = rustix::process::kill_process(pid, signal);
    }
}

fn all_processes() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `roots` and every live process below them.
pub fn with_descendants(mut roots: BTreeSet<i32>) -> BTreeSet<i32> {
    let links: Vec<_> = all_processes().filter_map(|pid| Some((stat(pid)?.parent, pid))).collect();
    loop {
        let known = roots.len();
        for (parent, pid) in &links {
            if roots.contains(parent) {
                roots.insert(*pid);
            }
        }
        if roots.len() == known {
            return roots;
        }
    }
}

/// Ends every process that has `name=value` in its environment, and all below those.
pub fn end_marked(name: &str, value: &str) {
    let marker = format!("{name}={value}");
    let is_marked = |pid: &i32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == marker.as_bytes())
    };
    let (began, mut doomed) = (Instant::now(), Vec::<Identity>::new());
    // A process that outlasts KILL is stuck in the kernel, and will run no code of its own again.
    while began.elapsed() < 2 * GRACE {
        doomed.retain(Identity::is_alive);
        let roots = all_processes().filter(is_marked).chain(doomed.iter().map(|known| known.pid));
        for found in with_descendants(roots.collect()).into_iter().filter_map(Identity::of) {
            if !doomed.contains(&found) {
                found.signal(Signal::TERM);
                doomed.push(found);
            } else if began.elapsed() > GRACE {
                found.signal(Signal::KILL);
            }
        }
        if doomed.is_empty() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
