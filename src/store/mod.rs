//! The home folder and the types stored there.

pub mod captures;
pub mod config;
pub mod processes;
pub mod runs;
pub mod segments;
pub mod stats;
