//! A reply as it arrives, with a clock on every silence.

use std::time::Duration;

use reqwest::Response;
use tokio::time::{Instant, timeout, timeout_at};

use super::http::{Http, root_cause};
use super::{ChatRequest, Decoder, Error, Event, Patience, Reply, Result};

pub struct ChatStream {
    /// `None` once the reply is whole.
    response: Option<Response>,
    decoder: Decoder,
    patience: Patience,
    started: Instant,
    /// Keep-alive comments don't move this: only a piece of the reply does.
    last_event: Option<Instant>,
}

impl ChatStream {
    pub(super) async fn start(
        http: &Http,
        post: reqwest::RequestBuilder,
        decoder: Decoder,
        request: &ChatRequest,
    ) -> Result<Self> {
        let (started, patience) = (Instant::now(), request.patience);
        let sending = http.send(post, &request.model);
        let response = timeout_at(started + patience.first_token, sending)
            .await
            .map_err(|_| stalled(patience.first_token))??;
        Ok(Self { response: Some(response), decoder, patience, started, last_event: None })
    }

    /// The next piece, or `None` after `Done`. A reply that ends any other way is an error.
    /// Safe to cancel and call again.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        while let Some(response) = &mut self.response {
            if let Some(event) = self.decoder.next_event()? {
                if let Some(response) = self.response.take_if(|_| matches!(event, Event::Done(_))) {
                    tokio::spawn(drain(response));
                }
                self.last_event = Some(Instant::now());
                return Ok(Some(event));
            }
            let (since, limit) = match self.last_event {
                Some(last) => (last, self.patience.between_tokens),
                None => (self.started, self.patience.first_token),
            };
            match timeout_at(since + limit, response.chunk()).await.map_err(|_| stalled(limit))? {
                Ok(Some(bytes)) => self.decoder.feed(&bytes),
                Ok(None) => self.decoder.close(),
                Err(error) => return Err(Error::BrokenStream(root_cause(&error))),
            }
        }
        Ok(None)
    }

    /// The whole reply, even an empty one.
    pub async fn collect(self) -> Result<Reply> {
        let mut reply = Reply::default();
        self.collect_into(&mut reply).await?;
        Ok(reply)
    }

    /// As `collect`, for a caller that needs what came before a failure.
    pub async fn collect_into(mut self, reply: &mut Reply) -> Result<()> {
        while let Some(event) = self.next().await? {
            reply.elapsed = self.started.elapsed();
            match event {
                Event::Content(text) => reply.content += &text,
                Event::Thinking(text) => reply.thinking += &text,
                Event::Call(delta) => delta.add_to(&mut reply.calls),
                Event::Done(finish) => {
                    reply.finish = finish;
                    break;
                }
            }
            if reply.arrivals.is_empty() {
                reply.first_piece = reply.content.len() + reply.thinking.len();
            }
            reply.arrivals.push(reply.elapsed);
        }
        Ok(())
    }
}

/// The end of the body comes a moment after the last event. Only once it is read can the connection be reused.
async fn drain(mut response: Response) {
    let _ =
        timeout(Duration::from_secs(1), async { while let Ok(Some(_)) = response.chunk().await {} }).await;
}

fn stalled(limit: Duration) -> Error {
    Error::Stalled { seconds: limit.as_secs() }
}
