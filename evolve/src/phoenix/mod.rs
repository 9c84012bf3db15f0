//! The phoenix test.
