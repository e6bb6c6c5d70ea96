//! Servers and disks that break: no partial answer passes for a whole one, nothing hangs and nothing is lost.

mod parsing;
mod streams;
#[cfg(unix)]
mod writes;

use dsh_bench::backend::{Decoder, Error, Event, Reply};

fn decode<'a>(native: bool, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Reply, Error> {
    let (mut decoder, mut pieces, mut reply) = (Decoder::new(native), pieces.into_iter(), Reply::default());
    loop {
        match decoder.next_event()? {
            Some(Event::Content(text)) => reply.content += &text,
            Some(Event::Thinking(text)) => reply.thinking += &text,
            Some(Event::Call(delta)) => delta.add_to(&mut reply.calls),
            Some(Event::Done(finish)) => return Ok(Reply { finish, ..reply }),
            None => match pieces.next() {
                Some(piece) => decoder.feed(piece),
                None => decoder.close(),
            },
        }
    }
}

/// What a caller acts on, without the ids and times that differ from call to call.
fn substance(reply: &Reply) -> String {
    let calls: Vec<_> = reply.calls.iter().map(|call| (&call.name, &call.arguments)).collect();
    format!("{:?} {:?} {calls:?} {:?}", reply.thinking, reply.content, reply.finish.reason)
}
