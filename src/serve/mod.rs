//! The long-running doors. Transport only.

pub mod mcp;
pub mod panel;
pub mod proxy;
