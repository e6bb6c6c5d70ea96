//! A simulated backend with a known window, speed and skill. It imports nothing from the product.
//!
//! ```ignore
//! let sim = Sim::ollama().window(2048).respond(|chat| Answer::text(chat.last().to_uppercase())).start();
//! Bench::new(&sim).run(["window", MODEL]).ok();
//! assert_eq!(sim.chats()[0].body["truncate"], false);
//! ```
//!
//! `builder` has the settings, `chat` what a responder is given and `answer` what it returns.

mod admit;
mod answer;
mod builder;
mod chat;
mod deliver;
mod errors;
mod generate;
mod routes;
mod schema;
mod state;
mod tests;
mod tokenizer;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::serve::ListenerExt;

pub use answer::{Answer, Call, Fault};
pub use builder::{Builder, Flavour, MODEL, Overflow};
pub use chat::Chat;
pub use schema::{fill, fill_with};
pub use state::Request;
use state::State;
pub use tokenizer::tokens;

/// A running backend, on a thread of its own so that sync and async tests can use it. Stops on drop.
pub struct Sim {
    address: SocketAddr,
    state: Arc<State>,
    thread: Option<JoinHandle<()>>,
}

impl Sim {
    pub fn of(flavour: Flavour) -> Builder {
        Builder::new(flavour)
    }

    pub fn ollama() -> Builder {
        Self::of(Flavour::Ollama)
    }

    pub fn llama() -> Builder {
        Self::of(Flavour::Llama)
    }

    pub fn vllm() -> Builder {
        Self::of(Flavour::Vllm)
    }

    pub fn lm_studio() -> Builder {
        Self::of(Flavour::LmStudio)
    }

    pub fn openai() -> Builder {
        Self::of(Flavour::OpenAi)
    }

    fn serve(config: Builder, port: u16) -> Self {
        let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(State::new(config));
        let (app, stop) = (routes::router(state.clone()), state.stop.clone());
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
                stop.run_until_cancelled(axum::serve(listener, app).into_future()).await;
            });
        });
        Self { address, state, thread: Some(thread) }
    }

    /// The address, without `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Every HTTP request so far, refused ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.state.log().requests.clone()
    }

    /// The chats that reached the model.
    pub fn chats(&self) -> Vec<Chat> {
        self.state.log().chats.clone()
    }

    /// The body of each generated reply, before any fault was applied to its bytes.
    pub fn replies(&self) -> Vec<Vec<u8>> {
        self.state.log().replies.clone()
    }

    /// The model and window of each load that a request caused.
    pub fn loads(&self) -> Vec<(String, usize)> {
        self.state.log().loads.clone()
    }

    /// How many clients hung up before their reply was complete.
    pub fn disconnects(&self) -> usize {
        self.state.log().disconnects
    }

    /// The most chats that were open at one time, waiting ones included.
    pub fn peak_concurrency(&self) -> usize {
        self.state.log().peak_open
    }

    /// Unloads every model, as an idle timeout does.
    pub fn unload(&self) {
        self.state.loaded().clear();
    }

    /// Changes settings at the same address. The number of slots stays.
    pub fn reconfigure(&self, change: impl FnOnce(Builder) -> Builder) {
        self.state.reconfigure(change);
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        self.state.stop.cancel();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
