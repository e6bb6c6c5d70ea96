//! `route --apply`, `setup` and `doctor`.

mod apply;
