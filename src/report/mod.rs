//! Views of the result types: tables, progress, plots and pages.

pub mod calibration;
pub mod compare;
pub mod delegate;
pub mod experiments;
pub mod launch;
pub mod listing;
pub mod page;
pub mod patterns;
pub mod setup;
pub mod stats;
pub mod terminal;
pub mod tools;
pub mod transform;
pub mod verify;
