//! Find model files, check the fit, start and stop a backend.

pub mod fit;
pub mod footprint;
pub mod gguf;
pub mod memory;
pub mod scan;
