//! Jobs that a Hermes agent runs on a schedule.
