pub mod delegate;
pub mod guard;
pub mod launch;
pub mod proxy;
pub mod transform;
pub mod trim;
