//! YAML as DSH reads it.
