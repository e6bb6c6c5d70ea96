//! The guards that delegation and transformation share: which files are read, what a model sees, and which model.

mod caller;
mod confinement;
pub mod remote;
pub mod secrets;

pub use caller::Caller;
pub use confinement::{Confinement, Refusal};
