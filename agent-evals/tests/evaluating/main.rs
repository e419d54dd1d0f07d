//! How evals behave, through the public API.

mod bfcl;
mod case_files;
mod long_evals;
mod reports;
mod scoring;
mod side_effects;
mod statistics;
mod support;
