//! Servers that break: no partial answer passes for a whole one, and nothing hangs.

mod parsing;
mod streams;

use dsh_bench::backend::Reply;

/// What a caller acts on, without the ids and times that differ from call to call.
fn substance(reply: &Reply) -> String {
    let calls: Vec<_> = reply.calls.iter().map(|call| (&call.name, &call.arguments)).collect();
    format!("{:?} {:?} {calls:?} {:?}", reply.thinking, reply.content, reply.finish.reason)
}
