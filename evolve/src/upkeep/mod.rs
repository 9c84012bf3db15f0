//! Schedules and the loop one level up.
