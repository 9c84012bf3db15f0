//! Runs AI-agent harnesses behind gates that the agent cannot touch.
