mod basics;
mod delegate;
mod mcp;
mod panel;
mod proxy;
mod setup;
mod tools;
mod transform;
