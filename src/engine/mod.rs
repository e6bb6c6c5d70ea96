//! The code that runs on a user's requests, and that the experiments measure.

pub mod delegate;
pub mod guard;
pub mod input;
pub mod patterns;
pub mod relay;
pub mod transform;
pub mod trim;
