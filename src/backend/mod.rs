//! The model servers behind one type.
