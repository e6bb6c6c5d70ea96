//! The experiments, and the calibration that orders them.

pub mod compare;
pub mod stats;
pub mod tools;
pub mod verify;
