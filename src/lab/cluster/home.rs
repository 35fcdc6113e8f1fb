//! A server's private folder and its port.

use std::{
    env,
    fs::{self, DirEntry, File},
    net::{TcpListener, UdpSocket},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    sync::Once,
};

use anyhow::Context;
use nix::unistd::Uid;
use tempfile::{NamedTempFile, TempDir};

const PREFIX: &str = "boxoffice-";
/// A file that marks a folder as a launcher's, and is locked for as long as that launcher lives.
const MARKER: &str = "launcher.lock";

/// A server keeps both over restarts.
pub(super) struct Home {
    pub folder: TempDir,
    pub port: u16,
    /// The UDP port of the same number, which tells other launchers that this one is spoken for.
    _reservation: UdpSocket,
    _marker: File,
}

impl Home {
    pub fn new() -> anyhow::Result<Self> {
        static SWEEP: Once = Once::new();
        SWEEP.call_once(remove_abandoned);
        let create = || {
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()?;
            anyhow::Ok((mark(folder.path())?, folder))
        };
        let (_marker, folder) =
            create().context("cannot create a temporary folder; check TMPDIR")?;
        let (port, _reservation) = reserve_port()?;
        Ok(Self { folder, port, _reservation, _marker })
    }
}

/// A free TCP port, which no other launcher takes while the socket is open.
pub(super) fn reserve_port() -> anyhow::Result<(u16, UdpSocket)> {
    // Below the ephemeral range, where a load test's own sockets could take the port.
    let reserve = |port: u16| {
        let reservation = UdpSocket::bind(("127.0.0.1", port)).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| (port, reservation))
    };
    let found = (0..1000).find_map(|_| reserve(rand::random_range(15_000..30_000)));
    found.context("found no free port on 127.0.0.1")
}

/// The marker gets its name once it is locked, so it is never seen unlocked in a live folder.
fn mark(folder: &Path) -> anyhow::Result<File> {
    let marker = NamedTempFile::new_in(folder)?;
    marker.as_file().lock()?;
    Ok(marker.persist(folder.join(MARKER))?)
}

/// Removes the folders of launchers that were killed before they could.
fn remove_abandoned() {
    let is_abandoned = |entry: &DirEntry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == Uid::effective().as_raw())
            && File::open(entry.path().join(MARKER)).is_ok_and(|marker| marker.try_lock().is_ok())
    };
    for entry in fs::read_dir(env::temp_dir()).into_iter().flatten().flatten().filter(is_abandoned)
    {
        fs::remove_dir_all(entry.path()).ok();
    }
}
