//! The code that runs on a user's requests, and that the experiments measure.

pub mod budget;
pub mod delegate;
pub mod guard;
pub mod input;
pub mod listing;
pub mod llm;
pub mod patterns;
pub mod relay;
pub mod routing;
pub mod session;
pub mod tokens;
pub mod transform;
pub mod trim;
pub mod window;
