//! The MCP server and the hook, as DSH meets them.

mod hook;
