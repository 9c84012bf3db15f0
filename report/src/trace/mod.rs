//! Reading, replaying and exchanging traces.
