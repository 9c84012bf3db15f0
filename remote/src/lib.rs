//! Runs on other machines.
