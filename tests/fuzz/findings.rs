//! What fuzzing has found, each with the right answer.
