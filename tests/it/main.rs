//! Tests through the binary and the library, in one crate so that they link once.

mod backends;
mod calibrate;
mod command_line;
mod delegate;
mod docs;
mod faults;
mod launch;
mod live;
mod mcp;
mod panel;
mod patterns;
mod proxy;
mod reports;
mod setup;
mod sim;
mod stored;
mod support;
mod tools;
mod transform;
mod trim;
