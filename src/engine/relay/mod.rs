//! One request's way to the model and back: fit the window, call, guard the reply.

pub mod leak;
