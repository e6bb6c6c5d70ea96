//! The home folder and the types stored there.

pub mod atomic;
pub mod calibration;
pub mod captures;
pub mod config;
mod home;
pub mod identity;
pub mod processes;
mod profile;
pub mod proxy_port;
pub mod runs;
pub mod segments;
pub mod shards;
pub mod stats;
pub mod text;
pub mod toml_text;
pub mod windows;

pub use home::Home;

/// An error that a person can fix, with the next step. The command line prints it as a `hint:` line.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Hinted {
    pub message: String,
    pub hint: String,
}

pub fn hinted(message: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Hinted { message: message.into(), hint: hint.into() }.into()
}

/// The next step that an error carries, however it was wrapped.
pub fn hint_of(error: &anyhow::Error) -> Option<String> {
    error.chain().find_map(|cause| {
        let hinted = cause.downcast_ref::<Hinted>().map(|hinted| hinted.hint.clone());
        hinted.or_else(|| cause.downcast_ref::<crate::backend::Error>().map(crate::backend::Error::hint))
    })
}
