//! The long-running doors. Transport only.

pub mod mcp;
pub mod panel;
pub mod proxy;
pub mod standby;
