//! All that is particular to DSH.

pub mod hook;
pub mod install;
pub mod patch;
pub mod prompt;
pub mod route;
pub mod rows;
pub mod yaml;
