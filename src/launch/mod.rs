//! Find model files, check the fit, start and stop a backend.
