//! The guards that delegation and transformation share: which files are read, and what a model sees.

mod confinement;
pub mod secrets;

pub use confinement::{Confinement, Refusal};
