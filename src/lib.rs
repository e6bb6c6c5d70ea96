//! Measure what a local model can do behind DeepSeek Harness (DSH), then run the engine that was measured.
//!
//! Imports go down this list, never up: [`cli`], [`serve`], [`ops`], [`report`], [`measure`], [`engine`],
//! [`dsh`], [`launch`], [`store`], [`backend`], `util`.

pub mod backend;
pub mod cli;
pub mod dsh;
pub mod engine;
pub mod launch;
pub mod measure;
pub mod ops;
pub mod report;
pub mod serve;
pub mod store;
mod util;
