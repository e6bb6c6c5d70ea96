//! The experiments, and the calibration that orders them.

pub mod compare;
pub mod tools;
pub mod verify;
