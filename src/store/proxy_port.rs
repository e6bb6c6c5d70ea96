//! Which ports this home's proxy has, told by a lock that it holds, so that no stranger need be asked.

use std::fs::{self, File, TryLockError};
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use super::Home;

#[derive(Debug, PartialEq)]
pub enum Holder {
    Nobody,
    /// Our proxy with this home.
    Proxy,
    /// Any other program, or our proxy with another home.
    Stranger,
}

fn path(home: &Home, port: u16) -> PathBuf {
    home.join("cache").join(format!("proxy-{port}.lock"))
}

/// The port counts as the proxy's until the file is dropped or the process ends.
/// `None` in a home that can't be written, where the proxy works all the same.
pub fn hold(home: &Home, port: u16) -> Option<File> {
    let path = path(home, port);
    fs::create_dir_all(path.parent()?).ok()?;
    let file = File::options().create(true).append(true).read(true).open(path).ok()?;
    file.lock_shared().ok().map(|()| file)
}

/// Connects to nothing.
pub fn holder(home: &Home, address: SocketAddr) -> Holder {
    // On a network disk, only a file that is open for writing can be locked.
    let file = File::options().append(true).read(true).open(path(home, address.port()));
    match file.map(|file| file.try_lock()) {
        Ok(Err(TryLockError::WouldBlock)) => Holder::Proxy,
        _ if TcpListener::bind(address).is_ok() => Holder::Nobody,
        _ => Holder::Stranger,
    }
}
