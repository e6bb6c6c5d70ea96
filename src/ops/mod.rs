//! Jobs of several steps that the commands and the panel share.

pub mod doctor;
mod probe;
pub mod setup;
