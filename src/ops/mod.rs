//! Jobs of several steps that the commands and the panel share.

pub mod doctor;
mod probe;
pub mod setup;

fn is_unreachable(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(crate::backend::Error::Unreachable { .. }))
}
