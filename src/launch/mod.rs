//! Find model files, check the fit, start and stop a backend.

pub mod fit;
pub mod footprint;
pub mod gguf;
pub mod memory;
mod plan;
mod process;
pub mod scan;
pub mod shell;
mod start;
mod stop;

pub use plan::{Plan, Target};
pub use start::{Launched, Risky, start};
pub use stop::{Stopped, running, stop};
